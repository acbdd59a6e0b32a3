#pragma once

#include <cuda.h>

#include "kernels/cuda/device/tensor_core.cuh"

// The PTX instructions of Hopper's copy engine (TMA), which moves boxes of a tensor to and from
// shared memory. What lies outside the tensor reads as zeros, and is not written.
namespace mini_infer::cuda {

// Lives in shared memory. A phase ends when all have arrived and the promised bytes have landed.
class Barrier {
 public:
  __device__ uint32_t address() const { return shared_address(&state_); }

  __device__ void initialize(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address()), "r"(arrivals)
                 : "memory");
  }

  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address()) : "memory");
  }

  __device__ void arrive_and_promise(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address()),
                 "r"(bytes)
                 : "memory");
  }

  // Until the phase of this parity has ended. For a new barrier, that of parity 1 has.
  __device__ void wait(int parity) const {
    asm volatile(
        "{ .reg .pred ended;\n"
        "again: mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1;\n"
        "@!ended bra again; }" ::"r"(address()),
        "r"(parity)
        : "memory");
  }

 private:
  uint64_t state_;
};

__device__ inline void prefetch_map(const CUtensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// Coordinates start with the innermost axis.
__device__ inline void load_box(void* shared, const CUtensorMap& map, int2 at, Barrier& landed) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%2, %3}], [%4];" ::"r"(shared_address(shared)),
      "l"(&map), "r"(at.x), "r"(at.y), "r"(landed.address())
      : "memory");
}

__device__ inline void load_box(void* shared, const CUtensorMap& map, int3 at, Barrier& landed) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%2, %3, %4}], [%5];" ::"r"(shared_address(shared)),
      "l"(&map), "r"(at.x), "r"(at.y), "r"(at.z), "r"(landed.address())
      : "memory");
}

// Loads one tap of consecutive windows, from the window at `corner` on.
__device__ inline void load_taps(void* shared, const CUtensorMap& map, int4 corner, ushort2 tap,
                                 Barrier& landed) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%2, %3, %4, %5}], [%6], {%7, %8};" ::"r"(shared_address(shared)),
      "l"(&map), "r"(corner.x), "r"(corner.y), "r"(corner.z), "r"(corner.w), "r"(landed.address()),
      "h"(tap.x), "h"(tap.y)
      : "memory");
}

__device__ inline void store_box(const CUtensorMap& map, int2 at, const void* shared) {
  asm volatile(
      "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];" ::"l"(&map),
      "r"(at.x), "r"(at.y), "r"(shared_address(shared))
      : "memory");
}

__device__ inline void commit_stores() {
  asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

// Until this thread's stores have read their shared memory.
__device__ inline void wait_for_stores() {
  asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
}

// The inverse of load_matrices.
__device__ inline void store_matrices(void* row, const uint32_t (&fragment)[4]) {
  asm volatile(
      "stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1,%2,%3,%4};" ::"r"(shared_address(row)),
      "r"(fragment[0]), "r"(fragment[1]), "r"(fragment[2]), "r"(fragment[3])
      : "memory");
}

}  // namespace mini_infer::cuda
