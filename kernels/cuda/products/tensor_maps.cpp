#include "kernels/cuda/products/tensor_maps.h"

#include <array>

#include "kernels/cuda/driver.h"

namespace mini_infer::cuda {
namespace {

CUtensorMapSwizzle swizzle_of(const Box& box) {
  if (box.length == 16) {
    return CU_TENSOR_MAP_SWIZZLE_32B;
  }
  return box.length == 32 ? CU_TENSOR_MAP_SWIZZLE_64B : CU_TENSOR_MAP_SWIZZLE_128B;
}

void check_encoding(CUresult status) {
  if (status != CUDA_SUCCESS) {
    throw Error("describing a tensor to the copy engine failed with status " +
                std::to_string(status));
  }
}

// The driver's order: innermost first, and the strides, in bytes, start with the second axis.
struct Axes {
  std::vector<cuuint64_t> sizes;
  std::vector<cuuint64_t> strides;

  explicit Axes(const Shape& shape) : sizes(shape.rbegin(), shape.rend()) {
    cuuint64_t bytes = 2;
    for (const cuuint64_t size : sizes) {
      strides.push_back(bytes *= size);
    }
  }
};

// From the input's last pixel to the furthest place where a window may start.
int last_corner(const WindowAxis& axis) {
  return axis.pad_end - (axis.size - 1) * axis.dilation;
}

}  // namespace

CUtensorMap map_rows(const void* data, const Shape& shape, const Box& box) {
  static auto* const encode =
      driver_function<decltype(cuTensorMapEncodeTiled)>("cuTensorMapEncodeTiled");

  const Axes axes(shape);
  const std::vector<cuuint32_t> steps(shape.size(), 1);
  std::vector<cuuint32_t> extents = steps;
  extents.front() = box.length;
  extents.back() = box.rows;

  CUtensorMap map;
  check_encoding(encode(&map, CU_TENSOR_MAP_DATA_TYPE_UINT16, shape.size(), const_cast<void*>(data),
                        axes.sizes.data(), axes.strides.data(), extents.data(), steps.data(),
                        CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle_of(box),
                        CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
  return map;
}

CUtensorMap map_windows(const void* data, const Convolution& convolution, const Box& box) {
  static auto* const encode =
      driver_function<decltype(cuTensorMapEncodeIm2col)>("cuTensorMapEncodeIm2col");

  const WindowAxis& height = convolution.height;
  const WindowAxis& width = convolution.width;
  const Axes axes({convolution.batch, height.input, width.input, convolution.input_channels});
  const std::array lower = {-width.pad_begin, -height.pad_begin};
  const std::array upper = {last_corner(width), last_corner(height)};
  const std::array<cuuint32_t, 4> steps = {1, static_cast<cuuint32_t>(width.stride),
                                           static_cast<cuuint32_t>(height.stride), 1};

  CUtensorMap map;
  check_encoding(encode(&map, CU_TENSOR_MAP_DATA_TYPE_UINT16, steps.size(), const_cast<void*>(data),
                        axes.sizes.data(), axes.strides.data(), lower.data(), upper.data(),
                        box.length, box.rows, steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
                        swizzle_of(box), CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                        CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
  return map;
}

bool can_map_windows(const Convolution& convolution) {
  constexpr int kLongestStride = 8;
  constexpr int kFurthestReach = 127;
  const auto fits = [](const WindowAxis& axis) {
    const int64_t reach = int64_t{axis.size - 1} * axis.dilation;
    const int64_t room = axis.input + axis.pad_begin + axis.pad_end - reach;
    return axis.stride <= kLongestStride && reach <= kFurthestReach &&
           axis.pad_begin <= kFurthestReach && axis.pad_end <= kFurthestReach &&
           ceil_div(room, axis.stride) == axis.output;
  };
  return fits(convolution.height) && fits(convolution.width);
}

}  // namespace mini_infer::cuda
