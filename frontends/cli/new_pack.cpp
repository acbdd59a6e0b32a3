#include <algorithm>
#include <cctype>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "frontends/cli/commands.h"
#include "host/core/error.h"

namespace mini_infer::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPlaceholder = "my_pack";

// The name also stands in CMake, in C++ strings and in shell commands, so it is a plain word.
std::string pack_name(const fs::path& folder) {
  std::string name = (fs::absolute(folder) / "").lexically_normal().parent_path().filename();
  std::replace_if(name.begin(), name.end(), [](uint8_t c) { return std::isalnum(c) == 0; }, '_');
  return !name.empty() && std::isalpha(name[0]) != 0 ? name : "pack_" + name;
}

bool is_wanted(const fs::path& file, const Options& options) {
  if (file == "kernels.py" || file == "triton.cpp") {
    return options.triton;
  }
  return file != "cuda.cu" || options.cuda;
}

void replace_all(std::string& text, std::string_view old, std::string_view with) {
  for (size_t at = 0; (at = text.find(old, at)) != std::string::npos; at += with.size()) {
    text.replace(at, old.size(), with);
  }
}

void copy_template(const fs::path& source, const fs::path& target, const std::string& name,
                   const Options& options) {
  std::string text = (std::ostringstream() << std::ifstream(source).rdbuf()).str();
  replace_all(text, kPlaceholder, name);
  if (options.triton && source.filename() == "pyproject.toml") {
    replace_all(text, "requires = [", R"(requires = ["triton>=3.6,<3.7", )");
  }

  fs::create_directories(target.parent_path());
  if (!(std::ofstream(target) << text << std::flush)) {
    fail(StatusCode::kRuntime, "cannot write {}", target.string());
  }
}

}  // namespace

void new_pack(const Options& options) {
  const fs::path folder = options.target;
  if (fs::exists(folder) && !(fs::is_directory(folder) && fs::is_empty(folder))) {
    refuse("{} already exists. Name a new or an empty folder", options.target);
  }

  const std::string name = pack_name(folder);
  const fs::path templates = fs::path(installed_prefix()) / "share/mini_infer/new_pack";
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(templates)) {
    if (entry.is_regular_file() && is_wanted(entry.path().filename(), options)) {
      copy_template(entry.path(), folder / entry.path().lexically_relative(templates), name,
                    options);
    }
  }

  fmt::print(
      "Wrote the pack {}. In its folder, build, test and run it with:\n\n"
      "  cmake -B build -DCMAKE_PREFIX_PATH=\"$(mini-infer --prefix)\"\n"
      "  cmake --build build\n"
      "  ctest --test-dir build --output-on-failure\n"
      "  mini-infer run config.yaml\n",
      name);
}

}  // namespace mini_infer::cli
