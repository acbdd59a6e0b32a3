#pragma once

namespace mini_infer::cuda {

// How a convolution's or a pool's window slides along one axis.
struct WindowAxis {
  int input = 1;
  int output = 1;
  int size = 1;
  int stride = 1;
  int dilation = 1;
  int pad_begin = 0;
  int pad_end = 0;

  // Each output reads the input at its own place, and no other.
  bool is_pointwise() const {
    return size == 1 && stride == 1 && pad_begin == 0 && input == output;
  }
};

}  // namespace mini_infer::cuda
