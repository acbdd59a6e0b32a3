#include "frontends/cli/drawings.h"

#include "frontends/importers/draft_file.h"
#include "frontends/importers/files.h"
#include "host/core/error.h"

namespace mini_infer::cli {
namespace {

std::filesystem::path in_full(const std::string& path) {
  return std::filesystem::absolute(path).lexically_normal();
}

}  // namespace

Drawings::Drawings(const std::string& folder, const std::vector<std::string>& images,
                   const OutputGuard& guard)
    : folder_(folder) {
  if (folder_.empty() || images.empty()) {
    return;
  }

  root_ = in_full(images.front()).parent_path();
  for (const std::string& image : images) {
    while (*in_full(image).lexically_relative(root_).begin() == "..") {
      root_ = root_.parent_path();
    }
  }

  for (const std::string& image : images) {
    guard.refuse_if_input(path_for(image));
  }
  prepare_to_write(path_for(images.front()));
}

// The image's own extension stays, since a.png and a.jpg may lie side by side.
std::string Drawings::path_for(const std::string& image) const {
  return (folder_ / in_full(image).lexically_relative(root_)).string() + ".boxes.jpg";
}

void Drawings::write(const std::vector<RunResult>& results) const {
  if (folder_.empty()) {
    return;
  }

  for (const RunResult& result : results) {
    for (size_t row = 0; row < result.images.size(); ++row) {
      const std::string& image = result.images[row];
      const auto draw = [&] {
        return draw_boxes(read_file(image), result.outputs.front().boxes[row]).value();
      };
      write_file(path_for(image), {with_context([&] { return image; }, draw)});
    }
  }
}

}  // namespace mini_infer::cli
