#include <map>
#include <span>

#include "kernels/cpu/ml/forest.h"

namespace mini_infer::cpu {
namespace {

// LightGBM's converter writes a set of categories as a chain of tests for equality, which all lead
// to one node if they pass. Says of each node whether it only continues such a chain.
std::vector<bool> find_links(const Trees& trees) {
  std::vector<int32_t> parents(trees.nodes.size());
  for (const int32_t root : trees.roots) {
    ++parents[root];
  }
  for (const Trees::Node& node : trees.nodes) {
    if (node.test != TreeTest::kLeaf) {
      ++parents[node.if_true];
      ++parents[node.if_false];
    }
  }

  std::vector<bool> is_link(trees.nodes.size());
  for (const Trees::Node& node : trees.nodes) {
    if (node.test == TreeTest::kEqual && parents[node.if_false] == 1) {
      const Trees::Node& next = trees.nodes[node.if_false];
      is_link[node.if_false] =
          next.test == node.test && next.feature == node.feature && next.if_true == node.if_true;
    }
  }
  return is_link;
}

template <class Real>
class ForestBuilder {
 public:
  explicit ForestBuilder(const Trees& trees)
      : trees_(trees),
        is_link_(find_links(trees)),
        forest_{.targets = trees.targets, .aggregate = trees.aggregate},
        built_(trees.nodes.size()) {}

  Forest<Real> build() && {
    forest_.nodes.reserve(trees_.nodes.size());
    for (size_t index = 0; index < trees_.nodes.size(); ++index) {
      if (const Trees::Node& node = trees_.nodes[index]; !is_link_[index]) {
        built_[index] = node.test == TreeTest::kLeaf ? add_leaf(node) : add_branch(node);
      }
    }

    for (const int32_t root : trees_.roots) {
      forest_.trees.push_back(built_[root]);
    }
    return std::move(forest_);
  }

 private:
  using Key = typename Forest<Real>::Key;
  using Tree = typename Forest<Real>::Tree;

  static constexpr Key kLowest = std::numeric_limits<Key>::min();
  static constexpr Key kHighest = std::numeric_limits<Key>::max();

  uint32_t next_index() const { return static_cast<uint32_t>(forest_.nodes.size()); }

  Tree add_leaf(const Trees::Node& leaf) {
    const uint32_t self = next_index();
    forest_.nodes.push_back({static_cast<Key>(forest_.votes.size()), 0, {self, self}});

    for (const Trees::Vote& vote : std::span(trees_.votes).subspan(leaf.first, leaf.count)) {
      const auto weight = static_cast<Real>(vote.weight);
      forest_.votes.push_back({is_scored(weight) ? weight : 0, static_cast<uint32_t>(vote.target)});
    }
    if (leaf.count == 0) {
      forest_.votes.push_back({kUnscored<Real>});
    }
    forest_.votes.back().is_last = true;
    return {self, 0};
  }

  // A test's result changes after each of some keys, its cuts.
  Tree add_branch(Trees::Node branch) {
    const std::vector<double> members = take_members(branch);
    const bool lowest_passes = find_cuts(branch, members);
    const bool highest_passes = lowest_passes != (cuts_.size() % 2 == 1);

    // A NaN is unequal to everything. It lies at an end where it gets the right result, or is cut
    // off from the highest numbers.
    const bool missing_passes = branch.missing_is_true || branch.test == TreeTest::kUnequal;
    const bool missing_is_low = missing_passes == lowest_passes && missing_passes != highest_passes;
    if (!missing_is_low && missing_passes != highest_passes) {
      cuts_.push_back(kHighest - 1);
    }

    const Tree passed = built_[branch.if_true];
    const Tree failed = built_[branch.if_false];
    return search(place_of(branch.feature, missing_is_low ? kLowest : kHighest), cuts_,
                  lowest_passes ? passed : failed, lowest_passes ? failed : passed);
  }

