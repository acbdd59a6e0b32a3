#include "kernels/cpu/extra/ngrams.h"

#include <algorithm>

namespace mini_infer::cpu {

size_t NgramCounter::HashEdge::operator()(const Edge& edge) const noexcept {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  return static_cast<uint64_t>(edge.prefix) * kGoldenRatio + static_cast<uint64_t>(edge.token);
}

void NgramCounter::add(std::span<const int64_t> gram, Entry entry) {
  if (std::ssize(gram) < shortest_ || std::ssize(gram) > longest_) {
    return;
  }

  int64_t prefix = kRoot;
  for (const int64_t token : gram) {
    prefix = children_.try_emplace({prefix, token}, std::ssize(children_) + 1).first->second;
  }
  entries_.resize(children_.size() + 1);
  entries_[prefix] = entry;
}

void NgramCounter::count(std::span<const int64_t> tokens, bool once, float* counts) const {
  const int64_t length = std::ssize(tokens);
  for (int64_t skip = 0; skip <= std::min(most_skipped_, length); ++skip) {
    for (int64_t start = 0; start < length; ++start) {
      int64_t prefix = kRoot;
      for (int64_t i = start; i < length; i += skip + 1) {
        const auto child = children_.find({prefix, tokens[i]});
        if (child == children_.end()) {
          break;
        }
        prefix = child->second;

        // A single token is the same at every skip, and counts once.
        if (const auto& entry = entries_[prefix]; entry && (skip == 0 || i > start)) {
          counts[entry->column] = entry->weight + (once ? 0 : counts[entry->column]);
        }
      }
    }
  }
}

}  // namespace mini_infer::cpu
