// Packs that are written in Python. The host runs no Python itself: a program that can do so lends
// it a loader, which registers them through the same table as a library's entry point does.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "mini_infer/abi/pack.h"

namespace mini_infer {

inline constexpr std::string_view kScriptSuffix = ".pack.py";

// The name of the pack that holds what the running program itself defines. It has no path.
inline constexpr const char* kProgramPack = "__main__";

class ScriptLoader {
 public:
  struct Loaded {
    std::shared_ptr<void> code;  // What the registrations point to.
    std::string version;
    std::string build;
  };

  // Null in a process without Python.
  static ScriptLoader* installed();

  // It must live as long as the process.
  static void install(ScriptLoader& loader);

  virtual ~ScriptLoader() = default;

  virtual bool has_program_pack() const = 0;
  virtual Loaded load(const std::string& path, const mi_host& host, mi_registrar& registrar) = 0;
};

bool is_script_pack(std::string_view path);

// Its file's name, without the suffix.
std::string pack_name_of(const std::string& path);

}  // namespace mini_infer
