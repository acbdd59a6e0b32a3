// What the fuzzers share. Any Status is a right answer; only a crash, a hang or a report is not.
#pragma once

#include <string>
#include <string_view>

#include "mini_infer/mini_infer.h"

namespace mini_infer::fuzz {

inline std::string_view bytes_at(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

// Writes a file in a folder of this process's own, and returns its path.
std::string scratch_file(const std::string& name, std::string_view bytes);

// One thread, and so little memory that no single step can take long.
EngineConfig frugal(EngineConfig config = {});

const PluginRegistry& registry();

// Runs it on made-up inputs at several open sizes, and reads every output.
void exercise(const InferencePlan& plan);

}  // namespace mini_infer::fuzz
