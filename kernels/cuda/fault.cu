#include "kernels/cuda/device/launch.cuh"
#include "kernels/cuda/fault.h"

namespace mini_infer::cuda {
namespace {

// Few, since each block reads the fault across the bus, and nearly always finds none.
constexpr int kBlocks = 8;

__global__ void spoil_kernel(const IndexFault* fault, uint8_t* data, size_t bytes) {
  wait_for_previous_kernel();
  if (__syncthreads_or(threadIdx.x == 0 && fault->raised != 0) == 0) {
    return;
  }
  for (size_t index = global_thread_index(); index < bytes; index += kBlocks * kBlockThreads) {
    data[index] = UINT8_MAX;
  }
}

}  // namespace

void spoil_if_raised(const IndexFault* fault, void* data, size_t bytes, cudaStream_t stream) {
  launch(spoil_kernel, {dim3(kBlocks), dim3(kBlockThreads)}, stream, fault,
         static_cast<uint8_t*>(data), bytes);
}

}  // namespace mini_infer::cuda
