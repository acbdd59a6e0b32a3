#pragma once

#include <array>

#include "kernels/cuda/device/launch.cuh"
#include "kernels/cuda/types.h"

namespace mini_infer::cuda {

// Divides by a number known before the launch with a multiplication, for dividends below 2^31.
class Divisor {
 public:
  Divisor() = default;

  explicit Divisor(int64_t value) : value_(value > 0 ? to_index(value) : 1) {
    while ((int64_t{1} << shift_) < value_) {
      ++shift_;
    }
    multiplier_ = (((uint64_t{1} << shift_) - value_) << 32) / value_ + 1;
  }

  __host__ __device__ int value() const { return value_; }

  __device__ int divide(int dividend) const {
    return (__umulhi(dividend, multiplier_) + dividend) >> shift_;
  }

  // Leaves the quotient in `index` and returns the remainder.
  __device__ int split(int& index) const {
    const int quotient = divide(index);
    const int remainder = index - quotient * value_;
    index = quotient;
    return remainder;
  }

 private:
  int value_ = 1;
  uint32_t multiplier_ = 1;
  uint32_t shift_ = 0;
};

// A shape with the strides of N tensors along it, in as few axes as possible, innermost first.
template <int N>
struct Walk {
  struct Axis {
    int64_t size;
    std::array<int64_t, N> strides;
  };

  std::vector<Axis> axes;

  Walk(const Shape& shape, const std::array<Strides, N>& strides) {
    for (size_t position = shape.size(); position-- > 0;) {
      Axis axis{shape[position], {}};
      bool continues_previous = !axes.empty();
      for (int tensor = 0; tensor < N; ++tensor) {
        axis.strides[tensor] = strides[tensor][position];
        continues_previous = continues_previous &&
                             axis.strides[tensor] == axes.back().strides[tensor] * axes.back().size;
      }
      if (continues_previous) {
        axes.back().size *= axis.size;
      } else if (axis.size != 1) {
        axes.push_back(axis);
      }
    }
    if (axes.empty()) {
      axes.push_back({1, {}});
    }
  }

  int64_t inner_stride(int tensor) const { return axes.front().strides[tensor]; }

  // Whether the tensor can be accessed in aligned runs of `lanes` elements.
  bool has_runs(int tensor, int64_t lanes) const {
    bool aligned = inner_stride(tensor) == 1 && axes.front().size % lanes == 0;
    for (size_t axis = 1; axis < axes.size(); ++axis) {
      aligned = aligned && axes[axis].strides[tensor] % lanes == 0;
    }
    return aligned;
  }
};

template <int N>
struct Offsets {
  int64_t of[N];
};

// Turns a position in a Walk into each tensor's offset, on the device.
template <int N>
class Indexer {
 public:
  static constexpr int kMaxRank = 8;

  explicit Indexer(const Walk<N>& walk) : rank_(walk.axes.size()) {
    if (rank_ > kMaxRank) {
      throw Error("the CUDA kernels take at most 8 axes that cannot be merged");
    }
    for (int axis = 0; axis < rank_; ++axis) {
      sizes_[axis] = Divisor(walk.axes[axis].size);
      for (int tensor = 0; tensor < N; ++tensor) {
        strides_[axis][tensor] = walk.axes[axis].strides[tensor];
      }
    }
  }

  __device__ Offsets<N> operator()(int index) const {
    Offsets<N> offsets = {};
#pragma unroll
    for (int axis = 0; axis < kMaxRank; ++axis) {
      if (axis == rank_) {
        break;
      }
      const int coordinate = sizes_[axis].split(index);
#pragma unroll
      for (int tensor = 0; tensor < N; ++tensor) {
        offsets.of[tensor] += coordinate * strides_[axis][tensor];
      }
    }
    return offsets;
  }

 private:
  int rank_;
  Divisor sizes_[kMaxRank];
  int64_t strides_[kMaxRank][N] = {};
};

}  // namespace mini_infer::cuda
