#include "host/cli/output_files.h"

#include <algorithm>
#include <set>

#include "host/cli/tensors.h"
#include "host/core/error.h"
#include "host/importers/files.h"

namespace mini_infer::cli {

std::vector<OutputPath> npy_paths(const std::string& folder,
                                  const std::vector<TensorInfo>& outputs) {
  constexpr size_t kLongestStem = 200;

  std::vector<OutputPath> paths;
  std::set<std::string> seen;
  std::set<std::string> taken;
  for (const TensorInfo& output : outputs) {
    if (!seen.insert(output.name).second) {
      continue;
    }

    std::string stem = output.name.substr(0, kLongestStem);
    std::replace_if(
        stem.begin(), stem.end(), [](uint8_t letter) { return letter == '/' || letter < ' '; },
        '_');
    while (!taken.insert(stem).second) {
      stem += '_';
    }
    paths.push_back(
        {output.name, fmt::format("{}{}{}.npy", folder, folder.ends_with('/') ? "" : "/", stem)});
  }
  return paths;
}

void OutputFiles::add(const std::string& path, OutputResult& output,
                      const std::vector<std::string>& images) {
  // A path that cannot be written should fail now, and not after the last batch.
  if (!arrays_.contains(path) && !texts_.contains(path)) {
    prepare_to_write(path);
  }

  if (extension_of(path) != ".npy") {
    texts_[path] += json_lines(output, images);
    return;
  }

  Array& array = arrays_.try_emplace(path, Array{output.name}).first->second;
  if (array.output != output.name) {
    refuse("{}: cannot hold both '{}' and '{}'", path, array.output, output.name);
  }
  if (output.file != path) {
    array.parts.push_back(output.tensor);
    output.file = path;
  }
}

void OutputFiles::write() const {
  for (const auto& [path, text] : texts_) {
    write_file(path, {text});
  }
  for (const auto& entry : arrays_) {
    const std::vector<Tensor>& parts = entry.second.parts;
    const auto whole = [&] { return parts.size() == 1 ? parts.front() : concatenate(parts); };
    write_npy(entry.first, with_context([&] { return entry.first; }, whole)).check();
  }
}

}  // namespace mini_infer::cli
