#pragma once

#include "kernels/cuda/types.h"

namespace mini_infer::cuda {

// Chooses a token for each row of logits, or -1 if one of them is NaN or +inf, or all are -inf.
struct TokenChoice {
  // A block keeps its share of the scores in shared memory.
  static constexpr int64_t kLargestVocabulary = 1 << 21;

  struct Settings {
    double temperature;
    double top_k;
    double top_p;
    double penalty;
    double draw;  // from [0, 1)
  };

  // [rows, length]. An entry that names no token is padding.
  struct Lists {
    const int32_t* tokens = nullptr;
    int64_t length = 0;
  };

  Type type = Type::kFloat32;
  int64_t rows = 0;
  int64_t vocabulary = 0;
  const void* logits = nullptr;
  const Settings* settings = nullptr;
  Lists penalised;
  Lists banned;
  int64_t* tokens = nullptr;
};

size_t token_choice_workspace_bytes(int64_t rows, int64_t vocabulary);

void choose_tokens(const TokenChoice& choice, void* workspace, cudaStream_t stream);

}  // namespace mini_infer::cuda
