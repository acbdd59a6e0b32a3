// The limits that a container, a service or a batch job puts on this process.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace mini_infer {

// Each is the tightest among the process's control group and those around it, in version 1 or 2.
// `process` is the folder that holds the files `cgroup` and `mountinfo`.
std::optional<int64_t> cgroup_memory_bytes(const std::string& process = "/proc/self");
std::optional<int64_t> cgroup_cores(const std::string& process = "/proc/self");

}  // namespace mini_infer
