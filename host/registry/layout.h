#pragma once

#include <span>

#include "host/core/type_set.h"
#include "mini_infer/abi/ext/layout.h"
#include "mini_infer/core/tensor.h"

namespace mini_infer {

struct Layout {
  std::string name;
  size_t alignment = 1;
  int min_rank = 0;
  decltype(mi_layout::byte_size) padded_size = nullptr;  // Null where nothing is added.
  TypeSet accepted;

  static const Layout& linear() { return built_in()[0]; }
  static std::span<const Layout> built_in();

  bool holds(DataType dtype) const { return this == &linear() || accepted.allows(dtype); }
  size_t byte_size(DataType dtype, const Shape& shape) const;
};

// How one tensor is stored.
struct Representation {
  DataType dtype = DataType::kUndefined;
  const Layout* layout = &Layout::linear();
  bool on_device = false;  // Always false in a plan for the CPU.

  bool operator==(const Representation&) const = default;

  // "float16 channels_last"
  std::string to_string() const { return std::string(name_of(dtype)) + " " + layout->name; }
};

}  // namespace mini_infer
