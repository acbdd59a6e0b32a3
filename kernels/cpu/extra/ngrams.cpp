#include "kernels/cpu/extra/ngrams.h"

#include <algorithm>

namespace mini_infer::cpu {

void count_ngrams(const NgramTable& table, const int64_t* tokens, int64_t length, float* counts) {
  std::vector<int64_t> gram;
  for (int64_t skip = 0; skip <= std::min(table.most_skipped, length); ++skip) {
    // A single token is the same at every skip, and counts once.
    const int64_t shortest = std::max<int64_t>(table.shortest, skip > 0 ? 2 : 1);
    for (int64_t start = 0; start < length; ++start) {
      gram.clear();
      for (int64_t i = start; i < length && std::ssize(gram) < table.longest; i += skip + 1) {
        gram.push_back(tokens[i]);
        if (const auto found = table.columns.find(gram);
            found != table.columns.end() && std::ssize(gram) >= shortest) {
          ++counts[found->second];
        }
      }
    }
  }
}

void weigh_counts(float* counts, int64_t width, const float* weights, bool presence) {
  for (int64_t i = 0; i < width; ++i) {
    const float weight = weights != nullptr ? weights[i] : 1;
    counts[i] = weight * (presence ? std::min(counts[i], 1.0F) : counts[i]);
  }
}

}  // namespace mini_infer::cpu
