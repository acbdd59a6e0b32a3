#pragma once

#include <cstdint>
#include <map>
#include <vector>

namespace mini_infer::cpu {

struct NgramTable {
  std::map<std::vector<int64_t>, int64_t> columns;  // of each n-gram that is counted
  int64_t shortest = 1;
  int64_t longest = 1;
  int64_t most_skipped = 0;  // between neighbouring tokens of an n-gram
};

// Adds 1 to its column for each n-gram among the tokens.
void count_ngrams(const NgramTable& table, const int64_t* tokens, int64_t length, float* counts);

// Multiplies each count by its weight, if there are weights. With `presence`, a count is at most 1.
void weigh_counts(float* counts, int64_t width, const float* weights, bool presence);

}  // namespace mini_infer::cpu