  // What a branch tests for equality with. The head of a chain takes the place of its links.
  std::vector<double> take_members(Trees::Node& branch) const {
    if (branch.test < TreeTest::kEqual) {
      return {};
    }
    if (branch.test == TreeTest::kMember) {
      const auto first = trees_.members.begin() + branch.first;
      return {first, first + branch.count};
    }

    std::vector<double> members = {branch.threshold};
    while (is_link_[branch.if_false]) {
      const Trees::Node& link = trees_.nodes[branch.if_false];
      members.push_back(link.threshold);
      branch.missing_is_true = branch.missing_is_true || link.missing_is_true;
      branch.if_false = link.if_false;
    }
    return members;
  }

  // Returns whether the keys up to the first cut pass.
  bool find_cuts(const Trees::Node& branch, std::span<const double> members) {
    using enum TreeTest;
    const TreeTest test = branch.test;
    const double threshold = branch.threshold;

    cuts_.clear();
    if (test == kMember || test == kEqual || test == kUnequal) {
      cut_around(members);
      return test == kUnequal;
    }
    if (std::isnan(threshold)) {
      return false;
    }
    cuts_.push_back(test == kAtMost || test == kAbove ? last_at_most(threshold)
                                                      : last_below(threshold));
    return test == kAtMost || test == kBelow;
  }

  void cut_around(std::span<const double> members) {
    for (const double member : members) {
      if (!std::isnan(member) && static_cast<Real>(member) == member) {
        cuts_.push_back(last_at_most(member));
      }
    }
    std::ranges::sort(cuts_);
    cuts_.erase(std::unique(cuts_.begin(), cuts_.end()), cuts_.end());

    const size_t count = cuts_.size();
    for (size_t index = 0; index < count; ++index) {
      cuts_.push_back(cuts_[index] - 1);
    }
    std::ranges::sort(cuts_);
  }

  // These two are exact even for a threshold that a Real cannot hold.
  static Key last_at_most(double threshold) {
    const auto nearest = static_cast<Real>(threshold);
    return key_of(nearest) - (nearest > threshold ? 1 : 0);
  }

  static Key last_below(double threshold) {
    const auto nearest = static_cast<Real>(threshold);
    return key_of(nearest) - (nearest >= threshold ? 1 : 0);
  }

  uint32_t place_of(int32_t feature, Key missing) {
    const auto [entry, is_new] = places_.try_emplace({feature, missing});
    if (is_new) {
      forest_.columns.push_back({feature, missing});
      entry->second = static_cast<uint32_t>(forest_.columns.size()) * Forest<Real>::kLanes;
    }
    return entry->second;
  }

  // A binary search, which ends in `even` after an even number of cuts, and otherwise in `odd`.
  Tree search(uint32_t place, std::span<const Key> cuts, Tree even, Tree odd) {
    if (cuts.empty()) {
      return even;
    }

    const size_t middle = cuts.size() / 2;
    const Tree low = search(place, cuts.first(middle), even, odd);
    if (middle % 2 == 0) {
      std::swap(even, odd);
    }
    const Tree high = search(place, cuts.subspan(middle + 1), even, odd);

    const uint32_t index = next_index();
    forest_.nodes.push_back({cuts[middle], place, {low.root, high.root}});
    return {index, std::max(low.depth, high.depth) + 1};
  }

  const Trees& trees_;
  std::vector<bool> is_link_;
  Forest<Real> forest_;
  std::vector<Tree> built_;  // for each of the model's nodes
  std::map<std::pair<int32_t, Key>, uint32_t> places_;
  std::vector<Key> cuts_;
};

}  // namespace

template <class Real>
Forest<Real> build_forest(const Trees& trees) {
  return ForestBuilder<Real>(trees).build();
}

template Forest<float> build_forest(const Trees&);
template Forest<double> build_forest(const Trees&);

}  // namespace mini_infer::cpu
