#include "plugin_packs/common/cpu/plugin.h"

namespace mini_infer::cpu_packs {
namespace {

bool has_16_bit_float(Value value) {
  return value && is_16_bit_float(value.dtype());
}

// Returns whether there was anything to widen.
bool widen(Node node, Format& format, int first_setting) {
  bool widened = false;
  for (int index = 0; index < min(node.input_count(), first_setting); ++index) {
    if (has_16_bit_float(node.input(index))) {
      format.input(index, DataType::kFloat32);
      widened = true;
    }
  }
  for (int index = 0; index < node.output_count(); ++index) {
    if (has_16_bit_float(node.output(index))) {
      format.output(index, DataType::kFloat32);
      widened = true;
    }
  }
  return widened;
}

}  // namespace

void add_formats(Formats& formats, const FormatRules& rules) {
  const Node node = formats.node();
  if (formats.dtype() != (node.input(0) ? node.input(0) : node.output()).dtype()) {
    return;
  }

  const auto add = [&](const char* layout) -> Format& {
    Format& format = formats.add(layout);
    for (int index = rules.first_setting; index < node.input_count(); ++index) {
      format.on_host(index);
    }
    return format;
  };
  const auto add_types = [&](const char* layout) {
    if (widen(node, add(layout), rules.first_setting) && !rules.computes) {
      add(layout);
    }
  };

  add_types(kLinear);
  if (rules.any_layout) {
    add_types(kChannelsLast);
  }
}

}  // namespace mini_infer::cpu_packs
