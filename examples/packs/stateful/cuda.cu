#include "cached_attention.h"
#include "mini_infer/sdk/cuda.h"

using namespace mini_infer::sdk;

// The CPU pack has the schemas.
MINI_INFER_PACK("1.0.0", "cuda", "cuda_backend,custom_stateful");

__global__ void add_to_sums(int64_t size, const float* x, float* sums, float* y) {
  if (const int64_t i = thread_index(); i < size) {
    sums[i] += x[i];
    y[i] = sums[i];
  }
}

struct RunningSum : SimpleCUDAPlugin<RunningSum> {
  static void configure(const Setup& setup) { reserve_state_data(setup, setup.input(0).bytes()); }

  static void enqueue(const Call& call) {
    const OutputTensor y = call.output();
    launch(call, add_to_sums, y.size(), call.input(0).data<float>(), state_data<float>(call),
           y.data<float>());
  }
};

REGISTER_PLUGIN(RunningSum, "custom", "RunningSum");

__global__ void append(int64_t columns, CachedAttentionWork work) {
  if (const int64_t column = thread_index(); column < columns) {
    work.append(column);
  }
}

__global__ void attend(int64_t rows, CachedAttentionWork work) {
  if (const int64_t row = thread_index(); row < rows) {
    work.attend(row);
  }
}

struct CachedAttention : SimpleCUDAPlugin<CachedAttention> {
  static void initialize(const Setup& setup) { CachedAttentionWork::offer_to_grow_caches(setup); }

  static void enqueue(const Call& call) {
    const CachedAttentionWork work(call);
    launch(call, append, work.heads * work.size, work);
    launch(call, attend, work.heads * work.tokens, work);
  }
};

REGISTER_PLUGIN(CachedAttention, "custom", "CachedAttention");
