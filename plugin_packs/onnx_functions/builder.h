// Writes standard nodes into a patch, as expressions.
#pragma once

#include "mini_infer/sdk/rewrite.h"
#include "plugin_packs/common/onnx/checks.h"

namespace mini_infer::onnx_ops {

class Builder {
 public:
  explicit Builder(Patch& patch) : patch_(patch) {}

  template <class Param = NoParam>
  Value op(const char* type, const std::vector<Value>& inputs, const Param& param = {}) {
    return patch_.add_node({"", type, kVersion}, inputs, param).output();
  }

  // These take a number of the other operand's type.
  Value op(const char* type, Value x, double number) { return op(type, {x, like(x, number)}); }
  Value like(Value other, double number) { return scalar(number, other.dtype()); }

  Value scalar(double number, DataType dtype);
  Value floats(const std::vector<float>& numbers);
  Value integer(Dim number);
  Value list(const Shape& elements) { return patch_.add_shape(elements); }

  // 0, 1, ... in int64, followed by `trailing` axes of size 1.
  Value range(Dim count, int trailing = 0);

  // Each of these adds no node where it would change nothing.
  Value cast(Value x, DataType dtype);
  Value reshape(Value x, const Shape& shape);
  Value expand(Value x, const Shape& shape);
  Value transpose(Value x, const Integers& permutation);
  Value reduce(const char* type, Value x, const Integers& axes, bool keepdims = true);

  // 16-bit floats become float32, and other types stay.
  Value widen(Value x) { return is_16_bit_float(x.dtype()) ? cast(x, DataType::kFloat32) : x; }

  // Also for the integer types that MatMul has no kernels for.
  Value matmul(Value a, Value b);

  Value swap_last_axes(Value x);
  Value slice(Value x, int axis, Dim start, Dim count);
  Value concat(const std::vector<Value>& parts, int axis);
  Value pad(Value x, int axis, Dim begin, Dim end, double filler = 0);

  // Gives the result the output's type and shape first. Ignores an output that is left out.
  void replace(Value output, Value result);

 private:
  static constexpr int kVersion = 24;

  Patch& patch_;
};

// The axes in [first, last).
Integers axis_range(int first, int last);

using Decomposition = void (*)(Node, Builder&);

// By default it applies only to nodes that no pack takes.
Rewrite& add_decomposition(const char* op_type, Decomposition decompose);

}  // namespace mini_infer::onnx_ops

#define REGISTER_DECOMPOSITION(op_type, decompose) \
  MINI_INFER_ON_LOAD ::mini_infer::onnx_ops::add_decomposition(op_type, decompose)
