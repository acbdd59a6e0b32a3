#include "frontends/cli/wheel_packs.h"

#include <algorithm>
#include <boost/property_tree/ini_parser.hpp>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "frontends/cli/commands.h"
#include "host/core/abi_bridge.h"
#include "host/core/text.h"

namespace mini_infer::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* kEntryPointGroup = "mini_infer.packs";

std::vector<fs::path> sorted_entries(const fs::path& folder) {
  std::error_code folder_may_be_missing;
  std::vector<fs::path> entries(fs::directory_iterator(folder, folder_may_be_missing), {});
  std::ranges::sort(entries);
  return entries;
}

// Those on PYTHONPATH, the active environment's, and the one that holds this command, if any does.
std::vector<fs::path> package_folders() {
  std::vector<fs::path> folders;
  for (const fs::path folder : split(read_string(std::getenv("PYTHONPATH")), ":")) {
    if (folder.is_absolute()) {
      folders.push_back(folder);
    }
  }

  const char* venv = std::getenv("VIRTUAL_ENV");
  if (const char* environment = venv != nullptr ? venv : std::getenv("CONDA_PREFIX")) {
    for (const fs::path& entry : sorted_entries(fs::path(environment) / "lib")) {
      if (entry.filename().native().starts_with("python3")) {
        folders.push_back(entry / "site-packages");
      }
    }
  }

  if (const fs::path prefix = installed_prefix(); prefix.filename() == "mini_infer") {
    folders.push_back(prefix.parent_path());
  }
  return folders;
}

// The folders that a wheel's entry points name, relative to the one in which it is installed.
std::vector<std::string> named_packages(const fs::path& record) {
  std::stringstream text;
  text << std::ifstream(record / "entry_points.txt").rdbuf();
  if (text.view().find(kEntryPointGroup) == std::string_view::npos) {
    return {};
  }

  boost::property_tree::ptree groups;
  boost::property_tree::read_ini(text, groups);

  std::vector<std::string> packages;
  for (const auto& [group, entries] : groups) {
    for (const auto& [name, value] : entries) {
      if (group == kEntryPointGroup) {
        const std::string module = value.data().substr(0, value.data().find(':'));
        packages.push_back(join(split(module, ". /"), "/"));
      }
    }
  }
  return packages;
}

}  // namespace

void add_wheels_to_pack_path() {
  std::vector<std::string> path = split(read_string(std::getenv("MINI_INFER_PACK_PATH")), ":");

  for (const fs::path& folder : package_folders()) {
    for (const fs::path& record : sorted_entries(folder)) {
      if (record.extension() != ".dist-info") {
        continue;
      }

      const Status status = capture([&] {
        for (const std::string& package : named_packages(record)) {
          const std::string packs = folder / package;
          if (!package.empty() && std::ranges::count(path, packs) == 0) {
            path.push_back(packs);
          }
        }
      });
      if (!status.ok()) {
        log(LogLevel::kWarning,
            fmt::format("the packs of {} are left out: {}", record.string(), status.message()));
      }
    }
  }
  setenv("MINI_INFER_PACK_PATH", join(path, ":").c_str(), /*overwrite=*/1);
}

}  // namespace mini_infer::cli
