#include "host/planner/program.h"

namespace mini_infer {

size_t Program::weight_bytes() const {
  size_t total = weights->bytes();
  for (const Slot& slot : slots) {
    total += slot.constant.bytes();
  }
  for (const Step& step : steps) {
    if (step.kind == StepInfo::Kind::kControlFlow) {
      for (const auto& body : step.late->node.control->bodies) {
        total += body->weight_bytes();
      }
    }
  }
  return total;
}

TensorInfo describe_tensor(std::string name, DataType dtype, const std::vector<Dim>& dims,
                           const std::optional<ir::BoxedType>& boxed_type) {
  TensorInfo info{std::move(name), dtype};
  for (const Dim dim : dims) {
    info.shape.push_back(is_number(dim) ? Extent(dim.number) : Extent(to_string(dim)));
  }
  if (boxed_type) {
    info.kind = boxed_type->kind;
    info.has_rank = boxed_type->rank != MI_LATE_RANK;
    info.shape.resize(std::max(boxed_type->rank, 0), "");
  }
  return info;
}

}  // namespace mini_infer
