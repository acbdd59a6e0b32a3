// The bases of plugins that serve many types with one piece of code, by passing the type on to a
// kernel at run time.
#pragma once

#include "plugin_packs/common/cpu/tensors.h"
#include "plugin_packs/common/stock_pack.h"

namespace mini_infer::cpu_packs {

struct FormatRules {
  bool computes = false;
  bool any_layout = false;
  int first_setting = kUnbounded;
};

// Lists the model's own types, and float32 in place of 16-bit floats. The CPU gains nothing from
// storing float32 in fewer bits, so the precision is ignored.
void add_formats(Formats& formats, const FormatRules& rules);

// For operators that move elements without reading them.
template <class Derived, class Param = NoParam>
class MovingPlugin : public CPUPlugin<Derived, Param> {
 public:
  using Types = AnyType;

  // Whether it also runs with every tensor of the output's rank in channels_last.
  static constexpr bool kAnyLayout = false;

  // The inputs from this one on are settings, such as axes. They keep their type and layout.
  static constexpr int kFirstSetting = kUnbounded;

  void formats(Formats& formats) const {
    add_formats(formats, {false, Derived::kAnyLayout, Derived::kFirstSetting});
  }
};

// The same for operators that compute. They get their 16-bit floats as float32.
template <class Derived, class Param = NoParam>
class ComputingPlugin : public MovingPlugin<Derived, Param> {
 public:
  void formats(Formats& formats) const {
    add_formats(formats, {true, Derived::kAnyLayout, Derived::kFirstSetting});
  }
};

// For an operator that computes in float32 or float64.
template <class Derived, class Param = NoParam>
class RealPlugin : public CPUPlugin<Derived, Param> {
 public:
  using Types = TypeList<float, double>;
};

}  // namespace mini_infer::cpu_packs
