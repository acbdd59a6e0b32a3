// Decision trees, as a model describes them. forest.h turns them into a form that runs.
#pragma once

#include <cstdint>
#include <vector>

namespace mini_infer::cpu {

// The branches' tests are in ONNX's order.
enum class TreeTest { kAtMost, kBelow, kAtLeast, kAbove, kEqual, kUnequal, kMember, kLeaf };

enum class Aggregate { kAverage, kSum, kMin, kMax };

struct Trees {
  struct Node {
    TreeTest test = TreeTest::kLeaf;
    bool missing_is_true = false;
    int32_t feature = 0;
    int32_t if_true = 0;
    int32_t if_false = 0;
    double threshold = 0;

    // A leaf's part of `votes`, or the part of `members` that a branch tests for.
    int32_t first = 0;
    int32_t count = 0;
  };

  struct Vote {
    int32_t target;
    double weight;
  };

  std::vector<Node> nodes;  // Each comes after its children, which it may share with others.
  std::vector<int32_t> roots;
  std::vector<Vote> votes;
  std::vector<double> members;
  int64_t targets = 1;
  Aggregate aggregate = Aggregate::kSum;
};

}  // namespace mini_infer::cpu
