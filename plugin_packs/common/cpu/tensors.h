// The SDK's tensors, in the terms of the kernels in kernels/cpu/basic.
#pragma once

#include "kernels/cpu/basic/copy.h"
#include "kernels/cpu/basic/elementwise.h"
#include "kernels/cpu/basic/normalize.h"
#include "plugin_packs/common/cpu/glue.h"
#include "plugin_packs/common/onnx/checks.h"

namespace mini_infer::cpu_packs {

using namespace onnx_ops;
using cpu::advance;
using cpu::AxisView;
using cpu::ElementOp;
using cpu::LoopAxis;
using cpu::parallel_of;
using cpu::ScalarType;
using cpu::StridedLoop;

// The kernels only move the elements of an opt-in type, so an integer of their size serves.
inline ScalarType scalar_type(DataType dtype) {
  if (is_opt_in(dtype)) {
    return dtype == DataType::kString ? ScalarType::kUInt64 : ScalarType::kUInt8;
  }
  return static_cast<ScalarType>(dtype);
}

inline ScalarType scalar_type(const Tensor& tensor) {
  return scalar_type(tensor.dtype());
}

// The type in which a ComputingPlugin gets a value.
inline ScalarType computed_type(Value value) {
  return is_16_bit_float(value.dtype()) ? ScalarType::kFloat32 : scalar_type(value.dtype());
}

// Whether the inputs all come in one type, once 16-bit floats are widened.
bool has_one_computed_type(Node node);

inline int64_t element_bytes(const Tensor& tensor) {
  return static_cast<int64_t>(size_of(tensor.dtype()));
}

template <class T>
const T* optional_input(const Call& call, int index) {
  return call.has_input(index) ? call.input(index).data<T>() : nullptr;
}

template <class T>
T* optional_output(const Call& call, int index) {
  return call.has_output(index) ? call.output(index).data<T>() : nullptr;
}

// Room for one element of any type. All bits zero are a zero of every type.
struct Element {
  alignas(8) std::byte bytes[8]{};

  static Element of(double value, ScalarType type);

  // The first element of a tensor in host memory.
  static Element of(const Tensor& tensor, ScalarType type);
};

// The axes from the outermost in memory to the innermost.
std::vector<int> memory_order(const Tensor& tensor);

// The tensor as it lies in memory, around one axis.
AxisView view_along(const Tensor& tensor, int64_t axis);

inline AxisView view_of(const AxisSplit& split) {
  return {split.outer, split.length, split.inner};
}

// Walks the output, with each input broadcast to it.
StridedLoop broadcast_loop(const Tensor& output, const std::vector<Tensor>& inputs);

// Converts a whole tensor, in the order in which it lies.
void cast_elements(const Call& call, const Tensor& tensor, ScalarType to, void* target);

// Output 0 becomes a copy of input 0, unless it is that already.
void copy_input_to_output(const Call& call);

void fill(const Call& call, const OutputTensor& tensor, const Element& value);

}  // namespace mini_infer::cpu_packs
