#include "plugin_packs/onnx_ml/tree_fields.h"

#include <functional>
#include <unordered_set>
#include <utility>

namespace mini_infer::onnx_ml {
namespace {

using cpu::Trees;
using cpu::TreeTest;

// So that the kernel's positions fit 32 bits, when a test has become several nodes.
constexpr size_t kMostItems = size_t{1} << 27;

int32_t checked_position(const char* field, int64_t position, size_t count) {
  require(0 <= position && position < static_cast<int64_t>(count), field, " holds ", position,
          ", which is not from 0 to ", static_cast<int64_t>(count) - 1);
  return static_cast<int32_t>(position);
}

void require_few_enough(const char* field, size_t count) {
  require(count <= kMostItems, field, " has ", count, " items, and the limit is ", kMostItems);
}

std::vector<double> doubles_of(const TensorField& field) {
  return field ? field.tensor().to_vector<double>() : std::vector<double>();
}

// Keeps only the nodes that a root leads to, each after its children. name_of(position) is for the
// message about a cycle.
void put_children_first(Trees& trees, const std::function<std::string(int32_t)>& name_of) {
  constexpr int32_t kUnseen = -1;
  constexpr int32_t kOnPath = -2;
  require(!trees.roots.empty(), "it has no trees");

  std::vector<int32_t> new_positions(trees.nodes.size(), kUnseen);
  std::vector<Trees::Node> sorted;
  sorted.reserve(trees.nodes.size());
  std::vector<int32_t> path;

  const auto enter = [&](int32_t position) {
    if (new_positions[position] == kOnPath) {
      fail(MI_INVALID_ARGUMENT, "the trees have a cycle: ", name_of(position), " leads to itself");
    }
    const bool is_new = new_positions[position] == kUnseen;
    if (is_new) {
      new_positions[position] = kOnPath;
      path.push_back(position);
    }
    return is_new;
  };

  for (int32_t& root : trees.roots) {
    for (enter(root); !path.empty();) {
      Trees::Node node = trees.nodes[path.back()];
      if (node.test != TreeTest::kLeaf) {
        if (enter(node.if_true) || enter(node.if_false)) {
          continue;
        }
        node.if_true = new_positions[node.if_true];
        node.if_false = new_positions[node.if_false];
      }
      new_positions[path.back()] = static_cast<int32_t>(sorted.size());
      sorted.push_back(node);
      path.pop_back();
    }
    root = new_positions[root];
  }
  trees.nodes = std::move(sorted);
}

// Where each node stands in the lists.
class NodeIndex {
 public:
  NodeIndex(const Integers& tree_ids, const Integers& node_ids) : entries_(node_ids.size()) {
    for (size_t position = 0; position < entries_.size(); ++position) {
      entries_[position] = {{tree_ids[position], node_ids[position]},
                            static_cast<int32_t>(position)};
    }
    std::ranges::sort(entries_, {}, &Entry::id);

    if (const auto twice = std::ranges::adjacent_find(entries_, {}, &Entry::id);
        twice != entries_.end()) {
      fail(MI_INVALID_ARGUMENT, "tree ", twice->id.first, " has two nodes with the id ",
           twice->id.second);
    }
  }

  int32_t find(const char* field, int64_t tree, int64_t node) const {
    const Id id = {tree, node};
    const auto found = std::ranges::lower_bound(entries_, id, {}, &Entry::id);
    require(found != entries_.end() && found->id == id, field, " names node ", node, " of tree ",
            tree, ", which does not exist");
    return found->position;
  }

 private:
  using Id = std::pair<int64_t, int64_t>;

  struct Entry {
    Id id;
    int32_t position;
  };

