#include "plugin_packs/onnx_functions/builder.h"

#include <numeric>

#include "plugin_packs/common/onnx/elementwise.h"
#include "plugin_packs/common/onnx/patterns.h"
#include "plugin_packs/common/onnx/reduction.h"

namespace mini_infer::onnx_ops {

Value Builder::scalar(double number, DataType dtype) {
  return patch_.add_constant(dtype, {}, [&](void* data) {
    AllTypes::visit(dtype,
                    [&]<class T>(TypeTag<T>) { *static_cast<T*>(data) = static_cast<T>(number); });
  });
}

Value Builder::floats(const std::vector<float>& numbers) {
  return patch_.add_constant<float>(
      {std::ssize(numbers)}, [&](float* data) { std::copy(numbers.begin(), numbers.end(), data); });
}

Value Builder::integer(Dim number) {
  return reshape(list({number}), {});
}

Value Builder::range(Dim count, int trailing) {
  Shape shape(1 + trailing, 1);
  shape[0] = count;
  return reshape(op("Range", {integer(0), integer(count), integer(1)}), shape);
}

Value Builder::cast(Value x, DataType dtype) {
  return x.dtype() == dtype ? x : op("Cast", {x}, CastParam{static_cast<int64_t>(dtype)});
}

Value Builder::reshape(Value x, const Shape& shape) {
  return add_reshape(patch_, x, shape);
}

Value Builder::expand(Value x, const Shape& shape) {
  return same_shape(x.shape(), shape) ? x : reshape(op("Expand", {x, list(shape)}), shape);
}

Value Builder::transpose(Value x, const Integers& permutation) {
  return std::is_sorted(permutation.begin(), permutation.end())
             ? x
             : add_transpose(patch_, x, permutation);
}

Value Builder::reduce(const char* type, Value x, const Integers& axes, bool keepdims) {
  return axes.empty() ? x
                      : op(type, {x, list(Shape(axes.begin(), axes.end()))},
                           ReduceParam{.keepdims = keepdims});
}

Value Builder::matmul(Value a, Value b) {
  const bool has_kernel = is_float(a.dtype()) || a.dtype() == DataType::kInt32;
  const DataType dtype = has_kernel ? a.dtype() : DataType::kInt64;
  return cast(op("MatMul", {cast(a, dtype), cast(b, dtype)}), a.dtype());
}

Value Builder::swap_last_axes(Value x) {
  Integers permutation = axis_range(0, x.rank());
  std::swap(permutation[x.rank() - 2], permutation[x.rank() - 1]);
  return transpose(x, permutation);
}

Value Builder::slice(Value x, int axis, Dim start, Dim count) {
  Shape shape = x.shape();
  shape[normalize_axis(axis, x.rank())] = count;
  if (same_shape(shape, x.shape())) {
    return x;
  }
  return reshape(op("Slice", {x, list({start}), list({start + count}), list({axis})}), shape);
}

Value Builder::concat(const std::vector<Value>& parts, int axis) {
  return op("Concat", parts, ConcatParam{axis});
}

Value Builder::pad(Value x, int axis, Dim begin, Dim end, double filler) {
  if (begin.is(0) && end.is(0)) {
    return x;
  }
  return op("Pad", {x, list({begin, end}), like(x, filler), list({axis})});
}

void Builder::replace(Value output, Value result) {
  if (output) {
    patch_.replace(output, reshape(cast(result, output.dtype()), output.shape()));
  }
}

Integers axis_range(int first, int last) {
  Integers axes(max(last - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Rewrite& add_decomposition(const char* op_type, Decomposition decompose) {
  const auto apply = [decompose](Node node, Patch& patch) {
    Builder builder(patch);
    decompose(node, builder);
  };
  return add_rewrite("decompose", "", op_type, apply).phase(MI_PHASE_DECOMPOSE);
}

}  // namespace mini_infer::onnx_ops
