// The commands. Each prints its results, and throws an Error if it fails.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "frontends/importers/read_log.h"
#include "mini_infer/core/status.h"

namespace mini_infer::cli {

struct Override {
  std::string flag;
  std::string key;
  std::string value;
};

// The command line, as it was typed.
struct Options {
  std::vector<std::string> arguments;  // All but the program's name.
  std::string target;
  std::vector<Override> overrides;
  std::vector<std::string> pack_dirs;
  std::optional<std::string> packs;
  std::vector<std::string> inputs;
  std::string output_dir;
  bool json = false;

  // run
  std::vector<std::string> input_sets;
  std::string results;
  std::vector<std::string> texts;
  std::vector<std::string> queries;

  // verify, and the tolerance also for compare
  std::vector<std::string> folders;
  int repeat = 1;
  std::optional<double> tolerance;

  // build
  std::string plan_path;

  // bench, profile and compare
  std::vector<std::string> dims;
  double seconds = 2;
  int runs = 0;
  int warmup = 5;
  int streams = 1;
  std::string trace;
  std::string html;

  // check, whose cases are the folders, and new-pack
  unsigned timeout_seconds = 60;
  bool allows_untried = false;
  bool cuda = false;
  bool triton = false;

  // Grows as the command reads files.
  const ReadLog* read_log = nullptr;

  // The one --dims of a command that takes no more.
  std::string sole_case() const { return dims.empty() ? "" : dims.front(); }
};

// A fault in the command line itself, which has an exit status of its own.
class WrongCall : public Error {
 public:
  explicit WrongCall(std::string message)
      : Error(Status(StatusCode::kInvalidArgument, std::move(message))) {}
};

void run(const Options& options);
void verify(const Options& options);
void bench(const Options& options);
void profile(const Options& options);
void compare(const Options& options);
void build(const Options& options);
void inspect(const Options& options);
void list_packs(const Options& options);
void check_pack(const Options& options);
void new_pack(const Options& options);

std::string installed_prefix();

}  // namespace mini_infer::cli
