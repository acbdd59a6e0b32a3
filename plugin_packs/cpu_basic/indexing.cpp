// Gathers and scatters. Each turns its indices into checked offsets, and moves the slices that
// lie there.
#include "plugin_packs/common/onnx/indexing.h"

#include "kernels/cpu/basic/indexing.h"
#include "plugin_packs/common/cpu/plugin.h"

namespace mini_infer::cpu_packs {
namespace {

using cpu::Addressing;

Addressing address_axis(const Setup& setup, int64_t axis) {
  const AxisSplit data = split_at(setup.input(0), axis);
  const std::vector<LoopAxis> places = {{setup.input(1).size(), {1, 0}}};
  return {StridedLoop(places), {{data.length, 1}}, data.inner};
}

Addressing address_elements(const Setup& setup, int64_t axis) {
  const Tensor data = setup.input(0);
  const Tensor indices = setup.input(1);
  const int indexed = normalize_axis(axis, data.rank());

  std::vector<LoopAxis> axes(data.rank());
  for (int each = 0; each < data.rank(); ++each) {
    axes[each] = {indices.dim(each),
                  {indices.strides()[each], each == indexed ? 0 : data.strides()[each]}};
  }
  return {StridedLoop(axes), {{data.dim(indexed), data.strides()[indexed]}}};
}

Addressing address_slices(const Setup& setup, int batch_dims) {
  const Tensor data = setup.input(0);
  const Tensor indices = setup.input(1);
  const int end = batch_dims + static_cast<int>(indices.dim(-1));
  const int64_t per_batch = indices.size(batch_dims, indices.rank() - 1);

  Addressing addressing{
      .places = StridedLoop({{data.size(0, batch_dims), {per_batch, data.size(batch_dims, end)}},
                             {per_batch, {1, 0}}}),
      .slice_length = data.size(end, data.rank())};
  for (int axis = batch_dims; axis < end; ++axis) {
    addressing.coordinates.push_back({data.dim(axis), data.size(axis + 1, end)});
  }
  return addressing;
}

Addressing reserve_offsets(const Setup& setup, Addressing addressing) {
  setup.reserve_workspace(addressing.places.size() * sizeof(int64_t));
  return addressing;
}

cpu::Indices indices_of(const Call& call) {
  return {scalar_type(call.input(1)), call.input(1).raw()};
}

void require_inside(const std::optional<cpu::IndexOutside>& outside) {
  if (outside) {
    checked_index(outside->index, outside->size);
  }
}

const int64_t* find_offsets(const Call& call, const Addressing& addressing) {
  auto* offsets = call.workspace<int64_t>();
  require_inside(cpu::find_offsets(addressing, indices_of(call), offsets, parallel_of(call)));
  return offsets;
}

void gather(const Call& call, const Addressing& addressing) {
  require_inside(cpu::gather_by_indices(addressing, indices_of(call), element_bytes(call.input(0)),
                                        call.input(0).raw(), call.output().raw(),
                                        parallel_of(call)));
}

struct Gather : MovingPlugin<Gather, GatherParam> {
  Addressing configure(const Setup& setup) const {
    return reserve_offsets(setup, address_axis(setup, param().axis));
  }

  // Each block of the data is read with the same indices.
  void enqueue(const Call& call, const Addressing& addressing) const {
    const Tensor data = call.input(0);
    const AxisSplit blocks = split_at(data, param().axis);
    cpu::gather_slices({.outer = blocks.outer,
                        .source_length = blocks.length,
                        .slice_bytes = addressing.slice_length * element_bytes(data),
                        .indices = find_offsets(call, addressing),
                        .index_count = addressing.places.size()},
                       data.raw(), call.output().raw(), parallel_of(call));
  }
};

struct GatherElements : MovingPlugin<GatherElements, GatherParam> {
  Addressing configure(const Setup& setup) const { return address_elements(setup, param().axis); }

  static void enqueue(const Call& call, const Addressing& addressing) { gather(call, addressing); }
};

struct GatherND : MovingPlugin<GatherND, GatherNDParam> {
  Addressing configure(const Setup& setup) const {
    return address_slices(setup, static_cast<int>(param().batch_dims));
  }

  static void enqueue(const Call& call, const Addressing& addressing) { gather(call, addressing); }
};

class Scatter : public ComputingPlugin<Scatter, ScatterParam> {
 public:
  static constexpr int kUpdates = 2;

  bool accept(Node node) {
    of_slices_ = node.is("ScatterND");
    data_is_updates_ = node.input(0) == node.input(kUpdates);
    averages_ = param().kind() == ScatterReduction::kMean;
    if (param().kind() != ScatterReduction::kNone && !averages_) {
      combine_ = combination(node.output().dtype());
    }
    return true;
  }

  Addressing configure(const Setup& setup) const {
    if (!data_is_updates_) {
      setup.offer_in_place();
    }
    return reserve_offsets(
        setup, of_slices_ ? address_slices(setup, 0) : address_elements(setup, param().axis));
  }

  void enqueue(const Call& call, const Addressing& addressing) const {
    const int64_t* offsets = find_offsets(call, addressing);
    copy_input_to_output(call);
    const cpu::SliceScatter scatter{offsets, addressing.places.size(), addressing.slice_length,
                                    scalar_type(call.output()), combine_};
    const auto run = averages_ ? cpu::scatter_means : cpu::scatter_slices;
    run(scatter, call.input(kUpdates).raw(), call.output().raw());
  }

 private:
  ElementOp combination(DataType dtype) const {
    switch (param().kind()) {
      case ScatterReduction::kAdd:
        return dtype == DataType::kBool ? ElementOp::kMax : ElementOp::kAdd;
      case ScatterReduction::kMul:
        return ElementOp::kMultiply;
      case ScatterReduction::kMax:
        return ElementOp::kMax;
      default:
        return ElementOp::kMin;
    }
  }

  bool of_slices_ = false;
  bool averages_ = false;
  bool data_is_updates_ = false;
  std::optional<ElementOp> combine_;
};

REGISTER_PLUGIN(Gather, "", "Gather").accepts(movable_types());
REGISTER_PLUGIN(GatherElements, "", "GatherElements").accepts(movable_types());
REGISTER_PLUGIN(GatherND, "", "GatherND").accepts(movable_types());
MINI_INFER_ON_LOAD add_plugins<Scatter>({"Scatter", "ScatterElements", "ScatterND"},
                                        movable_types());

}  // namespace
}  // namespace mini_infer::cpu_packs
