#include "frontends/cli/journal.h"

#include <fmt/core.h>

#include <fstream>

#include "frontends/cli/reports.h"

namespace mini_infer::cli {
namespace {

void keep_first_lines(DraftFile& file, size_t lines) {
  std::ifstream text(file.draft_path());
  size_t bytes = 0;
  for (std::string line; lines > 0 && std::getline(text, line); --lines) {
    bytes += line.size() + 1;
  }
  file.truncate(bytes);
}

bool read_whole_line(std::istream& text, std::string& line) {
  return std::getline(text, line) && !text.eof();
}

}  // namespace

Journal::Journal(const std::string& path, size_t settings)
    : lines_(path, fmt::format(".{:016x}.part", settings)),
      stamps_(path, fmt::format(".{:016x}.stamps", settings)) {}

std::vector<bool> Journal::valid_lines(std::span<const StampedImage> images) const {
  std::ifstream lines(lines_.draft_path());
  std::ifstream stamps(stamps_.draft_path());

  std::vector<bool> is_result;
  std::string line;
  std::string stamp;
  for (const StampedImage& image : images) {
    const std::string start = json_line_start(image.path);
    if (!read_whole_line(lines, line) || !line.starts_with(start) || !line.ends_with('}') ||
        !read_whole_line(stamps, stamp) || stamp != std::to_string(image.stamp)) {
      break;
    }
    is_result.push_back(!line.starts_with(start + R"("error")"));
  }
  return is_result;
}

void Journal::keep_first(size_t lines) {
  keep_first_lines(stamps_, lines);
  keep_first_lines(lines_, lines);
}

void Journal::append(const std::string& lines, std::span<const StampedImage> images) {
  lines_.append(lines);
  lines_.flush();

  for (const StampedImage& image : images) {
    stamps_.append(fmt::format("{}\n", image.stamp));
  }
  stamps_.flush();
}

void Journal::finish() {
  lines_.commit();

  // An empty draft is not kept.
  stamps_.truncate(0);
}

}  // namespace mini_infer::cli
