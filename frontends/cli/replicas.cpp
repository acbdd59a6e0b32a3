#include "frontends/cli/replicas.h"

#include "frontends/cli/inputs.h"
#include "frontends/cli/output_files.h"
#include "host/core/error.h"
#include "host/core/text.h"

namespace mini_infer::cli {
namespace {

// A copy, so that the context reuses its buffer, without the rows that only filled the batch.
Tensor fetch(const Datum& value, const std::string& name, const Batch& batch) {
  Tensor tensor = elements_of(value);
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

std::vector<InferencePlan> plan_replicas(const Target& target) {
  std::vector<InferencePlan> plans;
  for (const EngineConfig& engine : target.config.replicas()) {
    plans.push_back(target.plan(engine).value());
  }
  return plans;
}

}  // namespace

Replicas::Replicas(const Target& target, bool carries_state)
    : config_(target.config),
      session_(plan_replicas(target)),
      outputs_(output_names(session_.plan())) {
  if (config_.task == TaskKind::kDetect) {
    detection_ = Detection::create(config_, session_.plan()).value();
    outputs_ = detection_->outputs();
  } else {
    for (const auto& [name, output] : config_.outputs) {
      find_tensor(session_.plan().outputs(), name, "output");
      rankings_.emplace(name, Ranking::create(output).value());
    }
  }

  maps_ = read_maps(config_, session_.plan().inputs());

  if (carries_state) {
    state_ = session_.create_state();
    std::erase_if(outputs_, [&](const std::string& name) {
      return state_->takes_output(name) && !config_.outputs.contains(name);
    });
  }
}

std::vector<TensorInfo> Replicas::inputs() const {
  const std::vector<std::string> given = state_ ? state_->names() : std::vector<std::string>();
  std::vector<TensorInfo> inputs = session_.plan().inputs();
  std::erase_if(inputs,
                [&](const TensorInfo& input) { return std::ranges::count(given, input.name) > 0; });
  return inputs;
}

RunResult Replicas::run(const Batch& batch) {
  return collect(execute(batch).value(), batch);
}

std::vector<RunResult> Replicas::run_images(const Batch& batch, const BatchReader& reader) {
  const Result<Response> response = execute(batch);
  if (response.ok()) {
    return {collect(response.value(), batch)};
  }

  const Status& status = response.status();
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
    results.push_back(run_images(single, reader).front());
  }
  return results;
}

Result<Replicas::Response> Replicas::execute(const Batch& batch) {
  if (batch.has_nothing_to_run()) {
    return Response{.device = config_.engine.device};
  }

  std::vector<std::pair<std::string, Datum>> feed(batch.inputs.begin(), batch.inputs.end());
  feed.insert(feed.end(), maps_.begin(), maps_.end());
  if (detection_) {
    if (batch.images.empty()) {
      refuse("the task detect takes images, not tensors");
    }
    const auto others = detection_->other_inputs(batch.placements).value();
    feed.insert(feed.begin(), others.begin(), others.end());
  }
  return session_.run(
      {.inputs = std::move(feed), .outputs = outputs_, .state = state_ ? &*state_ : nullptr});
}

RunResult Replicas::collect(const Response& response, const Batch& batch) const {
  RunResult result{.images = batch.images, .skipped = batch.skipped, .device = response.device};
  result.report = response.report;

  if (detection_ && !batch.images.empty()) {
    result.outputs.push_back(
        {.name = kBoxes, .boxes = detection_->boxes(response.outputs, batch.placements).value()});
    return result;
  }

  for (size_t index = 0; index < response.outputs.size(); ++index) {
    const std::string& name = outputs_[index];
    OutputResult output{name, fetch(response.outputs[index], name, batch)};
    if (const auto* map = std::get_if<Container>(&response.outputs[index])) {
      output.keys = map->items.front();
    }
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
