#include "frontends/cli/image_files.h"

#include <glob.h>

#include <algorithm>
#include <filesystem>

#include "frontends/importers/files.h"
#include "host/core/error.h"

namespace mini_infer::cli {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> images_under(const std::string& folder) {
  std::vector<std::string> images;
  std::vector<std::string> others;
  for (fs::recursive_directory_iterator entry(folder), end; entry != end; ++entry) {
    if (entry->path().filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (entry->is_symlink() || !entry->is_directory()) {
      const std::string extension = extension_of(entry->path());
      const bool is_image = extension == ".png" || extension == ".jpg" || extension == ".jpeg";
      (is_image ? images : others).push_back(entry->path());
    }
  }

  if (images.empty()) {
    refuse("{}: holds no .png, .jpg or .jpeg file", folder);
  }
  if (!others.empty()) {
    log(LogLevel::kWarning,
        fmt::format("left out what is no PNG or JPEG file: {} ({} in all)",
                    *std::min_element(others.begin(), others.end()), others.size()));
  }
  std::sort(images.begin(), images.end());
  return images;
}

// Folders that exist are meant as they are written, whatever characters their names hold.
std::string escape_existing_folders(const std::string& pattern) {
  size_t end = pattern.rfind('/');
  while (end != std::string::npos && end > 0 && !fs::exists(pattern.substr(0, end))) {
    end = pattern.rfind('/', end - 1);
  }
  end = end == std::string::npos ? 0 : end;

  std::string escaped;
  for (const char letter : pattern.substr(0, end)) {
    if (std::string_view("*?[\\").find(letter) != std::string_view::npos) {
      escaped += '\\';
    }
    escaped += letter;
  }
  return escaped + pattern.substr(end);
}

}  // namespace

std::vector<std::string> image_files(const std::string& path) {
  if (fs::is_directory(path)) {
    return images_under(path);
  }
  if (fs::exists(path)) {
    return {path};
  }

  glob_t matches{};
  glob(escape_existing_folders(path).c_str(), 0, nullptr, &matches);
  std::vector<std::string> files(matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
  globfree(&matches);

  if (files.empty()) {
    refuse("{}: no such file or folder, and no file matches it as a pattern", path);
  }
  return files;
}

}  // namespace mini_infer::cli
