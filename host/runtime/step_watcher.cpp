#include "host/runtime/step_watcher.h"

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

void StepTimer::watch(int step, const std::function<Outputs()>& run) {
  const Stream::Range range(stream_, program_.steps[step].description);
  Stream::Object start = stream_.record_event();
  run();
  intervals_.push_back({step, std::move(start), stream_.record_event()});
}

std::vector<double> StepTimer::seconds() const {
  std::vector<double> seconds(program_.steps.size());
  for (const auto& [step, start, stop] : intervals_) {
    seconds[step] = stream_.seconds_between(start, stop);
  }
  return seconds;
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
  return tensor.layout == Layout::linear().name ? copy : from_channels_last(copy);
}

}  // namespace mini_infer
