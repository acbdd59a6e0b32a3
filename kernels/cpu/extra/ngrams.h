#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

namespace mini_infer::cpu {

class NgramCounter {
 public:
  struct Entry {
    int64_t column;
    float weight;
  };

  // Tokens may be skipped between the neighbours in an n-gram, as many between any two.
  NgramCounter(int64_t shortest, int64_t longest, int64_t most_skipped)
      : shortest_(shortest), longest_(longest), most_skipped_(most_skipped) {}

  void add(std::span<const int64_t> gram, Entry entry);

  // Adds its weight to its column for each n-gram among the tokens, or with `once` sets it.
  void count(std::span<const int64_t> tokens, bool once, float* counts) const;

 private:
  // The n-grams are a tree of their prefixes, whose root is the empty one.
  struct Edge {
    int64_t prefix;
    int64_t token;

    bool operator==(const Edge&) const = default;
  };

  struct HashEdge {
    size_t operator()(const Edge& edge) const noexcept;
  };

  static constexpr int64_t kRoot = 0;

  int64_t shortest_;
  int64_t longest_;
  int64_t most_skipped_;
  std::unordered_map<Edge, int64_t, HashEdge> children_;
  std::vector<std::optional<Entry>> entries_;  // of each prefix
};

}  // namespace mini_infer::cpu
