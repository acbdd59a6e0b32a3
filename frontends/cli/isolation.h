// Runs a tree of tasks in child processes, so that a crash or a hang is only that task's outcome.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace mini_infer::cli {

struct Task {
  // The tasks that follow from one, which run in its process. Nothing, if it was skipped.
  using Sequel = std::optional<std::vector<Task>>;

  std::string subject;
  std::string check;
  std::function<Sequel()> run;  // Throws to fail.
};

struct Finding {
  enum class Outcome { kPassed, kSkipped, kFailed };

  std::string subject;
  std::string check;
  Outcome outcome = Outcome::kPassed;
  std::string message;
};

// The calling process must have no other threads. A task that fails may have damaged its process,
// so the rest go on in a new one, which first repeats the tasks that they follow from.
void run_isolated(const Task& root, unsigned seconds_each,
                  const std::function<void(const Finding&)>& on_finding);

}  // namespace mini_infer::cli
