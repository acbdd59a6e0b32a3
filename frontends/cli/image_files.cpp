#include "frontends/cli/image_files.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <deque>
#include <filesystem>
#include <set>
#include <span>

#include "frontends/importers/files.h"
#include "host/core/error.h"
#include "host/core/text.h"

namespace mini_infer::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::array kImageExtensions = {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".webp"};

bool is_folder(const fs::path& path) {
  std::error_code may_be_unreadable;
  return fs::is_directory(path, may_be_unreadable);
}

// Also a link to nothing.
bool is_present(const fs::path& path) {
  std::error_code may_be_unreadable;
  return fs::exists(fs::symlink_status(path, may_be_unreadable));
}

// A pattern's names, one for each level. `**.png` is short for `**/*.png`.
std::vector<std::string> pattern_levels(const std::string& pattern) {
  std::vector<std::string> levels;
  for (std::string& name : split(pattern, "/")) {
    if (name.starts_with("**") && (levels.empty() || levels.back() != "**")) {
      levels.emplace_back("**");
    }
    if (name != "**") {
      levels.push_back(std::move(name));
    }
  }
  return levels;
}

// The working folder is the empty path here, so that relative paths stay as they were written.
class ImageSearch {
 public:
  FoundImages run(const std::string& path) {
    if (is_present(path)) {
      add(path);
    } else if (!path.empty()) {
      match(fs::path(path).root_path(), pattern_levels(path));
    }
    return {{files_.begin(), files_.end()},
            {other_files_.begin(), other_files_.end()},
            {repeated_folders_.begin(), repeated_folders_.end()}};
  }

 private:
  struct Entry {
    std::string name;
    bool is_folder = false;
    bool is_link = false;
  };

  void match(const fs::path& start, std::span<const std::string> levels) {
    if (levels.empty() || (levels.size() == 1 && levels.front() == "**")) {
      add(start);
      return;
    }

    const std::string& level = levels.front();
    const auto go_on = [&](const fs::path& path) {
      if (levels.size() == 1 || is_folder(path)) {
        match(path, levels.subspan(1));
      }
    };

    if (level == "**") {
      walk(start, [&](const fs::path& folder, const auto&) { match(folder, levels.subspan(1)); });
    } else if (is_present(start / level)) {
      // What exists is meant as it is written, whatever characters its name holds.
      go_on(start / level);
    } else {
      for (const Entry& entry : entries_in(start)) {
        if (fnmatch(level.c_str(), entry.name.c_str(), FNM_PERIOD) == 0) {
          go_on(start / entry.name);
        }
      }
    }
  }

  void add(const fs::path& path) {
    if (!path.empty() && !is_folder(path)) {
      files_.insert(path);
      return;
    }

    walk(path, [&](const fs::path& /*folder*/, const std::vector<fs::path>& files) {
      for (const fs::path& file : files) {
        const bool is_image = std::ranges::count(kImageExtensions, extension_of(file)) > 0;
        (is_image ? files_ : other_files_).insert(file);
      }
    });
  }

  // Calls visit(folder, its files) once for each folder at or under the root. Links come last, so
  // that a folder is known by its own name where it has one.
  template <class Visit>
  void walk(const fs::path& root, const Visit& visit) {
    std::error_code may_be_unreadable;
    std::set<fs::path> seen;
    for (fs::path above = fs::canonical(root / ".", may_be_unreadable); above.has_filename();) {
      above = above.parent_path();
      seen.insert(above);
    }

    for (std::deque<fs::path> waiting = {root}; !waiting.empty();) {
      const fs::path folder = std::move(waiting.front());
      waiting.pop_front();

      const fs::path real = fs::canonical(folder / ".", may_be_unreadable);
      if (!real.empty() && !seen.insert(real).second) {
        repeated_folders_.insert(folder);
        continue;
      }

      std::vector<fs::path> files;
      for (const Entry& entry : entries_in(folder)) {
        if (entry.name.starts_with('.')) {
          continue;
        }

        if (!entry.is_folder) {
          files.push_back(folder / entry.name);
        } else if (entry.is_link) {
          waiting.push_back(folder / entry.name);
        } else {
          waiting.push_front(folder / entry.name);
        }
      }
      visit(folder, files);
    }
  }

  std::vector<Entry> entries_in(const fs::path& folder) {
    std::error_code error;
    std::error_code may_lead_nowhere;
    std::vector<Entry> entries;
    for (fs::directory_iterator entry(folder / ".", error), end; !error && entry != end;
         entry.increment(error)) {
      entries.push_back({entry->path().filename(), entry->is_directory(may_lead_nowhere),
                         entry->is_symlink(may_lead_nowhere)});
    }

    if (error) {
      files_.insert(folder.empty() ? "." : folder);
    }
    std::ranges::sort(entries, {}, &Entry::name);
    return entries;
  }

  std::set<std::string> files_;
  std::set<std::string> other_files_;
  std::set<std::string> repeated_folders_;
};

void warn_of_left_out(std::string_view what, const std::vector<std::string>& paths) {
  if (!paths.empty()) {
    log(LogLevel::kWarning,
        fmt::format("left out {}: {} ({} in all)", what, paths.front(), paths.size()));
  }
}

}  // namespace

FoundImages find_images(const std::string& path) {
  return ImageSearch().run(path);
}

std::vector<std::string> image_files(const std::string& path) {
  FoundImages found = find_images(path);
  if (found.files.empty() && (is_folder(path) || !found.other_files.empty())) {
    refuse("{}: holds no file that ends in one of {}", path, join(kImageExtensions));
  }
  if (found.files.empty()) {
    refuse("{}: no such file or folder, and no file matches it as a pattern", path);
  }

  warn_of_left_out("what is no PNG, JPEG or WebP file", found.other_files);
  warn_of_left_out("links back to a folder that is read already, or lies above",
                   found.repeated_folders);
  return std::move(found.files);
}

}  // namespace mini_infer::cli
