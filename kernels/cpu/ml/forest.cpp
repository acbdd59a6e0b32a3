#include "kernels/cpu/ml/forest.h"

#include <array>
#include <functional>
#include <span>
#include <utility>

#include "kernels/cpu/sizes.h"

namespace mini_infer::cpu {
namespace {

// Scores blocks of rows, on one thread.
template <class Real>
class ForestWalker {
 public:
  static constexpr int kLanes = Forest<Real>::kLanes;

  ForestWalker(const Forest<Real>& forest, int64_t most_rows)
      : forest_(forest),
        group_size_((std::ssize(forest.columns) + 1) * kLanes),
        keys_(round_up(most_rows, kLanes) / kLanes * group_size_) {}

  void score(const Real* x, int64_t rows, int64_t features, Real* scores) {
    const int64_t targets = forest_.targets;
    std::fill_n(scores, rows * targets, kUnscored<Real>);
    for (int64_t row = 0; row < rows; ++row) {
      write_keys(x + row * features, keys_of(row));
    }

    // One tree at a time, so that it stays in the cache.
    const int64_t grouped_rows = rows / kLanes * kLanes;
    for (size_t tree = 0; grouped_rows > 0 && tree < forest_.trees.size(); ++tree) {
      walk_rows(forest_.trees[tree], grouped_rows, scores);
    }
    for (int64_t row = grouped_rows; row < rows; ++row) {
      walk_trees(keys_of(row), scores + row * targets);
    }

    if (forest_.aggregate == Aggregate::kAverage) {
      const auto count = static_cast<Real>(forest_.trees.size());
      std::for_each(scores, scores + rows * targets, [&](Real& score) { score /= count; });
    }
  }

 private:
  using Key = typename Forest<Real>::Key;
  using Tree = typename Forest<Real>::Tree;
  using Node = typename Forest<Real>::Node;

  static constexpr size_t kTreesAtOnce = 128;

  // The keys lie as [group of rows][column][lane].
  Key* keys_of(int64_t row) { return keys_.data() + row / kLanes * group_size_ + row % kLanes; }

  void write_keys(const Real* row, Key* keys) const {
    for (const auto& [feature, missing] : forest_.columns) {
      keys += kLanes;
      *keys = std::isnan(row[feature]) ? missing : key_of(row[feature]);
    }
  }

  void walk_rows(Tree tree, int64_t rows, Real* scores) {
    const int64_t targets = forest_.targets;
    for (int64_t row = 0; row < rows; row += kLanes) {
      vote(descend_in_step(tree, keys_of(row)), scores + row * targets, targets);
    }
  }

  // Returns the first vote of each lane's leaf. Inlined, it would lose registers that the lanes
  // need.
  [[gnu::noinline]] std::array<Key, kLanes> descend_in_step(Tree tree, const Key* keys) const {
    const Node* nodes = forest_.nodes.data();
    std::array<uint32_t, kLanes> at;
    at.fill(tree.root);

    for (uint32_t places = 1; places != 0 && tree.depth > 0; --tree.depth) {
      places = 0;
#pragma GCC unroll 16
      for (int lane = 0; lane < kLanes; ++lane) {
        places |= nodes[at[lane]].place;
        at[lane] = child_of(nodes[at[lane]], keys + lane);
      }
    }

    std::array<Key, kLanes> votes;
#pragma GCC unroll 16
    for (int lane = 0; lane < kLanes; ++lane) {
      votes[lane] = nodes[at[lane]].bound;
    }
    return votes;
  }

  void walk_trees(const Key* keys, Real* scores) const {
    std::array<Key, kTreesAtOnce> votes;
    for (std::span<const Tree> rest = forest_.trees; !rest.empty();) {
      const size_t count = std::min(rest.size(), kTreesAtOnce);
      descend_together(rest.first(count), keys, votes.data());
      vote({votes.data(), count}, scores, 0);
      rest = rest.subspan(count);
    }
  }

