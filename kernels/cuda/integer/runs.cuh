// The end of an integer layer, for a run of neighbouring channels of one pixel. `count` channels
// are left from the run's start. A Problem has the layer's codecs, activation and buffers.
#pragma once

#include "kernels/cuda/integer/byte_codec.cuh"

namespace mini_infer::cuda::integer {

template <typename Problem>
__device__ bool has_whole_runs(const Problem& problem) {
  return problem.output_channels % kLaneFilters == 0;
}

template <typename T, typename Problem>
__device__ Vector<T, kLaneFilters> read_run(const Problem& problem, const void* data, int offset,
                                            int count) {
  const T* source = static_cast<const T*>(data) + offset;
  if (has_whole_runs(problem)) {
    return load_raw<kLaneFilters>(source);
  }
  Vector<T, kLaneFilters> run;
#pragma unroll
  for (int lane = 0; lane < kLaneFilters; ++lane) {
    run[lane] = lane < count ? source[lane] : T{};
  }
  return run;
}

template <typename T, typename Problem>
__device__ void write_run(const Problem& problem, const Vector<T, kLaneFilters>& run, int offset,
                          int count) {
  T* destination = static_cast<T*>(problem.buffers.y) + offset;
  if (has_whole_runs(problem)) {
    return store(destination, run);
  }
#pragma unroll
  for (int lane = 0; lane < kLaneFilters; ++lane) {
    if (lane < count) {
      destination[lane] = run[lane];
    }
  }
}

// A residual of bytes has been read already.
template <typename Problem>
__device__ void finish_run(const Problem& problem, Values& values, const uint4& residual,
                           int offset, int count) {
  if (problem.rounding) {
    problem.rounding.round(values);
  }
  if (problem.residual) {
    problem.residual.add_decoded(values, residual);
  } else if (problem.buffers.residual != nullptr) {
    values += read_run<float>(problem, problem.buffers.residual, offset, count);
  }
  activate<float>(problem.activation, values);
  if (problem.output) {
    write_run(problem, problem.output.encode(values), offset, count);
  } else {
    write_run(problem, values, offset, count);
  }
}

}  // namespace mini_infer::cuda::integer
