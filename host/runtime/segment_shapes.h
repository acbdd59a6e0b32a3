// The shapes of a segment's tensors. Hundreds of tensors share a few shapes, and those a few sizes,
// so new inputs cost one evaluation of each that differs.
#pragma once

#include "host/runtime/frame.h"

namespace mini_infer {

// A segment's shapes in one run.
struct Shapes {
  struct Entry {
    TensorView view;  // Without data.
    size_t bytes = 0;
  };

  std::vector<int64_t> sizes;
  std::vector<Entry> entries;
};

class SegmentShapes {
 public:
  // A pair of tensors that a step has offered to grow in place. Both are indices of uses.
  struct Growth {
    int step;  // Counted from the segment's first.
    GrowthOffer offer;
    int input;
    int output;
    int capacity;  // Its place among the sizes, where 0 says that the offer is not taken.
  };

  // A replacement that one of its steps could make. Both are indices of uses.
  struct Succession {
    int input;
    int output;
  };

  SegmentShapes(const Frame& frame, const Segment& segment);

  // All that the steps' configurations and the memory plan depend on.
  std::vector<int64_t> evaluate_sizes(Evaluator& evaluate) const;
  std::shared_ptr<const Shapes> describe(std::vector<int64_t> sizes) const;

  const Shapes::Entry& of_use(const Shapes& shapes, int use) const {
    return shapes.entries[entry_of_use_[use]];
  }

  bool are_equal_for_step(int step, const Shapes& first, const Shapes& second) const;

  const std::vector<Growth>& growths() const { return growths_; }
  const std::vector<Succession>& successions() const { return successions_; }
  bool is_allowed(const Succession& succession) const;

 private:
  // A dim's value, unless the growing slot has a capacity in this run.
  struct Size {
    Dim dim;
    int growing_slot = kNoSlot;
  };

  struct Form {
    const Slot* first_slot;
    std::vector<int> axes;  // Places among the sizes.
  };

  int add_size(Dim dim, int growing_slot = kNoSlot);
  void find_growths();
  void find_successions();
  void add_forms();
  void collect_sizes_of_steps();

  const Frame& frame_;
  const Segment& segment_;

  std::vector<Size> sizes_;
  std::map<std::tuple<int64_t, const void*, int>, int> size_places_;
  std::vector<Form> forms_;  // One for each entry.
  std::vector<int> entry_of_use_;
  std::vector<std::vector<int>> sizes_of_step_;
  std::vector<Growth> growths_;
  std::vector<Succession> successions_;
};

}  // namespace mini_infer
