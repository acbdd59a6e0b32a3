#include <fcntl.h>
#include <unistd.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <set>
#include <sstream>

#include "frontends/cli/commands.h"
#include "frontends/cli/hand_over.h"
#include "frontends/cli/inputs.h"
#include "frontends/cli/wheel_packs.h"
#include "host/core/error.h"
#include "host/core/unicode.h"

namespace mini_infer::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kWrongCall = 2;
constexpr int kMostCases = 1000;
constexpr int kMostStreams = 256;

// Each use takes one value, so that a target may follow the flag.
CLI::Option* add_repeatable(CLI::App& command, const std::string& flag,
                            std::vector<std::string>& values, const std::string& value_name,
                            const std::string& help) {
  return command.add_option(flag, values, help)->allow_extra_args(false)->type_name(value_name);
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", MINI_INFER_VERSION);
    app_.add_flag("--prefix", prefix_, "Print where Mini-Infer is installed");
    app_.require_subcommand(0, 1);

    add_run();
    add_python_command("generate", "Write text with a language model");
    add_python_command("serve", "Serve models over HTTP");
    add_verify();
    add_bench();
    add_profile();
    add_compare();
    add_build();
    add_target(add_command("inspect", "Show the inputs, the outputs and the plan", inspect));
    add_target(
        add_command("packs", "List the packs, what they register, and the devices", list_packs))
        ->required(false);
    add_new_pack();
    add_check();
  }

  int execute(int count, char** arguments) {
    options_.arguments.assign(arguments + 1, arguments + count);
    if (count > 1 && python_commands_.contains(arguments[1])) {
      hand_over(options_.arguments);
    }

    try {
      app_.parse(count, arguments);
    } catch (const CLI::ParseError& error) {
      std::ostringstream complaint;
      const int status = app_.exit(error, std::cout, complaint);
      fmt::print(stderr, "{}", printable(complaint.str(), /*keep_lines=*/true));
      return status == 0 ? 0 : kWrongCall;
    }

    if (prefix_) {
      fmt::print("{}\n", installed_prefix());
      return 0;
    }
    if (chosen_ == nullptr) {
      fmt::print(stderr, "{}", app_.help());
      return kWrongCall;
    }

    add_settings_to_overrides();
    add_wheels_to_pack_path();
    const ReadLog read_log;
    options_.read_log = &read_log;
    options_.inputs = name_archived_inputs(options_.inputs);
    chosen_(options_);
    return 0;
  }

 private:
  using Command = void (*)(const Options&);

  CLI::App& add_command(const std::string& name, const std::string& help, Command handler) {
    CLI::App& command = *app_.add_subcommand(name, help);
    command.callback([this, handler] { chosen_ = handler; });

    add_shorthand(command, "device", "cpu, cuda, cuda:N, or a device that a pack registers");
    add_shorthand(command, "precision", "fp32, tf32, fp16 or bf16");
    add_shorthand(command, "threads", "CPU threads; by default every core that may be used");
    add_repeatable(command, "--pack-dir", options_.pack_dirs, "DIR", "Search here for packs first");
    command.add_option_function<std::string>(
        "--packs", [this](const std::string& names) { options_.packs = names; },
        "Load exactly these packs, separated by commas");
    add_repeatable(command, "--set", settings_, "KEY=VALUE", "Set any key of the config");
    command.add_flag("--json", options_.json, "Print the results as JSON");
    return command;
  }

  // The Python package reads its flags, and has its help.
  void add_python_command(const std::string& name, const std::string& help) {
    app_.add_subcommand(name, help);
    python_commands_.insert(name);
  }

  void add_shorthand(CLI::App& command, const std::string& key, const std::string& help) {
    const auto store = [this, key](const std::string& value) {
      options_.overrides.push_back({"--" + key, key, value});
    };
    command.add_option_function<std::string>("--" + key, store, help);
  }

  CLI::Option* add_target(CLI::App& command) {
    return command
        .add_option("target", options_.target, "A YAML config, an ONNX model or a plan file")
        ->required();
  }

  CLI::Option* add_inputs(CLI::App& command) {
    return add_repeatable(
        command, "--input", options_.inputs, "NAME=FILE",
        "A tensor file, images or texts; a sole input, or a .npz of all, needs no NAME=");
  }

  void add_output_dir(CLI::App& command) {
    command.add_option("--output-dir", options_.output_dir, "Write each output to DIR/NAME.npy")
        ->type_name("DIR");
  }

  void add_workload(CLI::App& command, int most_cases) {
    add_target(command);
    add_inputs(command);
    add_repeatable(command, "--dims", options_.dims, "NAME=SIZE,...",
                   "The sizes of one case, which the plan is also tuned for")
        ->expected(1, most_cases);
  }

  void add_tolerance(CLI::App& command) {
    command
        .add_option_function<double>(
            "--tolerance", [this](double value) { options_.tolerance = value; },
            "The relative L2 error to allow; by default the precision's")
        ->check(CLI::Range(0.0, 1.0));
  }

  void add_timing(CLI::App& command) {
    command.add_option("--seconds", options_.seconds, "How long to measure each case")
        ->check(CLI::Range(0.0, 86400.0))
        ->capture_default_str();
    command.add_option("--runs", options_.runs, "Measure this many runs instead")
        ->check(CLI::Range(1, INT32_MAX));
    command.add_option("--warmup", options_.warmup, "Runs before the measured ones")
        ->check(CLI::Range(0, INT32_MAX))
        ->capture_default_str();
  }

  void add_run() {
    CLI::App& command = add_command("run", "Run a model", run);
    add_target(command);
    add_repeatable(command, "--input-set", options_.input_sets, "DIR",
                   "A folder of input_N.pb files; each use is one run in the same context")
        ->excludes(add_inputs(command));
    add_output_dir(command);

    command.add_option("-o,--results", options_.results, "Write a task's results to this file")
        ->type_name("FILE");
    add_repeatable(command, "--text", options_.texts, "TEXT",
                   "A text for a task, in place of a file");
    add_repeatable(command, "--query", options_.queries, "TEXT", "What rerank compares texts with");
  }

  void add_verify() {
    CLI::App& command = add_command("verify", "Run folders in ONNX's test layout", verify);
    command.add_option("folders", options_.folders, "Each with model.onnx and test_data_set_N/")
        ->required();
    command.add_option("--repeat", options_.repeat, "Run and compare each set this many times")
        ->check(CLI::Range(1, INT32_MAX));
    add_tolerance(command);
  }

  void add_bench() {
    CLI::App& command = add_command("bench", "Measure latency, throughput and memory", bench);
    add_workload(command, kMostCases);
    add_timing(command);
    add_output_dir(command);
    command.add_option("--streams", options_.streams, "Contexts that run at the same time")
        ->check(CLI::Range(1, kMostStreams));
  }

  void add_profile() {
    CLI::App& command = add_command("profile", "Time each step of the plan", profile);
    add_workload(command, 1);
    add_timing(command);
    command.add_option("--trace", options_.trace, "Write a trace for Perfetto")->type_name("FILE");
    command.add_option("--html", options_.html, "Write a page to look at")->type_name("FILE");
  }

  void add_compare() {
    CLI::App& command = add_command(
        "compare", "Find the first step that departs from the plain fp32 plan", compare);
    add_workload(command, 1);
    add_tolerance(command);
  }

  void add_build() {
    CLI::App& command = add_command("build", "Write a plan file", build);
    add_target(command);
    command.add_option("-o,--output", options_.plan_path, "The plan file")
        ->type_name("FILE")
        ->required();
  }

  void add_new_pack() {
    CLI::App& command = *app_.add_subcommand("new-pack", "Write a working pack project");
    command.callback([this] { chosen_ = new_pack; });
    command.add_option("folder", options_.target, "A new folder, which names the pack")->required();
    command.add_flag("--cuda", options_.cuda, "Add a CUDA kernel");
    command.add_flag("--triton", options_.triton, "Add a Triton kernel, compiled ahead of time");
  }

  void add_check() {
    CLI::App& command = add_command("check", "Validate a pack", check_pack);
    command.add_option("pack", options_.target, "The pack's .so or .pack.py file")->required();
    add_repeatable(command, "--case", options_.folders, "DIR",
                   "A folder in ONNX's test layout, whose nodes are checked too");
    command.add_flag("--allow-untried", options_.allows_untried,
                     "Pass a pack although a part of it could not be tried");
    command.add_option("--timeout", options_.timeout_seconds, "Seconds until a check has hung")
        ->check(CLI::Range(1, 86400))
        ->capture_default_str();
  }

  void add_settings_to_overrides() {
    for (const std::string& setting : settings_) {
      const size_t equals = setting.find('=');
      if (equals == std::string::npos) {
        throw WrongCall(fmt::format("--set: expected KEY=VALUE, not '{}'", setting));
      }
      options_.overrides.push_back(
          {"--set", setting.substr(0, equals), setting.substr(equals + 1)});
    }
  }

  CLI::App app_{"Runs ONNX models, with operators from packs.", "mini-infer"};
  Options options_;
  std::vector<std::string> settings_;
  std::set<std::string> python_commands_;
  bool prefix_ = false;
  Command chosen_ = nullptr;
};

// A closed stream's number would go to the next file that is opened, and with it the messages.
// Results must not vanish unnoticed, so writing to a closed standard output still fails.
void fill_closed_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) {
      open("/dev/null", stream == STDERR_FILENO ? O_WRONLY : O_RDONLY);
    }
  }
}

int guarded_main(int count, char** arguments) noexcept {
  fill_closed_streams();
  try {
    const int status = CommandLine().execute(count, arguments);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
      fail(StatusCode::kRuntime, "cannot write the results: {}", std::strerror(errno));
    }
    return status;
  } catch (const WrongCall& error) {
    log(LogLevel::kError, error.what());
    return kWrongCall;
  } catch (...) {
    std::fflush(stdout);
    log(LogLevel::kError, current_status().message());
    return kFailure;
  }
}

}  // namespace

std::string installed_prefix() {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path();
}

}  // namespace mini_infer::cli

// The Python package calls it too.
MINI_INFER_API int main(int count, char** arguments) {
  return mini_infer::cli::guarded_main(count, arguments);
}
