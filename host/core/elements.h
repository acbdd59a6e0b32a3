// For code that only shows, compares or makes up elements, and wants no case for each type.
#pragma once

#include <functional>
#include <optional>

#include "mini_infer/core/tensor.h"
#include "mini_infer/sdk/small_types.h"

namespace mini_infer {

// The shape must be one that byte_size accepts.
size_t element_count(const Shape& shape);

// For a small type, float32, int8 or uint8, which hold all its values. Any other stays as it is.
DataType widened_type(DataType dtype);

// The same values, of a tensor in host memory, in that type.
Tensor widened(const Tensor& tensor);

// Each is one of a few, by the number that is drawn.
Tensor made_up_strings(const Shape& shape, const std::function<size_t()>& draw);

// Of two tensors of one shape.
std::optional<size_t> first_different_string(const Tensor& first, const Tensor& second);

}  // namespace mini_infer
