// The operators on sequences of tensors.
#include "plugin_packs/cpu_extra/containers.h"

namespace mini_infer::cpu_packs {
namespace {

// A position may count from the end. By default it is the last that is allowed.
int64_t position_in_sequence(const Call& call, int input, bool may_be_the_end) {
  const int64_t count = Containers(call).count(0);
  const int64_t last = may_be_the_end ? count : count - 1;
  const int64_t position = call.has_input(input) ? call.input(input).scalar<int64_t>() : last;
  require(-count <= position && position <= last, "the position ", position,
          " is outside a sequence of ", count, " items");
  return position < 0 ? position + count : position;
}

struct SequenceEmpty : ContainerPlugin<SequenceEmpty> {
  // An output starts empty.
  static void enqueue(const Call& /*call*/) {}
};

struct SequenceConstruct : ContainerPlugin<SequenceConstruct> {
  static void enqueue(const Call& call) {
    for (int index = 0; index < call.input_count(); ++index) {
      Containers(call).append_item(0, index);
    }
  }
};

struct SequenceInsert : ContainerPlugin<SequenceInsert> {
  static void enqueue(const Call& call) {
    const Containers containers(call);
    const int64_t position = position_in_sequence(call, 2, true);
    containers.append_items(0, 0, 0, position);
    containers.append_item(0, 1);
    containers.append_items(0, 0, position, containers.count(0));
  }
};

struct SequenceErase : ContainerPlugin<SequenceErase> {
  static void enqueue(const Call& call) {
    const Containers containers(call);
    const int64_t position = position_in_sequence(call, 1, false);
    containers.append_items(0, 0, 0, position);
    containers.append_items(0, 0, position + 1, containers.count(0));
  }
};

struct SequenceAt : ContainerPlugin<SequenceAt> {
  static void enqueue(const Call& call) {
    give_item(call, Containers(call).item(0, position_in_sequence(call, 1, false)));
  }
};

struct SequenceLength : ContainerPlugin<SequenceLength> {
  static void enqueue(const Call& call) {
    *call.output().data<int64_t>() = Containers(call).count(0);
  }
};

// Walks `length` indices along the middle axis, in a part and in the whole that holds it.
StridedLoop part_loop(const AxisSplit& whole, int64_t length, bool part_is_target) {
  const int64_t of_part = length * whole.inner;
  const int64_t of_whole = whole.length * whole.inner;
  return StridedLoop(
      {{whole.outer, {part_is_target ? of_part : of_whole, part_is_target ? of_whole : of_part}},
       {of_part, {1, 1}}});
}

class SplitToSequence : public ContainerPlugin<SplitToSequence, SplitToSequenceParam> {
 public:
  void enqueue(const Call& call) const {
    const Tensor x = call.input(0);
    const int axis = normalize_axis(param().axis, x.rank());
    const AxisSplit whole = split_at(x, axis);

    int64_t start = 0;
    for (const int64_t length : part_lengths(call, whole.length)) {
      Integers dims = x.dims().to_vector();
      dims[axis] = length;
      if (!call.has_input(1) && !param().keepdims) {
        dims.erase(dims.begin() + axis);
      }
      cpu::copy_strided(part_loop(whole, length, true), element_bytes(x),
                        advance(x.raw(), start * whole.inner * element_bytes(x)),
                        Containers(call).append_new(0, dims).raw(), parallel_of(call));
      start += length;
    }
  }

 private:
  static Integers part_lengths(const Call& call, int64_t total) {
    Integers lengths = input_or_field(call, 1, {1});
    if (call.has_input(1) && call.input(1).rank() == 1) {
      for (const int64_t length : lengths) {
        require(0 <= length && length <= total, "the parts must add up to the axis's size");
        total -= length;
      }
      require(total == 0, "the parts must add up to the axis's size");
      return lengths;
    }

    const int64_t each = lengths[0];
    require(each > 0, "split is ", each, ", but must be positive");
    lengths.assign(total / each, each);
    if (total % each != 0) {
      lengths.push_back(total % each);
    }
    return lengths;
  }
};

class ConcatFromSequence : public ContainerPlugin<ConcatFromSequence, ConcatFromSequenceParam> {
 public:
  void enqueue(const Call& call) const {
    const Containers containers(call);
    require(containers.count(0) > 0, "an empty sequence cannot be concatenated");
    const int rank = containers.item(0, 0).rank() + (param().new_axis ? 1 : 0);
    const int axis = normalize_axis(param().axis, rank);

    Integers dims = dims_of(containers.item(0, 0), axis);
    Integers starts = {0};
    for (int64_t index = 0; index < containers.count(0); ++index) {
      Integers own = dims_of(containers.item(0, index), axis);
      require(own.size() == dims.size(), "item ", index, " has another rank than the first");
      starts.push_back(starts.back() + own[axis]);
      own[axis] = dims[axis];
      require(own == dims, "item ", index, " does not fit the first one's shape");
    }
    dims[axis] = starts.back();

    const OutputTensor y = call.allocate_output(0, dims);
    const AxisSplit whole = split_at(y, axis);
    for (int64_t index = 0; index < containers.count(0); ++index) {
      cpu::copy_strided(part_loop(whole, starts[index + 1] - starts[index], false),
                        element_bytes(y), containers.item(0, index).raw(),
                        advance(y.raw(), starts[index] * whole.inner * element_bytes(y)),
                        parallel_of(call));
    }
  }

 private:
  Integers dims_of(const Tensor& item, int axis) const {
    Integers dims = item.dims().to_vector();
    if (param().new_axis) {
      dims.insert(dims.begin() + min(axis, item.rank()), 1);
    }
    return dims;
  }
};

REGISTER_PLUGIN(SequenceEmpty, "", "SequenceEmpty").accepts(movable_types());
REGISTER_PLUGIN(SequenceConstruct, "", "SequenceConstruct").accepts(movable_types());
REGISTER_PLUGIN(SequenceInsert, "", "SequenceInsert").accepts(movable_types());
REGISTER_PLUGIN(SequenceErase, "", "SequenceErase").accepts(movable_types());
REGISTER_PLUGIN(SequenceAt, "", "SequenceAt").accepts(movable_types());
REGISTER_PLUGIN(SequenceLength, "", "SequenceLength").accepts(movable_types());
REGISTER_PLUGIN(SplitToSequence, "", "SplitToSequence").accepts(movable_types());
REGISTER_PLUGIN(ConcatFromSequence, "", "ConcatFromSequence").accepts(movable_types());

}  // namespace
}  // namespace mini_infer::cpu_packs
