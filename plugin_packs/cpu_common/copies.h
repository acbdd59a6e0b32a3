// Most operators that rearrange elements are a few strided copies. They only describe them.
#pragma once

#include "plugin_packs/cpu_common/plugin.h"

namespace mini_infer::cpu_packs {

struct Copy {
  // Sources that are no input: the output so far, and the plan's filler.
  static constexpr int kOutput = -1;
  static constexpr int kFiller = -2;

  StridedLoop loop;  // The target's strides come first.
  int64_t source_offset = 0;
  int64_t target_offset = 0;
  int source = 0;
  int target = 0;
};

using Copies = std::vector<Copy>;

// The axes for a copy of `dims` elements from one tensor to another.
std::vector<LoopAxis> copy_axes(Span<int64_t> dims, const Tensor& source, const Tensor& target);

// Offers the host whichever copies it can spare by sharing memory.
void offer_aliases(const Setup& setup, const Copies& copies);

void run_copies(const Call& call, const Copies& copies, const Element& filler);

// Derived writes `Copies describe(const Call&) const`. It may read the settings.
template <class Derived, class Param = NoParam>
class CopyPlugin : public MovingPlugin<Derived, Param> {
 public:
  static constexpr bool kAnyLayout = true;
  static constexpr int kFirstSetting = 1;

  bool accept(Node node) {
    fixed_by_shapes_ = fixed_by_shapes(node, Derived::kFirstSetting);
    return true;
  }

  Copies configure(const Setup& setup) const {
    if (!fixed_by_shapes_) {
      return {};
    }
    Copies copies = derived().describe(setup);
    offer_aliases(setup, copies);
    return copies;
  }

  void enqueue(const Call& call, Copies& copies) const {
    if (!fixed_by_shapes_) {
      copies = derived().describe(call);
    }
    run_copies(call, copies, derived().filler(call));
  }

  Element filler(const Call& /*call*/) const { return {}; }

 private:
  const Derived& derived() const { return static_cast<const Derived&>(*this); }

  bool fixed_by_shapes_ = false;
};

}  // namespace mini_infer::cpu_packs
