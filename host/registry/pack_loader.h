// Finds the packs that a config asks for, loads them, and ranks them.
#pragma once

#include "host/registry/pack.h"
#include "mini_infer/core/engine_config.h"

namespace mini_infer {

struct FailedPack {
  std::string name;
  std::string path;
  Manifest manifest;
  std::string problem;

  std::string describe() const;
};

struct LoadedPacks {
  std::vector<std::string> folders;
  std::vector<std::unique_ptr<Pack>> packs;  // The highest rank first.
  std::vector<FailedPack> failures;
};

enum class PackScope {
  kConfigDevice,  // A pack that the config names must load.
  kEveryDevice,
};

// The files that may be packs, in the folders that the config searches.
std::vector<std::string> find_pack_files(const EngineConfig& config);

LoadedPacks load_packs(const EngineConfig& config, PackScope scope);

}  // namespace mini_infer
