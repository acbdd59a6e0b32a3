#include "kernels/cpu/extra/linear_attention.h"

#include <cmath>

namespace mini_infer::cpu {
namespace {

void add_multiple(float* target, const float* source, float factor, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    target[i] += factor * source[i];
  }
}

const float* part_for_head(const LinearAttention::Operand& operand, int64_t token, int64_t head,
                           int64_t heads) {
  return operand.data +
         (token * operand.parts + head / (heads / operand.parts)) * operand.part_size;
}

// There is room for one value after the state.
void write_state(const LinearAttention& attention, int64_t token, int64_t head, float* state) {
  const int64_t heads = attention.state_heads;
  const int64_t keys = attention.key.part_size;
  const int64_t values = attention.value.part_size;
  if (attention.decay.data != nullptr) {
    const float* decay = part_for_head(attention.decay, token, head, heads);
    for (int64_t k = 0; k < keys; ++k) {
      float* row = state + k * values;
      const float kept = std::exp(decay[attention.decay.part_size == 1 ? 0 : k]);
#pragma omp simd
      for (int64_t i = 0; i < values; ++i) {
        row[i] *= kept;
      }
    }
  }

  const float* key = part_for_head(attention.key, token, head, heads);
  float* value = state + attention.state_size();
  std::copy_n(part_for_head(attention.value, token, head, heads), values, value);

  float strength = 1;
  if (attention.beta.data != nullptr) {
    strength = *part_for_head(attention.beta, token, head, heads);
    for (int64_t k = 0; k < keys; ++k) {
      add_multiple(value, state + k * values, -key[k], values);
    }
  }
  for (int64_t k = 0; k < keys; ++k) {
    add_multiple(state + k * values, value, strength * key[k], values);
  }
}

void read_state(const LinearAttention& attention, int64_t token, int64_t head, const float* state) {
  const int64_t values = attention.value.part_size;
  const int64_t readers = attention.output_heads;
  const int64_t group = readers / attention.state_heads;

  for (int64_t reader = head * group; reader < (head + 1) * group; ++reader) {
    const float* query = part_for_head(attention.query, token, reader, readers);
    float* result = attention.output + (token * readers + reader) * values;
    std::fill_n(result, values, 0);
    for (int64_t k = 0; k < attention.key.part_size; ++k) {
      add_multiple(result, state + k * values, attention.scale * query[k], values);
    }
  }
}

}  // namespace

void linear_attention(const LinearAttention& attention, float* workspace,
                      const Parallel& parallel) {
  const int64_t heads = attention.state_heads;
  const int64_t size = attention.state_size();

  parallel.for_each(attention.batch * heads, [&](int64_t task, int32_t worker) {
    float* state = workspace + worker * attention.workspace_per_thread();
    const auto save = [&](float* states, int64_t slot) {
      if (states != nullptr) {
        std::copy_n(state, size, states + slot * size);
      }
    };
    std::fill_n(state, size, 0);
    if (attention.past_state != nullptr) {
      std::copy_n(attention.past_state + task * size, size, state);
    }

    const int64_t head = task % heads;
    for (int64_t step = 0; step < attention.steps; ++step) {
      const int64_t token = task / heads * attention.steps + step;
      write_state(attention, token, head, state);
      read_state(attention, token, head, state);
      save(attention.all_states, token * heads + head);
    }
    save(attention.present_state, task);
  });
}

}  // namespace mini_infer::cpu
