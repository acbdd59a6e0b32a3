#include "frontends/cli/batches.h"
#include "frontends/cli/drawings.h"
#include "frontends/cli/hand_over.h"
#include "frontends/cli/inputs.h"
#include "frontends/cli/output_files.h"
#include "frontends/cli/progress.h"
#include "frontends/cli/replicas.h"
#include "frontends/cli/stamps.h"
#include "frontends/cli/target.h"
#include "host/core/error.h"

namespace mini_infer::cli {
namespace {

// Results on their way to the files and to standard output.
class Reporter {
 public:
  Reporter(const RunConfig& config, bool json, OutputFiles& files)
      : config_(config), json_(json), files_(files) {}

  void add(RunResult result) {
    for (const SkippedImage& image : result.skipped) {
      log(LogLevel::kWarning, "skipped " + image.problem);
    }
    files_.add(result);

    if (json_) {
      results_.push_back(std::move(result));
    } else {
      print_text(result);
    }
  }

  void finish() {
    files_.finish();
    if (json_) {
      print_json(results_);
      return;
    }
    for (const auto& [name, output] : config_.outputs) {
      if (!output.file.empty()) {
        print_written(name, output.file);
      }
    }
  }

 private:
  const RunConfig& config_;
  bool json_;
  OutputFiles& files_;
  std::vector<RunResult> results_;
};

void run_input_sets(const Target& target, const Options& options) {
  Replicas replicas(target, /*carries_state=*/!target.config.engine.state.empty());
  OutputFiles files(target, options, replicas.outputs(), /*lists_images=*/false);
  files.resume({});
  Reporter reporter(target.config, options.json, files);

  for (size_t index = 0; index < options.input_sets.size(); ++index) {
    const Batch batch{read_input_set(options.input_sets[index], replicas.inputs())};
    reporter.add(replicas.run(batch));
  }
  reporter.finish();
}

void require_inputs(const Target& target) {
  const char* about_state = target.config.engine.state.empty()
                                ? ""
                                : ". The `state` is carried only from one --input-set to the next";

  for (const TensorInfo& input : required_inputs(target.graph.inputs)) {
    const bool is_supplied = target.config.task == TaskKind::kDetect && Detection::supplies(input);
    if (!target.config.inputs.contains(input.name) && !is_supplied) {
      refuse("input '{}' ({}) is missing: pass --input {}=FILE, or list it under `inputs`{}",
             input.name, to_string(input), input.name, about_state);
    }
  }
}

void run_configured_inputs(const Target& target, const Options& options) {
  BatchReader batches(target.config, target.graph.inputs);
  Replicas replicas(target, /*carries_state=*/false);
  require_inputs(target);
  OutputFiles files(target, options, replicas.outputs(), batches.has_searched_for_images());
  Reporter reporter(target.config, options.json, files);
  const Drawings drawings(target.config.detect.draw, batches.images(), files.guard());

  const size_t total = batches.images().size();
  const Resumption earlier = files.resume(stamp_images(target, options, batches));
  size_t done = earlier.done;
  size_t skipped = earlier.skipped;
  if (done > 0) {
    log(LogLevel::kWarning, fmt::format("resuming after {} of {} images", done, total));
  }
  batches.start_at(done);

  Progress progress(done, total);
  OrderedWork<std::vector<RunResult>> runs(replicas.size());
  const auto report_oldest = [&] {
    std::vector<RunResult> results = runs.take();
    progress.erase();
    for (RunResult& result : results) {
      done += result.images.size() + result.skipped.size();
      skipped += result.skipped.size();
      reporter.add(std::move(result));
    }
    progress.draw(done);
  };

  // One batch more than there are replicas is under way, so that none waits for this thread.
  while (std::optional<Batch> next = batches.next()) {
    runs.submit([&, batch = std::move(*next)] {
      std::vector<RunResult> results = replicas.run_images(batch, batches);
      drawings.write(results);
      return results;
    });
    if (runs.pending() > replicas.size()) {
      report_oldest();
    }
  }
  while (runs.pending() > 0) {
    report_oldest();
  }

  if (skipped > 0 && skipped == total) {
    refuse("none of the {} images could be read and run", total);
  }
  reporter.finish();
  if (skipped > 0) {
    log(LogLevel::kWarning, fmt::format("{} of {} images were skipped", skipped, total));
  }
}

void check_flags(const Options& options, std::optional<TaskKind> task, bool takes_text) {
  if (!takes_text && !(options.texts.empty() && options.queries.empty())) {
    throw WrongCall("--text and --query need a `task` of embed, rerank or generate");
  }
  if (task && task != TaskKind::kClassify &&
      !(options.output_dir.empty() && options.input_sets.empty())) {
    throw WrongCall(
        "--output-dir and --input-set are for tensors. A task has --input and --results");
  }
}

}  // namespace

void run(const Options& options) {
  const std::optional<TaskKind> task = read_config(options).task;
  const bool takes_text =
      task == TaskKind::kEmbed || task == TaskKind::kRerank || task == TaskKind::kGenerate;
  check_flags(options, task, takes_text);
  if (takes_text) {
    hand_over(options.arguments);
  }

  const Target target(options);
  if (options.input_sets.empty()) {
    run_configured_inputs(target, options);
  } else {
    run_input_sets(target, options);
  }
}

}  // namespace mini_infer::cli
