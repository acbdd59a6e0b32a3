#pragma once

#include <vector>

#include "kernels/cpu/basic/fourier.h"
#include "kernels/cpu/parallel.h"

namespace mini_infer::cpu {

// A number has one part if it is real, and two if it is complex.
struct DftShape {
  int64_t outer = 1;  // The tensors are [outer][input_length or output_length][inner][parts].
  int64_t inner = 1;
  int64_t length = 1;  // of the transform: the input is cut, or padded with zeros
  int64_t input_length = 1;
  int64_t output_length = 1;
  int64_t input_parts = 1;
  int64_t output_parts = 2;
  bool inverse = false;
  bool unfolds = false;  // the input is the first half of a real signal's spectrum
};

// From [batch][samples][parts] to [batch][frames][bins][2].
struct StftShape {
  int64_t batch = 1;
  int64_t samples = 1;
  int64_t parts = 1;
  int64_t frames = 1;
  int64_t step = 1;
  int64_t length = 1;  // of a frame
  int64_t bins = 1;
};

// Keeps its tables from run to run, and remakes them when the length changes.
class SpectrumAnalyzer {
 public:
  template <typename T>
  void dft(const DftShape& shape, const T* input, T* output, const Parallel& parallel);

  // The window is optional.
  template <typename T>
  void stft(const StftShape& shape, const T* input, const T* window, T* output,
            const Parallel& parallel);

 private:
  // Calls body(line, buffer) for each line, with a buffer of the thread's own.
  template <typename Body>
  void for_each_line(int64_t length, int64_t lines, const Parallel& parallel, const Body& body);

  FourierTransform transform_;
  std::vector<Complex> buffers_;
};

}  // namespace mini_infer::cpu
