// Spelling an operator out in standard ones, so that it needs no kernel and runs on every device.
// sdk.h leaves this header out.
//
//   void spell_out_mish(Node node, Builder& build) {
//     const Value x = node.input(0);
//     const Value gate = build.op("Tanh", {build.op("Softplus", {x})});
//     build.replace(node.output(), build.op("Mul", {x, gate}));
//   }
//
//   REGISTER_DECOMPOSITION(spell_out_mish, "acme", "Mish");
#pragma once

#include <algorithm>
#include <numeric>

#include "mini_infer/sdk/rewrite.h"

namespace mini_infer::sdk {

// The Param of a new node that sets one field: with_field("axis", int64_t{1}).
template <class T>
struct OneField {
  const char* name;
  T value;

  void fields(Fields& field) { field(name, value); }
};

template <class T>
OneField<T> with_field(const char* name, T value) {
  return {name, std::move(value)};
}

// The axes in [first, last).
inline std::vector<int64_t> axis_range(int first, int last) {
  std::vector<int64_t> axes(static_cast<size_t>(std::max(last - first, 0)));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

// Writes standard nodes into a patch, as expressions.
class Builder {
 public:
  static constexpr int kOpset = 24;

  explicit Builder(Patch& patch) : patch_(patch) {}

  Patch& patch() const { return patch_; }

  template <class Param = NoParam>
  Node node(const char* type, const std::vector<Value>& inputs, int output_count,
            const Param& param = {}) {
    return patch_.add_node({"", type, kOpset}, inputs, param, output_count);
  }

  template <class Param = NoParam>
  Value op(const char* type, const std::vector<Value>& inputs, const Param& param = {}) {
    return node(type, inputs, 1, param).output();
  }

  // These two take a number of the other operand's type.
  Value op(const char* type, Value x, double number) { return op(type, {x, like(x, number)}); }
  Value like(Value other, double number) { return scalar(number, other.dtype()); }

  Value scalar(double number, DataType dtype) {
    return patch_.add_constant(dtype, {}, [&](void* data) {
      AllTypes::visit(dtype, [&](auto tag) {
        using T = typename decltype(tag)::Type;
        *static_cast<T*>(data) = static_cast<T>(number);
      });
    });
  }

  Value floats(const std::vector<float>& numbers) {
    const auto fill = [&](float* data) { std::copy(numbers.begin(), numbers.end(), data); };
    return patch_.add_constant<float>({static_cast<int64_t>(numbers.size())}, fill);
  }

  // A vector and a scalar of int64.
  Value list(const Shape& elements) { return patch_.add_shape(elements); }
  Value integer(Dim number) { return reshape(list({number}), {}); }

  // 0, 1, ... in int64, followed by `trailing` axes of size 1.
  Value range(Dim count, int trailing = 0) {
    Shape shape = {count};
    shape.insert(shape.end(), static_cast<size_t>(trailing), 1);
    return reshape(op("Range", {integer(0), integer(count), integer(1)}), shape);
  }

  // None of the rest adds a node where that would change nothing.

  // `addend` may be an input that the node leaves out.
  Value add(Value x, Value addend) { return addend ? op("Add", {x, addend}) : x; }

  Value scale(Value x, double factor) { return factor == 1 ? x : op("Mul", x, factor); }

  Value cast(Value x, DataType dtype) {
    return x.dtype() == dtype ? x : op("Cast", {x}, with_field("to", static_cast<int64_t>(dtype)));
  }

  // 16-bit floats become float32, and other types stay.
  Value widen(Value x) { return is_16_bit_float(x.dtype()) ? cast(x, DataType::kFloat32) : x; }

  Value reshape(Value x, const Shape& shape) {
    return same_shape(x.shape(), shape)
               ? x
               : op("Reshape", {x, list(shape)}, with_field("allowzero", true));
  }

  Value expand(Value x, const Shape& shape) {
    return same_shape(x.shape(), shape) ? x : reshape(op("Expand", {x, list(shape)}), shape);
  }

  Value transpose(Value x, const std::vector<int64_t>& permutation) {
    return std::is_sorted(permutation.begin(), permutation.end())
               ? x
               : op("Transpose", {x}, with_field("perm", permutation));
  }

  Value swap_last_axes(Value x) {
    require(x.rank() >= 2, "'", x.name(), "' has no two axes to swap");
    std::vector<int64_t> permutation = axis_range(0, x.rank());
    std::iter_swap(permutation.end() - 2, permutation.end() - 1);
    return transpose(x, permutation);
  }

  Value reduce(const char* type, Value x, const std::vector<int64_t>& axes, bool keepdims = true) {
    return axes.empty() ? x
                        : op(type, {x, list(Shape(axes.begin(), axes.end()))},
                             with_field("keepdims", keepdims));
  }

  // Also for the integer types that MatMul has no kernels for.
  Value matmul(Value a, Value b) {
    const bool has_kernel = is_float(a.dtype()) || a.dtype() == DataType::kInt32;
    const DataType dtype = has_kernel ? a.dtype() : DataType::kInt64;
    return cast(op("MatMul", {cast(a, dtype), cast(b, dtype)}), a.dtype());
  }

  Value slice(Value x, int axis, Dim start, Dim count) {
    Shape shape = x.shape();
    shape[static_cast<size_t>(normalize_axis(axis, x.rank()))] = count;
    if (same_shape(shape, x.shape())) {
      return x;
    }
    return reshape(op("Slice", {x, list({start}), list({start + count}), list({axis})}), shape);
  }

  Value concat(const std::vector<Value>& parts, int axis) {
    return parts.size() == 1 ? parts[0] : op("Concat", parts, with_field("axis", int64_t{axis}));
  }

  Value pad(Value x, int axis, Dim begin, Dim end, double filler = 0) {
    if (begin.is(0) && end.is(0)) {
      return x;
    }
    return op("Pad", {x, list({begin, end}), like(x, filler), list({axis})});
  }

  // Gives the result the output's type and shape first. Ignores an output that is left out.
  void replace(Value output, Value result) {
    if (output) {
      patch_.replace(output, reshape(cast(result, output.dtype()), output.shape()));
    }
  }

 private:
  Patch& patch_;
};

using Decomposition = void (*)(Node, Builder&);

// It applies to the nodes that no pack takes, after everything has fused. With
// .phase(MI_PHASE_TRANSLATE) it applies first instead, and its parts can fuse.
inline Rewrite& add_decomposition(const char* domain, const char* op_type,
                                  Decomposition decompose) {
  const auto apply = [decompose](Node node, Patch& patch) {
    Builder builder(patch);
    decompose(node, builder);
  };
  return add_rewrite("decompose", domain, op_type, apply).phase(MI_PHASE_DECOMPOSE);
}

}  // namespace mini_infer::sdk

#define REGISTER_DECOMPOSITION(function, domain, op_type) \
  MINI_INFER_ON_LOAD ::mini_infer::sdk::add_decomposition(domain, op_type, function)
