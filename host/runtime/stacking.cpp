#include "host/runtime/stacking.h"

#include <numeric>

#include "host/core/elements.h"
#include "host/core/error.h"

namespace mini_infer {
namespace {

// A slice is so many runs of so many elements.
struct Runs {
  int64_t count;
  size_t length;
};

Runs runs_of(const Shape& slice, int axis) {
  const auto split = slice.begin() + axis;
  return {std::accumulate(slice.begin(), split, int64_t{1}, std::multiplies()),
          element_count(Shape(split, slice.end()))};
}

}  // namespace

Tensor slice_of(const Tensor& tensor, int axis, int64_t index) {
  Shape shape = tensor.shape();
  shape.erase(shape.begin() + axis);
  const DataType dtype = tensor.dtype();
  const auto [count, length] = runs_of(shape, axis);

  if (count == 1 && length % sdk::type_storage(dtype).block == 0) {
    const size_t bytes = sdk::bytes_for(dtype, length);
    return Tensor::create(dtype, shape, tensor.storage().slice(index * bytes, bytes)).value();
  }

  Tensor slice = Tensor::create(dtype, shape).value();
  for (int64_t run = 0; run < count && length > 0; ++run) {
    sdk::copy_elements(dtype, tensor.data(), (run * tensor.shape()[axis] + index) * length,
                       slice.data(), run * length, length);
  }
  return slice;
}

void Stack::push(const Tensor& slice) {
  if (count_ > 0 && (slice.dtype() != dtype_ || slice.shape() != shape_)) {
    refuse("an output that is stacked was {}{} at first, and is {}{} at turn {}", name_of(dtype_),
           to_string(shape_), name_of(slice.dtype()), to_string(slice.shape()), count_);
  }

  dtype_ = slice.dtype();
  shape_ = slice.shape();
  ++count_;
  if (const size_t needed = bytes_.size() + slice.bytes(); needed > bytes_.capacity()) {
    charge_ = budget_.charge(2 * needed);
    bytes_.reserve(2 * needed);
  }
  const auto* data = static_cast<const std::byte*>(slice.data());
  bytes_.insert(bytes_.end(), data, data + slice.bytes());
}

Tensor Stack::finish(Control::Axis along, int64_t count) const {
  count = std::max(count, count_);
  const int axis = checked_axis(along.axis, shape_.size() + 1);
  const Runs runs = runs_of(shape_, axis);

  Shape shape = shape_;
  shape.insert(shape.begin() + axis, count);
  budget_.require_within_limit(dtype_, shape);
  budget_.require_room(byte_size(dtype_, shape).value());
  Tensor stacked = Tensor::create(dtype_, shape).value();
  auto* destination = static_cast<std::byte*>(stacked.data());
  std::fill_n(destination, count > count_ ? stacked.bytes() : 0, std::byte{0});

  const size_t slice_bytes = sdk::bytes_for(dtype_, runs.count * runs.length);
  for (int64_t turn = 0; turn < count_ && runs.length > 0; ++turn) {
    const int64_t index = along.reversed ? count_ - 1 - turn : turn;
    for (int64_t run = 0; run < runs.count; ++run) {
      sdk::copy_elements(dtype_, bytes_.data() + turn * slice_bytes, run * runs.length, destination,
                         (run * count + index) * runs.length, runs.length);
    }
  }
  return stacked;
}

}  // namespace mini_infer
