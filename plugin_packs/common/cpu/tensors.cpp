#include "plugin_packs/common/cpu/tensors.h"

#include <numeric>

namespace mini_infer::cpu_packs {

bool has_one_computed_type(Node node) {
  for (int index = 1; index < node.input_count(); ++index) {
    if (node.input(index) && computed_type(node.input(index)) != computed_type(node.input(0))) {
      return false;
    }
  }
  return true;
}

Element Element::of(double value, ScalarType type) {
  Element element;
  cpu::cast_kernel(ScalarType::kFloat64, type)(element.bytes, 1, &value);
  return element;
}

Element Element::of(const Tensor& tensor, ScalarType type) {
  Element element;
  cpu::cast_kernel(scalar_type(tensor), type)(element.bytes, 1, tensor.raw());
  return element;
}

std::vector<int> memory_order(const Tensor& tensor) {
  std::vector<int> axes(tensor.rank());
  std::iota(axes.begin(), axes.end(), 0);
  if (tensor.layout() == kChannelsLast) {
    std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end());
  }
  return axes;
}

AxisView view_along(const Tensor& tensor, int64_t axis) {
  const int rank = tensor.rank();
  const int normal = normalize_axis(axis, rank);
  if (tensor.layout() != kChannelsLast || normal == 0) {
    return view_of(split_at(tensor, normal));
  }
  if (normal == 1) {
    return {tensor.dim(0) * tensor.size(2, rank), tensor.dim(1), 1};
  }
  return {tensor.dim(0) * tensor.size(2, normal), tensor.dim(normal),
          tensor.size(normal + 1, rank) * tensor.dim(1)};
}

StridedLoop broadcast_loop(const Tensor& output, const std::vector<Tensor>& inputs) {
  std::vector<LoopAxis> axes(output.rank());
  for (int axis = 0; axis < output.rank(); ++axis) {
    axes[axis] = {output.dim(axis), {output.strides()[axis]}};
    for (size_t index = 0; index < inputs.size(); ++index) {
      const Tensor& input = inputs[index];
      const int own = axis - (output.rank() - input.rank());
      axes[axis].strides[index + 1] = own < 0 || input.dim(own) == 1 ? 0 : input.strides()[own];
    }
  }
  return StridedLoop(axes);
}

void cast_elements(const Call& call, const Tensor& tensor, ScalarType to, void* target) {
  cpu::map_elements(cpu::cast_kernel(scalar_type(tensor), to), tensor.size(), tensor.raw(), target,
                    parallel_of(call));
}

void copy_input_to_output(const Call& call) {
  cpu::copy_bytes(call.input(0).raw(), call.output().raw(),
                  static_cast<int64_t>(call.output().bytes()), parallel_of(call));
}

void fill(const Call& call, const OutputTensor& tensor, const Element& value) {
  cpu::fill(value.bytes, element_bytes(tensor), tensor.raw(), tensor.size(), parallel_of(call));
}

}  // namespace mini_infer::cpu_packs
