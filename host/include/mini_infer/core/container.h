// Sequences and optionals, which a model may have among its inputs and outputs.
#pragma once

#include <variant>

#include "mini_infer/core/tensor_list.h"

namespace mini_infer {

enum class ValueKind { kTensor, kSequence, kOptional, kOptionalSequence };

struct Container {
  ValueKind kind = ValueKind::kSequence;
  DataType dtype = DataType::kUndefined;
  TensorList items;        // In host memory. An optional tensor is the only one.
  bool is_absent = false;  // For an optional without a value.
};

using Datum = std::variant<Tensor, Container>;

}  // namespace mini_infer
