#pragma once

#include <optional>

#include "kernels/cpu/basic/normalize.h"

namespace mini_infer::cpu {

// Writes the element `on` at each line's index, unless that is outside the axis. With `from_end`, a
// negative index counts from the end.
void mark_indices(const AxisView& view, const int64_t* indices, bool from_end, const void* on,
                  int64_t element_bytes, void* output);

// output[indices[i]] = values[i]. Stops at an index that is outside the output, and returns it.
template <typename T>
std::optional<int64_t> unpool(const T* values, const int64_t* indices, int64_t count, T* output,
                              int64_t output_size);

}  // namespace mini_infer::cpu
