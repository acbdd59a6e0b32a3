#include "frontends/cli/batches.h"
#include "frontends/cli/inputs.h"
#include "frontends/cli/output_files.h"
#include "frontends/cli/progress.h"
#include "frontends/cli/session.h"
#include "host/core/error.h"

namespace mini_infer::cli {
namespace {

// The model on each of the config's devices. Each replica serves one thread.
class Replicas {
 public:
  explicit Replicas(const Session& session) : config_(session.config) {
    for (const EngineConfig& engine : config_.replicas()) {
      const InferencePlan plan = session.plan(engine).value();
      replicas_.push_back({engine.device, plan.create_context().value()});

      outputs_ = output_names(plan);
      for (const auto& entry : config_.outputs) {
        find_tensor(plan.outputs(), entry.first, "output");
      }
    }
    for (const auto& [name, output] : config_.outputs) {
      rankings_.emplace(name, Ranking::create(output).value());
    }
  }

  size_t size() const { return replicas_.size(); }

  RunResult run(size_t replica, const Batch& batch) {
    auto& [device, context] = replicas_[replica];
    RunResult result{.images = batch.images, .skipped = batch.skipped, .device = device};
    if (batch.has_nothing_to_run()) {
      return result;
    }

    set_inputs(context, batch.inputs);
    context.execute().check();
    result.report = context.last_run();

    for (const std::string& name : outputs_) {
      OutputResult output{name, fetch(context, name, batch)};
      if (const auto ranking = rankings_.find(name); ranking != rankings_.end()) {
        output.top = ranking->second.rank(output.tensor).value();
        output.probabilities = config_.outputs.at(name).softmax;
      }
      result.outputs.push_back(std::move(output));
    }
    return result;
  }

 private:
  struct Replica {
    Device device;
    ExecutionContext context;
  };

  // A copy, so that the context reuses its buffer, without the rows that only filled the batch.
  static Tensor fetch(const ExecutionContext& context, const std::string& name,
                      const Batch& batch) {
    Tensor tensor = context.output(name).value();
    if (batch.padding > 0) {
      const auto rows = static_cast<int64_t>(batch.images.size());
      if (tensor.shape().empty() || tensor.shape().front() != rows + batch.padding) {
        refuse("output '{}' has no row for each image, so the images must fill batches of {}", name,
               rows + batch.padding);
      }
      tensor = first_rows(tensor, rows);
    }
    return concatenate({tensor});
  }

  const RunConfig& config_;
  std::vector<Replica> replicas_;
  std::vector<std::string> outputs_;
  std::map<std::string, Ranking> rankings_;
};

// Results on their way to the files and to standard output.
class Reporter {
 public:
  Reporter(const RunConfig& config, bool json) : config_(config), json_(json), files_(config) {}

  size_t resume(const std::vector<std::string>& images) { return files_.resume(images); }

  void add(RunResult result, const std::string& output_dir) {
    for (const SkippedImage& image : result.skipped) {
      log(LogLevel::kWarning, "skipped " + image.problem);
    }
    files_.add(result, output_dir);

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
  OutputFiles files_;
  std::vector<RunResult> results_;
};

void run_input_sets(const Session& session, const Options& options) {
  Replicas replicas(session);
  Reporter reporter(session.config, options.json);
  reporter.resume({});

  for (size_t index = 0; index < options.input_sets.size(); ++index) {
    const Batch batch{read_input_set(options.input_sets[index], session.graph.inputs)};
    reporter.add(replicas.run(index % replicas.size(), batch),
                 options.output_dir.empty() ? "" : fmt::format("{}/{}", options.output_dir, index));
  }
  reporter.finish();
}

void require_inputs(const Session& session) {
  for (const TensorInfo& input : required_inputs(session.graph.inputs)) {
    if (!session.config.inputs.contains(input.name)) {
      refuse("input '{}' ({}) is missing: pass --input {}=FILE, or list it under `inputs`",
             input.name, to_string(input), input.name);
    }
  }
}

void run_configured_inputs(const Session& session, const Options& options) {
  BatchReader batches(session.config, session.graph.inputs);
  Replicas replicas(session);
  require_inputs(session);
  Reporter reporter(session.config, options.json);

  const size_t total = batches.images().size();
  const bool needs_every_result = options.json || !options.output_dir.empty();
  size_t done = reporter.resume(needs_every_result ? std::vector<std::string>() : batches.images());
  if (done > 0) {
    log(LogLevel::kWarning, fmt::format("resuming after {} of {} images", done, total));
  }
  batches.start_at(done);

  Progress progress(done, total);
  OrderedWork<RunResult> runs(replicas.size());
  size_t skipped = 0;
  const auto report_oldest = [&] {
    RunResult result = runs.take();
    done += result.images.size() + result.skipped.size();
    skipped += result.skipped.size();

    progress.erase();
    reporter.add(std::move(result), options.output_dir);
    progress.draw(done);
  };

  // One batch more than there are replicas is under way, so that none waits for this thread.
  while (std::optional<Batch> next = batches.next()) {
    runs.submit([&replicas, batch = std::move(*next)](size_t replica) {
      return replicas.run(replica, batch);
    });
    if (runs.pending() > replicas.size()) {
      report_oldest();
    }
  }
  while (runs.pending() > 0) {
    report_oldest();
  }

  if (skipped > 0 && skipped == total) {
    refuse("none of the {} images could be read", total);
  }
  reporter.finish();
  if (skipped > 0) {
    log(LogLevel::kWarning, fmt::format("{} of {} images were skipped", skipped, total));
  }
}

}  // namespace

void run(const Options& options) {
  const Session session(options);
  if (options.input_sets.empty()) {
    run_configured_inputs(session, options);
  } else {
    run_input_sets(session, options);
  }
}

}  // namespace mini_infer::cli
