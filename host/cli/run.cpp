#include "host/cli/inputs.h"
#include "host/cli/output_files.h"
#include "host/cli/ranking.h"
#include "host/cli/session.h"
#include "host/core/error.h"

namespace mini_infer::cli {
namespace {

class Runner {
 public:
  Runner(const Session& session, bool json)
      : config_(session.config),
        json_(json),
        plan_(session.build_plan()),
        context_(plan_.create_context().value()) {
    for (const auto& [name, output] : config_.outputs) {
      find_tensor(plan_.outputs(), name, "output");
      rankings_.emplace(name, output);
    }
  }

  void run(const Batch& batch, const std::string& output_dir) {
    set_inputs(context_, batch.inputs);
    context_.execute().check();

    RunResult result{.images = batch.images, .report = context_.last_run()};
    for (const auto& [name, path] : npy_paths(output_dir, plan_.outputs())) {
      OutputResult& output = result.outputs.emplace_back(OutputResult{name, fetch(name, batch)});
      if (const auto ranking = rankings_.find(name); ranking != rankings_.end()) {
        ranking->second.apply(output);
        if (const std::string& file = config_.outputs.at(name).file; !file.empty()) {
          files_.add(file, output, batch.images);
        }
      }
      if (!output_dir.empty()) {
        files_.add(path, output, batch.images);
      }
    }

    if (json_) {
      results_.push_back(std::move(result));
    } else {
      print_text(result);
    }
  }

  void finish(const std::vector<std::string>& skipped) const {
    files_.write();
    if (json_) {
      print_json(results_, skipped);
    }
  }

 private:
  // A copy that the next run leaves alone, without the rows that only filled the batch.
  Tensor fetch(const std::string& name, const Batch& batch) const {
    Tensor tensor = context_.output(name).value();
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
  bool json_;
  InferencePlan plan_;
  ExecutionContext context_;
  std::map<std::string, Ranking> rankings_;
  OutputFiles files_;
  std::vector<RunResult> results_;
};

void run_input_sets(const Session& session, const Options& options) {
  Runner runner(session, options.json);
  for (size_t index = 0; index < options.input_sets.size(); ++index) {
    runner.run({read_input_set(options.input_sets[index], session.graph)},
               options.output_dir.empty() ? "" : fmt::format("{}/{}", options.output_dir, index));
  }
  runner.finish({});
}

void run_configured_inputs(const Session& session, const Options& options) {
  BatchReader batches(session.config, session.graph);
  Runner runner(session, options.json);

  for (const TensorInfo& input : required_inputs(session.graph)) {
    if (!session.config.inputs.contains(input.name)) {
      refuse("input '{}' ({}) is missing: pass --input {}=FILE, or list it under `inputs`",
             input.name, to_string(input), input.name);
    }
  }

  while (const std::optional<Batch> batch = batches.next()) {
    runner.run(*batch, options.output_dir);
  }
  runner.finish(batches.skipped());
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
