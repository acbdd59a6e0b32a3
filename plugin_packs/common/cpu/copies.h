// Runs the strided copies that an operator describes.
#pragma once

#include "plugin_packs/common/cpu/plugin.h"
#include "plugin_packs/common/onnx/copies.h"

namespace mini_infer::cpu_packs {

struct PreparedCopy {
  Copy copy;
  StridedLoop loop;
};

using PreparedCopies = std::vector<PreparedCopy>;

PreparedCopies prepare(const Copies& copies);

// Offers the host whichever copies it can spare by sharing memory.
void offer_aliases(const Setup& setup, const Copies& copies);

void run_copies(const Call& call, const PreparedCopies& copies, const Element& filler);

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

  PreparedCopies configure(const Setup& setup) const {
    if (!fixed_by_shapes_) {
      return {};
    }
    const Copies copies = derived().describe(setup);
    offer_aliases(setup, copies);
    return prepare(copies);
  }

  void enqueue(const Call& call, PreparedCopies& copies) const {
    if (!fixed_by_shapes_) {
      copies = prepare(derived().describe(call));
    }
    run_copies(call, copies, derived().filler(call));
  }

  Element filler(const Call& /*call*/) const { return {}; }

 private:
  const Derived& derived() const { return static_cast<const Derived&>(*this); }

  bool fixed_by_shapes_ = false;
};

}  // namespace mini_infer::cpu_packs
