#pragma once

#include "kernels/cpu/parallel.h"

namespace mini_infer::cpu {

// Each head keeps a [key][value] matrix, its state, which every step decays, writes and reads.
struct LinearAttention {
  // [batch][step][part][part_size]. Where there are more heads than parts, neighbours share one.
  struct Operand {
    const float* data = nullptr;
    int64_t parts = 1;
    int64_t part_size = 1;
  };

  int64_t batch = 0;
  int64_t steps = 0;
  int64_t state_heads = 1;
  int64_t output_heads = 1;
  float scale = 1;

  Operand query;
  Operand key;
  Operand value;
  Operand decay;  // optional: a logarithm for each head, or for each of its keys
  Operand beta;   // optional: with it, a step writes only what the state does not yet hold
  float* output = nullptr;

  // These are optional.
  const float* past_state = nullptr;
  float* present_state = nullptr;
  float* all_states = nullptr;

  // In floats.
  int64_t state_size() const { return key.part_size * value.part_size; }
  int64_t workspace_per_thread() const { return state_size() + value.part_size; }
};

void linear_attention(const LinearAttention& attention, float* workspace, const Parallel& parallel);

}  // namespace mini_infer::cpu
