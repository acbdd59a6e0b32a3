#pragma once

#include <random>
#include <span>

#include "mini_infer/generator.h"

namespace mini_infer::generation {

// One request, as the model sees it.
struct Sequence {
  std::vector<int64_t> tokens;  // The decoder's prompt, and then what has been chosen.
  int64_t prompt_size = 0;
  int64_t most_tokens = 0;
  Tensor encoder_input;
  GenerationOptions options;

  std::mt19937_64 random;
  double draw = 0;  // From [0, 1). It decides the next token, however often that step is tried.

  int slot = 0;                 // Its place in the caches.
  int64_t cached = 0;           // The slot holds so many of the tokens. What follows there is void.
  int64_t in_whole_chunks = 0;  // So many of those were read as they are in a new slot.

  int64_t unread() const { return std::ssize(tokens) - cached; }
  int64_t new_tokens() const { return std::ssize(tokens) - prompt_size; }

  void forget_cache() { cached = in_whole_chunks = 0; }

  // std::uniform_real_distribution would differ between standard libraries.
  void draw_again() { draw = static_cast<double>(random() >> 11) * 0x1p-53; }
};

using Sequences = std::span<Sequence* const>;

}  // namespace mini_infer::generation
