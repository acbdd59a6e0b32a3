// The operators on sequences and on optionals.
#include "plugin_packs/common/onnx/containers.h"

namespace mini_infer::onnx_ops {
namespace {

// The output is a tensor whose sizes only a run will tell.
void set_late_tensor(ShapeContext& node, DataType dtype, int rank) {
  if (rank == kLateRank) {
    node.set_late_rank(0, dtype);
  } else {
    node.set_output(0, dtype, node.late_shape(rank));
  }
}

// Input 0 is a sequence if `takes_sequence`, and all other inputs are tensors.
void require_kinds(Node node, bool takes_sequence) {
  for (int index = 0; index < node.input_count(); ++index) {
    const bool is_sequence = takes_sequence && index == 0;
    const Value input = node.input(index);
    require(!input || kind_of(input) == (is_sequence ? MI_KIND_SEQUENCE : MI_KIND_TENSOR), "input ",
            index, " must be a ", is_sequence ? "sequence" : "tensor");
  }
}

void require_position(const ShapeContext& node, int input) {
  require_type(node, input, TypeClass::kIndex);
  require_scalar(node, input);
}

// The output is a sequence of the items of the first `count` inputs.
void set_joined_sequence(ShapeContext& node, int count) {
  int rank = item_rank(node.input(0));
  for (int index = 1; index < count; ++index) {
    rank = item_rank(node.input(index)) == rank ? rank : kLateRank;
  }
  set_container(node, 0, MI_KIND_SEQUENCE, common_type(node, TypeClass::kAny, 0, count), rank);
}

struct SequenceEmptyParam {
  int64_t dtype = MI_FLOAT32;

  void fields(Fields& field) { field("dtype", dtype); }
};

void infer_sequence_empty(ShapeContext& node, const SequenceEmptyParam& param) {
  set_container(node, 0, MI_KIND_SEQUENCE, type_from_code(param.dtype), kLateRank);
}

void infer_sequence_construct(ShapeContext& node) {
  require_kinds(node, false);
  set_joined_sequence(node, node.input_count());
}

void infer_sequence_insert(ShapeContext& node) {
  require_kinds(node, true);
  require_position(node, 2);
  set_joined_sequence(node, 2);
}

void infer_sequence_erase(ShapeContext& node) {
  require_kinds(node, true);
  require_position(node, 1);
  set_joined_sequence(node, 1);
}

void infer_sequence_at(ShapeContext& node) {
  require_kinds(node, true);
  require_position(node, 1);
  set_late_tensor(node, node.input(0).dtype(), item_rank(node.input(0)));
}

void infer_sequence_length(ShapeContext& node) {
  require_kinds(node, true);
  node.set_output(0, DataType::kInt64, {});
}

void infer_split_to_sequence(ShapeContext& node, const SplitToSequenceParam& param) {
  const Value x = node.input(0);
  require_kinds(node, false);
  require_type(node, 1, TypeClass::kIndex);
  require_rank(node, 1, 0, 1);
  normalize_axis(param.axis, x.rank());
  set_container(node, 0, MI_KIND_SEQUENCE, x.dtype(),
                x.rank() - (node.input(1) || param.keepdims ? 0 : 1));
}

void infer_concat_from_sequence(ShapeContext& node, const ConcatFromSequenceParam& param) {
  require_kinds(node, true);
  const int rank = item_rank(node.input(0));
  set_late_tensor(node, node.input(0).dtype(),
                  rank != kLateRank && param.new_axis ? rank + 1 : rank);
}

struct OptionalParam {
  Integers type;  // The kind and the element type, for a node without an input.

  void fields(Fields& field) { field("type", type); }
};

void infer_optional(ShapeContext& node, const OptionalParam& param) {
  const Value x = node.input(0);
  require(x || param.type.size() == 2, "it needs an input or the field 'type'");
  const bool of_sequence = holds_sequence(x ? kind_of(x) : param.type[0]);
  set_container(node, 0, of_sequence ? MI_KIND_OPTIONAL_SEQUENCE : MI_KIND_OPTIONAL,
                x ? x.dtype() : type_from_code(param.type[1]), x ? item_rank(x) : kLateRank);
}

void infer_optional_has_element(ShapeContext& node) {
  const Value x = node.input(0);
  if (x && kind_of(x) >= MI_KIND_OPTIONAL) {
    node.set_output(0, DataType::kBool, {});
  } else {
    node.set_output(0, DataType::kBool, {}, {x ? 1 : 0});
  }
}

void infer_optional_get_element(ShapeContext& node) {
  const Value x = node.input(0);
  if (holds_sequence(kind_of(x))) {
    set_container(node, 0, MI_KIND_SEQUENCE, x.dtype(), item_rank(x));
  } else if (kind_of(x) == MI_KIND_OPTIONAL) {
    set_late_tensor(node, x.dtype(), item_rank(x));
  } else {
    node.set_output(0, x);
  }
}

REGISTER_SCHEMA("", "SequenceEmpty", infer_sequence_empty)
    .versions(11)
    .inputs(0)
    .containers()
    .accepts(movable_types());
REGISTER_SCHEMA("", "SequenceConstruct", infer_sequence_construct)
    .versions(11)
    .inputs(1, kUnbounded)
    .containers()
    .accepts(movable_types());
REGISTER_SCHEMA("", "SequenceInsert", infer_sequence_insert)
    .versions(11)
    .inputs(2, 3)
    .containers()
    .accepts(movable_types());
REGISTER_SCHEMA("", "SequenceErase", infer_sequence_erase)
    .versions(11)
    .inputs(1, 2)
    .containers()
    .accepts(movable_types());
REGISTER_SCHEMA("", "SequenceAt", infer_sequence_at)
    .versions(11)
    .inputs(2)
    .containers()
    .accepts(movable_types());
REGISTER_SCHEMA("", "SequenceLength", infer_sequence_length)
    .versions(11)
    .containers()
    .accepts(movable_types());
REGISTER_SCHEMA("", "SplitToSequence", infer_split_to_sequence)
    .versions(11)
    .inputs(1, 2)
    .containers()
    .accepts(movable_types());
REGISTER_SCHEMA("", "ConcatFromSequence", infer_concat_from_sequence)
    .versions(11)
    .containers()
    .accepts(movable_types());
REGISTER_SCHEMA("", "Optional", infer_optional)
    .versions(15)
    .inputs(0, 1)
    .containers()
    .accepts(movable_types());
REGISTER_SCHEMA("", "OptionalHasElement", infer_optional_has_element)
    .versions(15)
    .inputs(0, 1)
    .containers()
    .accepts(movable_types());
REGISTER_SCHEMA("", "OptionalGetElement", infer_optional_get_element)
    .versions(15)
    .containers()
    .accepts(movable_types());

}  // namespace
}  // namespace mini_infer::onnx_ops
