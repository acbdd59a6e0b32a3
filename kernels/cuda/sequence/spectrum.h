// Fourier transforms of float32 tensors, of any length.
#pragma once

#include <memory>

#include "kernels/cuda/types.h"

namespace mini_infer::cuda {

// Where the numbers of a tensor's lines lie. Strides count numbers, each of one or two floats.
struct Lines {
  int64_t length = 1;
  int64_t parts = 2;
  int64_t outer_stride = 0;
  int64_t inner_stride = 0;
  int64_t stride = 1;  // along a line
};

// The transforms of `outer` times `inner` lines, which are cut or padded to `length`.
struct Spectrum {
  int64_t outer = 1;
  int64_t inner = 1;
  int64_t length = 1;
  Lines input;
  Lines output;
  bool inverse = false;
  bool unfolds = false;  // The input is half a spectrum, whose other half mirrors it.
};

class SpectrumPlan {
 public:
  // The first one loads cuFFT.
  explicit SpectrumPlan(const Spectrum& spectrum);

  size_t workspace_bytes() const { return lines_bytes_ + library_bytes_; }

  // The window, which may be null, has a factor for each place in a line.
  void run(const float* x, const float* window, float* y, void* workspace,
           cudaStream_t stream) const;

 private:
  Spectrum spectrum_;
  std::shared_ptr<const int> handle_;
  size_t lines_bytes_;
  size_t library_bytes_ = 0;
};

}  // namespace mini_infer::cuda
