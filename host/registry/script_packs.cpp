#include "host/registry/script_packs.h"

#include <atomic>
#include <filesystem>

namespace mini_infer {
namespace {

std::atomic<ScriptLoader*> installed_loader = nullptr;

}  // namespace

ScriptLoader* ScriptLoader::installed() {
  return installed_loader;
}

void ScriptLoader::install(ScriptLoader& loader) {
  installed_loader = &loader;
}

bool is_script_pack(std::string_view path) {
  return path.ends_with(kScriptSuffix);
}

std::string pack_name_of(const std::string& path) {
  const std::filesystem::path name = std::filesystem::path(path).stem();
  return is_script_pack(path) ? name.stem() : name;
}

}  // namespace mini_infer
