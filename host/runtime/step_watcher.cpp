#include "host/runtime/step_watcher.h"

#include <chrono>

#include "host/runtime/executor.h"
#include "host/runtime/step_descriptions.h"

namespace mini_infer {
namespace {

Tensor from_channels_last(const Tensor& stored) {
  const Shape& shape = stored.shape();
  Tensor linear = Tensor::create(stored.dtype(), shape).value();
  const size_t element = size_of(stored.dtype());
  const size_t channels = shape[1];
  const size_t image = stored.size() / std::max<int64_t>(shape[0], 1);

  for (size_t from = 0; from < stored.size(); ++from) {
    const size_t within = from % image;
    const size_t to = from - within + within % channels * (image / channels) + within / channels;
    std::copy_n(static_cast<std::byte*>(stored.data()) + from * element, element,
                static_cast<std::byte*>(linear.data()) + to * element);
  }
  return linear;
}

}  // namespace

void StepWatcher::run_body(const std::shared_ptr<const Program>& /*body*/, Executor& executor) {
  executor.run_steps();
}

void StepTimer::watch(int step, const std::function<Outputs()>& run) {
  const Stream::Range range(stream_, program_->steps[step].description);
  const double own_seconds_before = own_seconds_;
  watched_step_ = step;

  Stream::Object start = stream_.record_event();
  run();
  intervals_.push_back(
      {step, std::move(start), stream_.record_event(), own_seconds_ - own_seconds_before});
}

void StepTimer::run_body(const std::shared_ptr<const Program>& body, Executor& executor) {
  auto found = std::ranges::find(bodies_, body, [](auto& each) { return each.second->program_; });
  if (found == bodies_.end()) {
    found = bodies_.emplace(found, watched_step_, std::make_unique<StepTimer>(body, stream_));
  }

  StepTimer& timer = *found->second;
  executor.run_steps(&timer);
  stream_.synchronize();

  const auto start = std::chrono::steady_clock::now();
  timer.add_run(executor);
  own_seconds_ += std::exchange(timer.own_seconds_, 0) +
                  std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void StepTimer::add_run(const Executor& executor) {
  RunTimes run;
  executor.describe_run(run);
  sums_.step_shapes = std::move(run.step_shapes);
  sums_.arena = std::move(run.arena);

  sums_.step_operations.resize(program_->steps.size());
  std::ranges::transform(sums_.step_operations, run.step_operations, sums_.step_operations.begin(),
                         std::plus());

  sums_.step_seconds.resize(program_->steps.size());
  for (const auto& [step, start, stop, own_seconds] : intervals_) {
    const double seconds = std::max(stream_.seconds_between(start, stop) - own_seconds, 0.0);
    sums_.step_seconds[step] += seconds;
    sums_.seconds += seconds;
  }
  intervals_.clear();
  ++runs_;
}

RunTimes StepTimer::times() const {
  RunTimes times = sums_;
  for (const auto& [step, timer] : bodies_) {
    times.bodies.push_back({static_cast<size_t>(step), timer->runs_,
                            describe_steps(*timer->program_), timer->times()});
  }
  return times;
}

void StepReader::watch(int step, const std::function<Outputs()>& run) {
  const Outputs outputs = run();

  std::vector<Tensor> copies;
  for (size_t index = 0; index < outputs.size(); ++index) {
    if (const int slot = program_.steps[step].outputs[index]; slot != kNoSlot) {
      const bool is_readable = outputs[index] != nullptr && outputs[index]->strides != nullptr;
      const bool on_device = program_.slots[slot].representation.on_device;
      copies.push_back(is_readable ? read(*outputs[index], on_device) : Tensor());
    }
  }
  observer_(step, copies);
}

Tensor StepReader::read(const mi_tensor& tensor, bool on_device) {
  const Shape shape(tensor.dims, tensor.dims + tensor.rank);
  const Tensor copy = Tensor::create(static_cast<DataType>(tensor.dtype), shape).value();
  const Device device = on_device ? program_.config.device : Device();

  resources_.stream().synchronize();
  resources_.copy(copy.storage(), Storage::borrow(tensor.data, copy.bytes(), device), copy.bytes());
  resources_.stream().synchronize();
  return tensor.layout == Layout::linear().name ? with_own_text(copy) : from_channels_last(copy);
}

}  // namespace mini_infer