  std::vector<Entry> entries_;
};

TreeTest test_named(const std::string& mode) {
  const auto test = choice<TreeTest>(
      "an item of nodes_modes", mode,
      {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ", "LEAF"});
  return test > TreeTest::kUnequal ? TreeTest::kLeaf : test;
}

// Gives each leaf its votes, side by side and in their order.
void read_votes(const VotesParam& param, const NodeIndex& index, Trees& trees) {
  const std::vector<double> weights = param.weights.read();
  require_few_enough(param.weights.name, weights.size());
  require_length(param.trees_name, param.trees.size(), weights.size(), "weight");
  require_length(param.nodes_name, param.nodes.size(), weights.size(), "weight");
  require_length(param.targets_name, param.targets.size(), weights.size(), "weight");

  std::vector<int32_t> owners(weights.size());
  for (size_t vote = 0; vote < weights.size(); ++vote) {
    owners[vote] = index.find(param.nodes_name, param.trees[vote], param.nodes[vote]);
    ++trees.nodes[owners[vote]].count;
  }

  int32_t first = 0;
  for (Trees::Node& node : trees.nodes) {
    node.first = std::exchange(first, first + std::exchange(node.count, 0));
  }

  trees.votes.resize(weights.size());
  for (size_t vote = 0; vote < weights.size(); ++vote) {
    Trees::Node& owner = trees.nodes[owners[vote]];
    const int32_t target = checked_position(param.targets_name, param.targets[vote], trees.targets);
    trees.votes[owner.first + owner.count++] = {target, weights[vote]};
  }
}

// With a single target, ONNX Runtime gives each leaf one vote: its first, or else 0.
void keep_one_vote_each(Trees& trees) {
  const auto zero = static_cast<int32_t>(trees.votes.size());
  trees.votes.push_back({0, 0});
  for (Trees::Node& node : trees.nodes) {
    node.first = std::exchange(node.count, 1) > 0 ? node.first : zero;
  }
}

// The sets are in the order of the nodes that test for them, and each ends at a NaN.
void assign_sets(Trees& trees) {
  const auto begin = trees.members.begin();
  const auto end = trees.members.end();

  auto next = begin;
  for (Trees::Node& node : trees.nodes) {
    if (node.test == TreeTest::kMember) {
      require(next != end, "membership_values has fewer sets than there are nodes that need one");
      const auto last = std::find_if(next, end, [](double member) { return std::isnan(member); });
      node.first = static_cast<int32_t>(next - begin);
      node.count = static_cast<int32_t>(last - next);
      next = last == end ? end : last + 1;
    }
  }
}

}  // namespace

std::vector<double> RealsParam::read() const {
  require(floats.empty() || !tensor, name, " and ", tensor_name, " cannot both be given");
  return tensor ? doubles_of(tensor) : std::vector<double>(floats.begin(), floats.end());
}

void TreesByIdParam::fields(Fields& field) {
  votes.fields(field);
  field("nodes_treeids", tree_ids);
  field("nodes_nodeids", node_ids);
  field("nodes_featureids", features);
  field("nodes_modes", modes);
  field("nodes_truenodeids", true_ids);
  field("nodes_falsenodeids", false_ids);
  field("nodes_missing_value_tracks_true", missing_is_true);
  thresholds.fields(field);
  hit_rates.fields(field);
  base_values.fields(field);
  field("post_transform", post_transform);
}

Trees TreesByIdParam::read(int64_t targets, cpu::Aggregate aggregate) const {
  const std::vector<double> values = thresholds.read();
  const size_t count = node_ids.size();
  require_few_enough("nodes_nodeids", count);
  require_length("nodes_treeids", tree_ids.size(), count, "node");
  require_length("nodes_featureids", features.size(), count, "node");
  require_length("nodes_modes", modes.size(), count, "node");
  require_length("nodes_truenodeids", true_ids.size(), count, "node");
  require_length("nodes_falsenodeids", false_ids.size(), count, "node");
  require_length("nodes_values", values.size(), count, "node");
  if (!missing_is_true.empty()) {
    require_length("nodes_missing_value_tracks_true", missing_is_true.size(), count, "node");
  }

  const NodeIndex index(tree_ids, node_ids);
  Trees trees{.nodes = std::vector<Trees::Node>(count), .targets = targets, .aggregate = aggregate};
  std::unordered_set<int64_t> seen_trees;

  for (size_t i = 0; i < count; ++i) {
    // A tree's root is listed before its other nodes.
    if (seen_trees.insert(tree_ids[i]).second) {
      trees.roots.push_back(static_cast<int32_t>(i));
    }
    if (const TreeTest test = test_named(modes[i]); test != TreeTest::kLeaf) {
      trees.nodes[i] = {.test = test,
                        .missing_is_true = !missing_is_true.empty() && missing_is_true[i] != 0,
                        .feature = checked_position("nodes_featureids", features[i], INT32_MAX),
                        .if_true = index.find("nodes_truenodeids", tree_ids[i], true_ids[i]),
                        .if_false = index.find("nodes_falsenodeids", tree_ids[i], false_ids[i]),
                        .threshold = values[i]};
    }
  }

  read_votes(votes, index, trees);
  if (targets == 1) {
    keep_one_vote_each(trees);
  }
  put_children_first(
      trees, [&](int32_t i) { return concat("node ", node_ids[i], " of tree ", tree_ids[i]); });
  return trees;
}

void TreesByPositionParam::fields(Fields& field) {
  field.required("n_targets", targets);
  field("aggregate_function", aggregate);
  field("post_transform", post_transform);
  field.required("tree_roots", roots);
  field.required("nodes_featureids", features);
  field.required("nodes_modes", modes);
  field.required("nodes_splits", thresholds);
  field.required("nodes_truenodeids", true_positions);
  field.required("nodes_falsenodeids", false_positions);
  field.required("nodes_trueleafs", true_is_leaf);
  field.required("nodes_falseleafs", false_is_leaf);
  field("nodes_missing_value_tracks_true", missing_is_true);
  field("membership_values", members);
  field("nodes_hitrates", hit_rates);
  field.required("leaf_targetids", leaf_targets);
  field.required("leaf_weights", leaf_weights);
}

Trees TreesByPositionParam::read() const {
  const Integers tests = modes.tensor().to_vector<int64_t>();
  const std::vector<double> values = doubles_of(thresholds);
  const std::vector<double> weights = doubles_of(leaf_weights);
  const size_t branches = tests.size();
  Trees trees{.members = doubles_of(members), .targets = targets};

  require_few_enough("nodes_modes", branches);
  require_few_enough("leaf_weights", weights.size());
  require_few_enough("membership_values", trees.members.size());
  require_length("nodes_featureids", features.size(), branches, "node");
  require_length("nodes_splits", values.size(), branches, "node");
  require_length("nodes_truenodeids", true_positions.size(), branches, "node");
  require_length("nodes_falsenodeids", false_positions.size(), branches, "node");
  require_length("nodes_trueleafs", true_is_leaf.size(), branches, "node");
  require_length("nodes_falseleafs", false_is_leaf.size(), branches, "node");
  require_length("leaf_targetids", leaf_targets.size(), weights.size(), "leaf");
  if (!missing_is_true.empty()) {
    require_length("nodes_missing_value_tracks_true", missing_is_true.size(), branches, "node");
  }
  trees.aggregate = checked_code("aggregate_function", aggregate, cpu::Aggregate::kMax);

  // The leaves follow the branches.
  const auto child = [&](const char* field, int64_t position, int64_t is_leaf) {
    return checked_position(field, position, is_leaf != 0 ? weights.size() : branches) +
           static_cast<int32_t>(is_leaf != 0 ? branches : 0);
  };
  for (size_t i = 0; i < branches; ++i) {
    trees.nodes.push_back(
        {.test = checked_code("nodes_modes", tests[i], TreeTest::kMember),
         .missing_is_true = !missing_is_true.empty() && missing_is_true[i] != 0,
         .feature = checked_position("nodes_featureids", features[i], INT32_MAX),
         .if_true = child("nodes_truenodeids", true_positions[i], true_is_leaf[i]),
         .if_false = child("nodes_falsenodeids", false_positions[i], false_is_leaf[i]),
         .threshold = values[i]});
  }
  for (size_t i = 0; i < weights.size(); ++i) {
    trees.nodes.push_back({.first = static_cast<int32_t>(i), .count = 1});
    trees.votes.push_back(
        {checked_position("leaf_targetids", leaf_targets[i], targets), weights[i]});
  }
  for (const int64_t root : roots) {
    trees.roots.push_back(checked_position("tree_roots", root, branches));
  }

  assign_sets(trees);
  put_children_first(trees, [](int32_t i) { return concat("node ", i); });
  return trees;
}

}  // namespace mini_infer::onnx_ml
