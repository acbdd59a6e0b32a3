#include "host/registry/layout.h"

#include <array>

namespace mini_infer {
namespace {

uint64_t chw4_size(mi_dtype dtype, int32_t rank, const int64_t* dims) {
  uint64_t bytes = size_of(static_cast<DataType>(dtype));
  for (int axis = 0; axis < rank; ++axis) {
    bytes *= axis == 1 ? (dims[axis] + 3) / 4 * 4 : dims[axis];
  }
  return bytes;
}

const std::array<Layout, 3> built_in_layouts = {{
    {.name = MI_LAYOUT_LINEAR},
    {.name = MI_LAYOUT_CHANNELS_LAST, .min_rank = 3},
    {.name = MI_LAYOUT_CHW4, .alignment = 16, .min_rank = 3, .padded_size = chw4_size},
}};

}  // namespace

std::span<const Layout> Layout::built_in() {
  return built_in_layouts;
}

size_t Layout::byte_size(DataType dtype, const Shape& shape) const {
  const size_t dense = mini_infer::byte_size(dtype, shape).value();
  if (padded_size == nullptr) {
    return dense;
  }
  return padded_size(static_cast<mi_dtype>(dtype), static_cast<int32_t>(shape.size()),
                     shape.data());
}

}  // namespace mini_infer
