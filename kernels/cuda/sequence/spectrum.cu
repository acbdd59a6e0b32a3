// The lines are laid out as dense complex ones, transformed in place by cuFFT, and put away.
//
// That is done in float64. In float32 a faint bin often cancels to exactly zero, and a model that
// spells its phase as atan(imaginary / real) then gives NaN.
#include <cufft.h>

#include <cfloat>

#include "kernels/cuda/context.h"
#include "kernels/cuda/device/indexer.cuh"
#include "kernels/cuda/late_library.h"
#include "kernels/cuda/sequence/spectrum.h"

namespace mini_infer::cuda {
namespace {

struct Cufft {
  LateLibrary library{"cufft", CUFFT_VER_MAJOR};
  MINI_INFER_LATE_FUNCTION(library, cufftCreate);
  MINI_INFER_LATE_FUNCTION(library, cufftDestroy);
  MINI_INFER_LATE_FUNCTION(library, cufftSetAutoAllocation);
  MINI_INFER_LATE_FUNCTION(library, cufftMakePlan1d);
  MINI_INFER_LATE_FUNCTION(library, cufftSetWorkArea);
  MINI_INFER_LATE_FUNCTION(library, cufftSetStream);
  MINI_INFER_LATE_FUNCTION(library, cufftExecZ2Z);
};

const Cufft& cufft() {
  static const Cufft functions;
  return functions;
}

void check_cufft(cufftResult status, const char* action) {
  if (status != CUFFT_SUCCESS) {
    throw Error(std::string(action) + " failed with cuFFT's error " + std::to_string(status));
  }
}

void destroy_plan(const cufftHandle* handle) {
  cufft().cufftDestroy(*handle);
  delete handle;
}

__device__ int64_t offset_in(const Lines& lines, Divisor inner, int line, int place) {
  const int within = inner.split(line);
  return (line * lines.outer_stride + within * lines.inner_stride + place * lines.stride) *
         lines.parts;
}

__global__ void lay_out_kernel(Spectrum spectrum, int count, Divisor length, Divisor inner,
                               const float* x, const float* window, double2* lines) {
  wait_for_previous_kernel();
  int line = global_thread_index();
  if (line >= count) {
    return;
  }
  const int place = length.split(line);
  const bool mirrors = spectrum.unfolds && place > length.value() / 2;
  const int source = mirrors ? length.value() - place : place;

  double2 value = {};
  if (source < spectrum.input.length) {
    x += offset_in(spectrum.input, inner, line, source);
    const double factor = window != nullptr ? window[place] : 1;
    value = {x[0] * factor, spectrum.input.parts == 2 ? x[1] * (mirrors ? -factor : factor) : 0};
  }
  lines[global_thread_index()] = value;
}

__global__ void put_away_kernel(Spectrum spectrum, int count, Divisor bins, Divisor inner,
                                const double2* lines, float* y) {
  wait_for_previous_kernel();
  int line = global_thread_index();
  if (line >= count) {
    return;
  }
  const int bin = bins.split(line);
  double2 value = lines[line * spectrum.length + bin];

  // A real signal's first and middle bins are real. As on the CPU, a negative one gets the phase pi
  // even from PyTorch's spelling of atan2, which needs an imaginary part above zero.
  if (spectrum.input.parts == 1 && (bin == 0 || 2 * bin == spectrum.length) && isfinite(value.x)) {
    value.y = value.x < 0 ? -value.x * DBL_EPSILON : 0;
  }
  const double divisor = spectrum.inverse ? spectrum.length : 1;
  y += offset_in(spectrum.output, inner, line, bin);
  y[0] = value.x / divisor;
  if (spectrum.output.parts == 2) {
    y[1] = value.y / divisor;
  }
}

}  // namespace

SpectrumPlan::SpectrumPlan(const Spectrum& spectrum) : spectrum_(spectrum) {
  constexpr size_t kAlignment = 256;
  const int lines = to_index(spectrum.outer * spectrum.inner);
  const int count = to_index(int64_t{lines} * to_index(spectrum.length));
  lines_bytes_ = ceil_div(count * sizeof(double2), kAlignment) * kAlignment;

  cufftHandle handle = 0;
  check_cufft(cufft().cufftCreate(&handle), "cufftCreate");
  handle_.reset(new cufftHandle(handle), DestroyInContext<destroy_plan>());
  check_cufft(cufft().cufftSetAutoAllocation(handle, 0), "cufftSetAutoAllocation");
  check_cufft(cufft().cufftMakePlan1d(handle, spectrum.length, CUFFT_Z2Z, lines, &library_bytes_),
              "planning a Fourier transform");
}

void SpectrumPlan::run(const float* x, const float* window, float* y, void* workspace,
                       cudaStream_t stream) const {
  auto* lines = static_cast<double2*>(workspace);
  const int64_t line_count = spectrum_.outer * spectrum_.inner;
  const Divisor inner(spectrum_.inner);

  const int numbers = to_index(line_count * spectrum_.length);
  launch(lay_out_kernel, thread_per_item(numbers), stream, spectrum_, numbers,
         Divisor(spectrum_.length), inner, x, window, lines);

  check_cufft(cufft().cufftSetStream(*handle_, stream), "cufftSetStream");
  check_cufft(cufft().cufftSetWorkArea(*handle_, static_cast<char*>(workspace) + lines_bytes_),
              "cufftSetWorkArea");
  check_cufft(cufft().cufftExecZ2Z(*handle_, lines, lines,
                                   spectrum_.inverse ? CUFFT_INVERSE : CUFFT_FORWARD),
              "a Fourier transform");

  const int bins = to_index(line_count * spectrum_.output.length);
  launch(put_away_kernel, thread_per_item(bins), stream, spectrum_, bins,
         Divisor(spectrum_.output.length), inner, lines, y);
}

}  // namespace mini_infer::cuda
