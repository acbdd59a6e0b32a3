// Decision trees that run without a jump that depends on the data.
//
// A CPU guesses half of a tree's branches wrong, and each wrong guess costs more than several
// steps. So every test is rewritten as `key > bound` on integers, whose result picks the next node,
// and several rows, or several trees, descend side by side to hide the wait for each load.
#pragma once

#include <bit>
#include <cmath>
#include <limits>
#include <type_traits>

#include "kernels/cpu/ml/trees.h"
#include "kernels/cpu/parallel.h"

namespace mini_infer::cpu {

// The score of a target that no tree has voted for. No sum of votes is a negative zero.
template <class Real>
inline constexpr Real kUnscored = -Real{0};

template <class Real>
bool is_scored(Real score) {
  return score != 0 || !std::signbit(score);
}

template <class Real>
struct Forest {
  // Keys are ordered as the numbers are, and neighbours differ by 1.
  using Key = std::conditional_t<std::is_same_v<Real, float>, int32_t, int64_t>;

  static constexpr int kLanes = 8;

  // A feature, and the end of the keys at which its NaNs lie.
  struct Column {
    int32_t feature;
    Key missing;
  };

  // A leaf has the place 0, leads to itself, and has the index of its first vote as its bound.
  struct Node {
    Key bound;
    uint32_t place;    // of the key: its column, counted from 1, times kLanes
    uint32_t next[2];  // for a key up to the bound, and above it
  };

  struct Vote {
    Real weight;
    uint32_t target : 31;
    uint32_t is_last : 1;
  };

  struct Tree {
    uint32_t root;
    int32_t depth;
  };

  std::vector<Column> columns;
  std::vector<Node> nodes;
  std::vector<Vote> votes;
  std::vector<Tree> trees;
  int64_t targets = 1;
  Aggregate aggregate = Aggregate::kSum;
};

// Of a number that is no NaN.
template <class Real, class Key = typename Forest<Real>::Key>
Key key_of(Real number) {
  const auto bits = std::bit_cast<Key>(number);
  return bits < 0 ? std::numeric_limits<Key>::min() - bits : bits;
}

template <class Real>
Forest<Real> build_forest(const Trees& trees);

// Writes [rows][targets]. Votes are taken in the order of the trees, however many threads there
// are.
template <class Real>
void score_rows(const Forest<Real>& forest, const Real* x, int64_t rows, int64_t features,
                Real* scores, const Parallel& parallel);

}  // namespace mini_infer::cpu
