#pragma once

#include "kernels/cuda/fault.h"
#include "kernels/cuda/types.h"

namespace mini_infer::cuda {

// Dense tensors. Indices are int32 or int64, and a negative one counts from the end.
struct GatherArguments {
  size_t element_size;
  Shape data_shape;
  const void* data;
  Type index_type;
  Shape index_shape;
  const void* indices;
  void* output;
  IndexFault* fault;

  // Scratch with an entry for each element of `data`. Given this, the kernel scatters: it moves the
  // elements from `output` to `data`, and of several for one place it keeps the last.
  int32_t* last_updates = nullptr;
};

void gather(const GatherArguments& arguments, size_t axis, cudaStream_t stream);
void gather_elements(const GatherArguments& arguments, size_t axis, cudaStream_t stream);
void gather_nd(const GatherArguments& arguments, size_t batch_axes, cudaStream_t stream);

}  // namespace mini_infer::cuda
