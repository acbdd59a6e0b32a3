#pragma once

#include <span>
#include <vector>

#include "kernels/cpu/basic/normalize.h"
#include "kernels/cpu/basic/scalar_type.h"

namespace mini_infer::cpu {

std::vector<int64_t> positions_of_true(const uint8_t* flags, int64_t count);

// Writes [axis][position], for rising positions in a dense tensor with these strides.
void write_coordinates(std::vector<int64_t> positions, std::span<const int64_t> strides,
                       int64_t* coordinates);

// The rising indices of slices that are equal.
using SliceGroup = std::vector<int64_t>;

// In the order of their values, or else of their first appearance.
std::vector<SliceGroup> group_equal_slices(const AxisView& view, ScalarType type, const void* input,
                                           bool by_value);

}  // namespace mini_infer::cpu
