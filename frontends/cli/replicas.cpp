#include "frontends/cli/replicas.h"

#include "frontends/cli/inputs.h"
#include "frontends/cli/output_files.h"
#include "host/core/error.h"
#include "host/core/text.h"

namespace mini_infer::cli {
namespace {

// A copy, so that the context reuses its buffer, without the rows that only filled the batch.
Tensor fetch(const ExecutionContext& context, const std::string& name, const Batch& batch) {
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

// After a failure of the device, every later image would fail too.
bool may_be_the_images_fault(const Status& failure) {
  return failure.code() != StatusCode::kBackend && failure.code() != StatusCode::kCancelled;
}

}  // namespace

Replicas::Replicas(const Session& session) : config_(session.config) {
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

RunResult Replicas::run(size_t replica, const Batch& batch) {
  execute(replica, batch).check();
  return collect(replica, batch);
}

std::vector<RunResult> Replicas::run_images(size_t replica, const Batch& batch,
                                            const BatchReader& reader) {
  const Status status = execute(replica, batch);
  if (status.ok()) {
    return {collect(replica, batch)};
  }
  if (batch.images.empty()) {
    status.check();
  }

  const std::string problem = fmt::format("{}: {}", join(batch.images), status.message());
  const bool is_alone = batch.images.size() == 1;
  if (!may_be_the_images_fault(status) || (is_alone && !reader.skips_bad_images())) {
    fail(status.code(), "{}", problem);
  }
  if (is_alone && batch.skipped.empty()) {
    return {{.skipped = {{batch.images.front(), problem}}}};
  }

  std::vector<RunResult> results;
  for (const Batch& single : reader.split(batch)) {
    results.push_back(run_images(replica, single, reader).front());
  }
  return results;
}

Status Replicas::execute(size_t replica, const Batch& batch) {
  return capture([&] {
    if (!batch.has_nothing_to_run()) {
      set_inputs(replicas_[replica].context, batch.inputs);
      replicas_[replica].context.execute().check();
    }
  });
}

RunResult Replicas::collect(size_t replica, const Batch& batch) const {
  const auto& [device, context] = replicas_[replica];
  RunResult result{.images = batch.images, .skipped = batch.skipped, .device = device};
  if (batch.has_nothing_to_run()) {
    return result;
  }

  result.report = context.last_run();
  for (const std::string& name : outputs_) {
    OutputResult output{name, fetch(context, name, batch)};
    if (const auto ranking = rankings_.find(name); ranking != rankings_.end()) {
      output.top = ranking->second.rank(output.tensor).value();
      output.tensor = ranking->second.scores(output.tensor).value();
      output.probabilities = config_.outputs.at(name).softmax;
    }
    result.outputs.push_back(std::move(output));
  }
  return result;
}

}  // namespace mini_infer::cli
