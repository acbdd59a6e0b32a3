#include "frontends/cli/restart.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "frontends/cli/hand_over.h"
#include "frontends/cli/isolation.h"
#include "host/core/abi_bridge.h"
#include "host/registry/manifest.h"
#include "host/registry/script_packs.h"

namespace mini_infer::cli {
namespace {

void put_first_in_variable(const char* name, const std::string& items) {
  const std::string others = read_string(std::getenv(name));
  setenv(name, (others.empty() ? items : items + ":" + others).c_str(), /*overwrite=*/1);
}

// If it fails, or has failed before, the pack is refused with what it needs.
void restart_with_sanitizer(const Options& options, const std::string& library) {
  if (read_string(std::getenv("LD_PRELOAD")).find(library) != std::string::npos) {
    return;
  }
  put_first_in_variable("LD_PRELOAD", library + ":libstdc++.so.6");
  put_first_in_variable("ASAN_OPTIONS",
                        fmt::format("detect_leaks=0:exitcode={}", kSanitizerStatus));

  std::vector<const char*> words = {"mini-infer"};
  for (const std::string& argument : options.arguments) {
    words.push_back(argument.c_str());
  }
  words.push_back(nullptr);
  execv("/proc/self/exe", const_cast<char* const*>(words.data()));
}

}  // namespace

void restart_for_packs(const Options& options, const std::vector<std::string>& files) {
  for (const std::string& file : files) {
    const Result<Manifest> manifest = capture([&] { return read_manifest(file); });
    if (manifest.ok() && !manifest.value().sanitizer.empty() && !has_address_sanitizer()) {
      restart_with_sanitizer(options, manifest.value().sanitizer);
    }
  }

  // The package then runs this very command as a library, in a process that has Python.
  if (std::ranges::any_of(files, is_script_pack) && ScriptLoader::installed() == nullptr &&
      knows_a_python()) {
    std::vector<std::string> arguments = options.arguments;
    arguments.insert(arguments.begin(), "--in-python");
    hand_over(arguments);
  }
}

}  // namespace mini_infer::cli
