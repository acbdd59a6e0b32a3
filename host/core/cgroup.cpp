#include "host/core/cgroup.h"

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "host/core/text.h"

namespace mini_infer {
namespace {

namespace fs = std::filesystem;

struct Membership {
  fs::path group;
  bool is_version_1 = false;
};

bool lists(std::string_view commas, std::string_view name) {
  return std::ranges::count(split(commas, ","), name) > 0;
}

// Lines read "id:controllers:group". Version 2 has the controllers that version 1 has not taken.
Membership find_membership(const std::string& process, std::string_view controller) {
  Membership membership;
  std::ifstream file(process + "/cgroup");
  for (std::string id, controllers, group; std::getline(file, id, ':') &&
                                           std::getline(file, controllers, ':') &&
                                           std::getline(file, group);) {
    if (lists(controllers, controller)) {
      return {group, true};
    }
    if (controllers.empty()) {
      membership.group = group;
    }
  }
  return membership;
}

// The folders of the process's group and of those around it, as far as they are mounted.
std::vector<fs::path> group_folders(const std::string& process, std::string_view controller) {
  const Membership membership = find_membership(process, controller);

  std::vector<fs::path> folders;
  std::ifstream mounts(process + "/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    // "id parent device mounted-group folder ... - type source options"
    const std::vector<std::string> words = split(line, " ");
    if (words.size() < 10) {
      continue;
    }
    const std::string& type = words[words.size() - 3];
    const bool has_controller = membership.is_version_1
                                    ? type == "cgroup" && lists(words.back(), controller)
                                    : type == "cgroup2";
    const fs::path below_mount = membership.group.lexically_relative(words[3]);
    if (!has_controller || below_mount.empty() || *below_mount.begin() == "..") {
      continue;
    }

    folders.emplace_back(words[4]);
    for (const fs::path& name : below_mount) {
      folders.push_back(folders.back() / name);
    }
  }
  return folders;
}

// No limit is written "max" or -1.
std::optional<int64_t> read_limit(std::istream& text) {
  int64_t number = 0;
  return text >> number && number > 0 ? std::optional(number) : std::nullopt;
}

std::optional<int64_t> read_limit(const fs::path& path) {
  std::ifstream file(path);
  return read_limit(file);
}

// Version 1 also reports the limit of the groups that lie outside the container's view.
std::optional<int64_t> inherited_memory_limit(const fs::path& folder) {
  std::ifstream statistics(folder / "memory.stat");
  for (std::string word; statistics >> word;) {
    if (word == "hierarchical_memory_limit") {
      return read_limit(statistics);
    }
  }
  return std::nullopt;
}

std::optional<int64_t> cores_for(std::optional<int64_t> quota, std::optional<int64_t> period) {
  return quota && period ? std::optional((*quota - 1) / *period + 1) : std::nullopt;
}

void tighten(std::optional<int64_t>& limit, std::optional<int64_t> other) {
  if (other && (!limit || *other < *limit)) {
    limit = other;
  }
}

}  // namespace

std::optional<int64_t> cgroup_memory_bytes(const std::string& process) {
  std::optional<int64_t> bytes;
  for (const fs::path& folder : group_folders(process, "memory")) {
    tighten(bytes, read_limit(folder / "memory.max"));
    if (const auto version_1 = read_limit(folder / "memory.limit_in_bytes")) {
      tighten(bytes, version_1);
      tighten(bytes, inherited_memory_limit(folder));
    }
  }
  return bytes;
}

std::optional<int64_t> cgroup_cores(const std::string& process) {
  std::optional<int64_t> cores;
  for (const fs::path& folder : group_folders(process, "cpu")) {
    std::ifstream quota_and_period(folder / "cpu.max");
    const std::optional<int64_t> quota = read_limit(quota_and_period);
    tighten(cores, cores_for(quota, read_limit(quota_and_period)));
    tighten(cores, cores_for(read_limit(folder / "cpu.cfs_quota_us"),
                             read_limit(folder / "cpu.cfs_period_us")));
  }
  return cores;
}

}  // namespace mini_infer
