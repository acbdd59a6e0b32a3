#include "frontends/cli/hand_over.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "frontends/cli/commands.h"
#include "host/core/error.h"

namespace mini_infer::cli {
namespace {

constexpr const char* kWhatToInstall =
    "this needs Mini-Infer's Python package: install its wheel, run `pip install '.[text,serve]'` "
    "in a checkout, or set MINI_INFER_PYTHON to a Python that has it";

// No module may come from the working folder, which Python puts first on its path.
constexpr const char* kBootstrap = R"python(
import sys
sys.path = [folder for folder in sys.path if folder]
try:
    from mini_infer._commands import take_over
except ImportError as error:
    sys.exit(f"error: {sys.argv[1]} ({sys.executable}: {error})")
sys.exit(take_over(sys.argv[2:]))
)python";

constexpr const char* kAnyPython = "python3";

std::string find_python() {
  if (const char* named = std::getenv("MINI_INFER_PYTHON"); named != nullptr && *named != '\0') {
    return named;
  }
  const std::string of_the_build = installed_prefix() + "/python/interpreter";
  return access(of_the_build.c_str(), X_OK) == 0 ? of_the_build : kAnyPython;
}

class PythonCall {
 public:
  explicit PythonCall(const std::vector<std::string>& arguments) {
    words_.insert(words_.end(), arguments.begin(), arguments.end());
    for (std::string& word : words_) {
      pointers_.push_back(word.data());
    }
    pointers_.push_back(nullptr);
  }

  const char* program() const { return pointers_.front(); }
  char* const* words() const { return pointers_.data(); }

  [[noreturn]] void fail_to_start(int error) const {
    fail(StatusCode::kRuntime, "{} ({}: {})", kWhatToInstall, program(), std::strerror(error));
  }

 private:
  std::vector<std::string> words_ = {find_python(), "-c", kBootstrap, kWhatToInstall};
  std::vector<char*> pointers_;
};

}  // namespace

void hand_over(const std::vector<std::string>& arguments) {
  const PythonCall call(arguments);
  execvp(call.program(), call.words());
  call.fail_to_start(errno);
}

bool knows_a_python() {
  return find_python() != kAnyPython;
}

std::string fetch_with_python(const std::string& name) {
  const PythonCall call({"fetch", name});
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    fail(StatusCode::kRuntime, "{}: cannot be fetched: {}", name, std::strerror(errno));
  }

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  pid_t child = 0;
  const int error = posix_spawnp(&child, call.program(), &actions, nullptr, call.words(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);

  std::string path;
  for (char letter = 0; read(ends[0], &letter, 1) == 1;) {
    path += letter;
  }
  close(ends[0]);
  if (error != 0) {
    call.fail_to_start(error);
  }

  // It prints the path and a line's end, or else says on standard error why it cannot.
  waitpid(child, nullptr, 0);
  if (!path.ends_with('\n')) {
    fail(StatusCode::kRuntime, "{}: was not fetched", name);
  }
  path.pop_back();
  return path;
}

}  // namespace mini_infer::cli
