// Runs a tree of tasks in child processes, so that a crash or a hang is only that task's outcome.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace mini_infer::cli {

// What AddressSanitizer is told to end a process with.
inline constexpr int kSanitizerStatus = 86;

struct Task {
  struct Sequel {
    std::vector<Task> tasks;  // They run in the same process.
    std::optional<std::string> why_skipped;
  };

  std::string subject;
  std::string check;
  std::function<Sequel()> run;  // Throws to fail.
  std::string tries;            // As in validator::Subject.
};

struct Finding {
  enum class Outcome { kPassed, kSkipped, kFailed };

  std::string subject;
  std::string check;
  Outcome outcome = Outcome::kPassed;
  std::string message;
  std::string tries;
};

// The calling process must have no other threads. A task that fails may have damaged its process,
// so the rest go on in a new one, which first repeats the tasks that they follow from.
void run_isolated(const Task& root, unsigned seconds_each,
                  const std::function<void(const Finding&)>& on_finding);

}  // namespace mini_infer::cli
