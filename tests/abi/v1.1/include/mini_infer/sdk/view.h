// A tensor's elements, by index. Tensor::view makes one:
//
//   const auto x = call.input(0).view<float, 2>();
//   const auto y = call.output().view<float, 1>();
//   for (int64_t row = 0; row < x.dim(0); ++row) {
//     y(row) = x(row, 0);
//   }
//
// Axes are in the model's order, so the same code serves the linear and channels-last layouts.
// Without NDEBUG, an index out of range fails the node. A view may be passed to a CUDA kernel.
#pragma once

#include <cassert>

#include "mini_infer/sdk/error.h"

#ifdef __CUDACC__
#define MINI_INFER_ANYWHERE __host__ __device__
#else
#define MINI_INFER_ANYWHERE
#endif

namespace mini_infer::sdk {

// A tensor's elements by index. It owns nothing.
template <class T, int kRank>
class TensorRef {
 public:
  static_assert(kRank > 0, "A scalar has no indices: read it with data<T>()");

  // The strides are in elements.
  MINI_INFER_ANYWHERE TensorRef(T* data, const int64_t* dims, const int64_t* strides)
      : data_(data) {
    for (int axis = 0; axis < kRank; ++axis) {
      dims_[axis] = dims[axis];
      strides_[axis] = strides[axis];
    }
  }

  MINI_INFER_ANYWHERE T* data() const { return data_; }
  MINI_INFER_ANYWHERE int64_t dim(int axis) const { return dims_[checked("axis", axis, kRank)]; }

  MINI_INFER_ANYWHERE int64_t stride(int axis) const {
    return strides_[checked("axis", axis, kRank)];
  }

  template <class... Indices>
  MINI_INFER_ANYWHERE T& operator()(Indices... indices) const {
    static_assert(sizeof...(indices) == kRank, "A view needs one index for each axis");

    const int64_t list[] = {static_cast<int64_t>(indices)...};
    int64_t offset = 0;
    for (int axis = 0; axis < kRank; ++axis) {
      offset += checked("index", list[axis], dims_[axis]) * strides_[axis];
    }
    return data_[offset];
  }

  // One entry of the first axis: a view with one axis less, or at last an element.
  MINI_INFER_ANYWHERE decltype(auto) operator[](int64_t index) const {
    T* first = data_ + checked("index", index, dims_[0]) * strides_[0];
    if constexpr (kRank == 1) {
      return *first;
    } else {
      return TensorRef<T, kRank - 1>(first, dims_ + 1, strides_ + 1);
    }
  }

 private:
  MINI_INFER_ANYWHERE static int64_t checked([[maybe_unused]] const char* noun, int64_t index,
                                             [[maybe_unused]] int64_t size) {
#if defined(__CUDA_ARCH__)
    assert(0 <= index && index < size);
#elif !defined(NDEBUG)
    if (index < 0 || index >= size) {
      fail(MI_RUNTIME_ERROR, "a view was given the ", noun, " ", index, ", outside [0, ", size,
           ")");
    }
#endif
    return index;
  }

  T* data_;
  int64_t dims_[kRank];
  int64_t strides_[kRank];
};

}  // namespace mini_infer::sdk
