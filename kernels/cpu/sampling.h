#pragma once

#include <cstdint>
#include <span>

namespace mini_infer::cpu {

struct Sampling {
  double temperature = 0;  // 0 takes the first of the likeliest tokens.
  int64_t top_k = 0;       // 0 keeps all.
  double top_p = 1;
  double penalty = 1;
  double draw = 0;  // From [0, 1).

  // Entries that name no token are ignored.
  std::span<const int32_t> penalised;
  std::span<const int32_t> banned;
};

// In floats.
int64_t sampling_workspace_size(int64_t vocabulary);

// -1 if a logit is NaN or +inf, or if all are -inf.
int64_t choose_token(std::span<const float> logits, const Sampling& sampling, float* workspace);

}  // namespace mini_infer::cpu