  // A single row finds few nodes in the cache, so it goes down many trees a level at a time, and
  // their loads overlap. Writes the first vote of each tree's leaf.
  void descend_together(std::span<const Tree> trees, const Key* keys, Key* votes) const {
    struct Walk {
      uint32_t tree;
      uint32_t node;
    };

    const Node* nodes = forest_.nodes.data();
    std::array<Walk, kTreesAtOnce> walks;
    for (uint32_t tree = 0; tree < trees.size(); ++tree) {
      walks[tree] = {tree, trees[tree].root};
    }

    for (size_t going = trees.size(); going > 0;) {
      for (const Walk walk : std::span(walks).first(std::exchange(going, 0))) {
        const Node& node = nodes[walk.node];
        const bool goes_on = node.place != 0;
        const uint32_t child = child_of(node, keys);

        votes[walk.tree] = node.bound;
        walks[going] = {walk.tree, child};
        going += goes_on ? 1 : 0;
      }
    }
  }

  static uint32_t child_of(const Node& node, const Key* keys) {
    return node.next[keys[node.place] > node.bound ? 1 : 0];
  }

  // The scores of each leaf's row lie `stride` after the last one's.
  void vote(std::span<const Key> first_votes, Real* scores, int64_t stride) const {
    if (forest_.aggregate == Aggregate::kSum || forest_.aggregate == Aggregate::kAverage) {
      combine_votes(first_votes, scores, stride, std::plus<>());
      return;
    }

    const bool wants_least = forest_.aggregate == Aggregate::kMin;
    combine_votes(first_votes, scores, stride, [=](Real score, Real weight) {
      const bool is_better = wants_least ? weight < score : weight > score;
      return !is_scored(score) || (is_better && is_scored(weight)) ? weight : score;
    });
  }

  template <class Combine>
  void combine_votes(std::span<const Key> first_votes, Real* scores, int64_t stride,
                     Combine combine) const {
    for (const Key first : first_votes) {
      for (const auto* vote = &forest_.votes[first];; ++vote) {
        scores[vote->target] = combine(scores[vote->target], vote->weight);
        if (vote->is_last) {
          break;
        }
      }
      scores += stride;
    }
  }

  const Forest<Real>& forest_;
  int64_t group_size_;
  std::vector<Key> keys_;
};

// Enough rows to repay the loading of a tree, as far as their keys stay in the cache too.
template <class Real>
int64_t rows_per_block(const Forest<Real>& forest) {
  constexpr int64_t kFewestRows = 64;
  constexpr int64_t kMostKeys = 128 * 1024;

  const int64_t nodes_per_tree = std::ssize(forest.nodes) / std::ssize(forest.trees);
  return std::min(std::max(nodes_per_tree, kFewestRows),
                  kMostKeys / (std::ssize(forest.columns) + 1) + 1);
}

}  // namespace

template <class Real>
void score_rows(const Forest<Real>& forest, const Real* x, int64_t rows, int64_t features,
                Real* scores, const Parallel& parallel) {
  constexpr int64_t kLanes = Forest<Real>::kLanes;
  constexpr int64_t kWalksPerTask = 2048;

  const int64_t block = round_up(rows_per_block(forest), kLanes);
  const int64_t grain = kWalksPerTask / kLanes / std::ssize(forest.trees);

  parallel.for_ranges(round_up(rows, kLanes) / kLanes, grain, [&](int64_t begin, int64_t end) {
    const int64_t last = std::min(end * kLanes, rows);
    ForestWalker<Real> walker(forest, std::min(block, last - begin * kLanes));
    for (int64_t row = begin * kLanes; row < last; row += block) {
      walker.score(x + row * features, std::min(block, last - row), features,
                   scores + row * forest.targets);
    }
  });
}

template void score_rows(const Forest<float>&, const float*, int64_t, int64_t, float*,
                         const Parallel&);
template void score_rows(const Forest<double>&, const double*, int64_t, int64_t, double*,
                         const Parallel&);

}  // namespace mini_infer::cpu
