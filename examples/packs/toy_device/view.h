// What the toy's kernels compute on: floats of either width, in any layout that has strides.
#pragma once

#include "device.h"

namespace toy {

using Index = std::vector<int64_t>;

// A copy of all that a kernel needs of a tensor, since the kernel runs after enqueue has returned.
class View {
 public:
  View(const mini_infer::sdk::Tensor& tensor, const Device& device)
      : is_half_(tensor.dtype() == mini_infer::sdk::DataType::kFloat16),
        dims_(tensor.dims().to_vector()),
        strides_(tensor.strides().to_vector()),
        data_(tensor.size() > 0 ? device.resolve(tensor.raw()) : nullptr) {}

  int64_t dim(size_t axis) const { return dims_[axis]; }

  // Broadcasts, as NumPy does.
  float load(const Index& index) const {
    const int64_t at = offset(index);
    return is_half_ ? float{static_cast<Half*>(data_)[at]} : static_cast<float*>(data_)[at];
  }

  // Sets each element to formula(index).
  template <class Formula>
  void compute(const Formula& formula) const {
    Index index(dims_.size());
    do {
      const int64_t at = offset(index);
      if (is_half_) {
        static_cast<Half*>(data_)[at] = formula(index);
      } else {
        static_cast<float*>(data_)[at] = formula(index);
      }
    } while (advance(index));
  }

 private:
  using Half = mini_infer::sdk::Half;

  int64_t offset(const Index& index) const {
    const size_t skipped = index.size() - dims_.size();
    int64_t total = 0;
    for (size_t axis = 0; axis < dims_.size(); ++axis) {
      total += dims_[axis] == 1 ? 0 : index[skipped + axis] * strides_[axis];
    }
    return total;
  }

  bool advance(Index& index) const {
    for (size_t axis = dims_.size(); axis-- > 0;) {
      if (++index[axis] < dims_[axis]) {
        return true;
      }
      index[axis] = 0;
    }
    return false;
  }

  bool is_half_;
  Index dims_;
  Index strides_;
  void* data_;
};

}  // namespace toy
