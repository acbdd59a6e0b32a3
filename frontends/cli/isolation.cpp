#include "frontends/cli/isolation.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstring>
#include <memory>

#include "host/core/error.h"

namespace mini_infer::cli {
namespace {

using Outcome = Finding::Outcome;
using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

// A task's place in the tree. Places sort in the order in which the tasks run.
using Place = std::string;

// What a child tells its parent. The fields are separated by zero bytes.
struct Message {
  static constexpr const char* kBegun = "begun";
  static constexpr const char* kEnd = "end";

  Place place;
  std::string subject;
  std::string check;
  std::string state;  // One of the two above, or an outcome's number.
  std::string text;
  std::string tries;

  void write(std::FILE* pipe) const {
    for (const std::string* field : {&place, &subject, &check, &state, &text, &tries}) {
      std::fputs(field->c_str(), pipe);
      std::fputc(0, pipe);
    }
    std::fflush(pipe);
  }

  bool read(std::FILE* pipe) {
    for (std::string* field : {&place, &subject, &check, &state, &text, &tries}) {
      field->clear();
      for (int letter = 0; (letter = std::fgetc(pipe)) != 0; *field += static_cast<char>(letter)) {
        if (letter == EOF) {
          return false;
        }
      }
    }
    return true;
  }
};

class Child {
 public:
  // It leaves out all up to the task that failed last, and whatever would follow from that.
  Child(std::FILE* pipe, Place failed, unsigned seconds)
      : pipe_(pipe), failed_(std::move(failed)), seconds_(seconds) {}

  [[noreturn]] void run(const Task& root) const {
    // What a pack prints must not mix with the report.
    dup2(STDERR_FILENO, STDOUT_FILENO);
    prctl(PR_SET_PDEATHSIG, SIGKILL);

    visit(root, "/");
    Message{.state = Message::kEnd}.write(pipe_);
    _exit(0);
  }

 private:
  void visit(const Task& task, const Place& place) const {
    const bool is_repeat = failed_ != place && failed_.starts_with(place);
    if (place <= failed_ && !is_repeat) {
      return;
    }

    begin(place, task, task.check);
    Task::Sequel sequel;
    const Status status = capture([&] { sequel = task.run(); });

    const Outcome outcome = !status.ok()         ? Outcome::kFailed
                            : sequel.why_skipped ? Outcome::kSkipped
                                                 : Outcome::kPassed;
    if (!is_repeat || !status.ok()) {
      const std::string state = std::to_string(static_cast<int>(outcome));
      const std::string text = sequel.why_skipped.value_or(status.message());
      Message{place, task.subject, task.check, state, text, task.tries}.write(pipe_);
    }
    if (!status.ok()) {
      _exit(0);
    }

    if (!sequel.tasks.empty()) {
      for (size_t index = 0; index < sequel.tasks.size(); ++index) {
        visit(sequel.tasks[index], fmt::format("{}{:08}/", place, index));
      }
      begin(place, task, "clean-up");
    }
  }

  void begin(const Place& place, const Task& task, const std::string& check) const {
    Message{place, task.subject, check, Message::kBegun, "", task.tries}.write(pipe_);
    alarm(seconds_);
  }

  std::FILE* pipe_;
  Place failed_;
  unsigned seconds_;
};

std::string cause_of_death(int status, unsigned seconds) {
  if (WIFEXITED(status) && WEXITSTATUS(status) == kSanitizerStatus) {
    return "AddressSanitizer stopped it. Its report is on the standard error";
  }
  if (!WIFSIGNALED(status)) {
    return fmt::format("it ended the process, with status {}", WEXITSTATUS(status));
  }
  if (WTERMSIG(status) == SIGALRM) {
    return fmt::format("it hung: there was no answer in {} s (see --timeout)", seconds);
  }
  return fmt::format("it crashed: {}", strsignal(WTERMSIG(status)));
}

// Returns the place of the task that failed, or nothing once all have run.
std::optional<Place> run_child(const Task& root, const Place& failed, unsigned seconds,
                               const std::function<void(const Finding&)>& on_finding) {
  std::fflush(nullptr);
  int ends[2] = {};
  const pid_t child = pipe(ends) == 0 ? fork() : -1;
  if (child < 0) {
    fail(StatusCode::kRuntime, "cannot start a child process: {}", std::strerror(errno));
  }
  if (child == 0) {
    close(ends[0]);
    Child(fdopen(ends[1], "w"), failed, seconds).run(root);
  }
  close(ends[1]);

  Message last{"/", root.subject, root.check, Message::kBegun};
  const File pipe(fdopen(ends[0], "r"), std::fclose);
  for (Message message; message.read(pipe.get());) {
    last = message;
    if (last.state != Message::kBegun && last.state != Message::kEnd) {
      on_finding({last.subject, last.check, static_cast<Outcome>(std::stoi(last.state)), last.text,
                  last.tries});
    }
  }

  int status = 0;
  waitpid(child, &status, 0);
  if (last.state == Message::kEnd) {
    return std::nullopt;
  }
  if (last.state == Message::kBegun || status != 0) {
    on_finding(
        {last.subject, last.check, Outcome::kFailed, cause_of_death(status, seconds), last.tries});
  }
  return last.place;
}

}  // namespace

void run_isolated(const Task& root, unsigned seconds_each,
                  const std::function<void(const Finding&)>& on_finding) {
  for (std::optional<Place> failed = ""; failed;) {
    failed = run_child(root, *failed, seconds_each, on_finding);
  }
}

}  // namespace mini_infer::cli
