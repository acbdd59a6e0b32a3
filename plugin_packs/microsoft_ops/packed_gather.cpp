// GatherBlockQuantized. The rows are picked first, so that the table stays packed.
#include "plugin_packs/microsoft_ops/codes.h"

namespace mini_infer::microsoft_ops {
namespace {

// A uint8 table holds several codes in each element, along its last axis.
struct PackedGatherParam {
  enum Input { kTable, kIndices, kScales, kZeroPoints };

  int64_t gather_axis = 0;
  int64_t quantize_axis = 1;
  int64_t block_size = 128;  // 0 is the whole axis.
  int64_t bits = 4;

  void fields(Fields& field) {
    field("gather_axis", gather_axis);
    field("quantize_axis", quantize_axis);
    field("block_size", block_size);
    field("bits", bits);
  }

  Shape table_shape(Value table) const {
    Shape shape = table.shape();
    if (table.dtype() == DataType::kUInt8) {
      shape.back() = shape.back() * (8 / bits);
    }
    return shape;
  }
};

void infer_packed_gather(ShapeContext& node, const PackedGatherParam& param) {
  using enum PackedGatherParam::Input;
  const Value table = node.input(kTable);
  require(is_small(table.dtype()) || table.dtype() == DataType::kUInt8, "the table is ",
          table.dtype(), ", but must be uint8 or a type of 4 or 8 bits");
  require_bits("bits", param.bits);
  require(param.block_size >= 0, "block_size is negative");
  require_type(node, kIndices, TypeClass::kIndex);
  require_type(node, kScales, TypeClass::kFloat);
  require_rank(node, kScales, table.rank());
  require_rank(node, kZeroPoints, table.rank());

  const int axis = normalize_axis(param.gather_axis, table.rank());
  const int blocked_axis = normalize_axis(param.quantize_axis, table.rank());
  refuse_if(table.dtype() == DataType::kUInt8 && param.bits < 8 && axis == table.rank() - 1,
            "gathering along the packed axis");
  require(!node.input(kZeroPoints) || node.input(kZeroPoints).dtype() == table.dtype(),
          "the zero points must have the table's type");

  Shape shape = param.table_shape(table);
  Shape blocks = shape;
  blocks[blocked_axis] =
      param.block_size > 0 ? ceil_divide(shape[blocked_axis], param.block_size) : 1;
  require_broadcasts(node, kScales, blocks);

  const Shape indices = node.input(kIndices).shape();
  shape.insert(shape.erase(shape.begin() + axis), indices.begin(), indices.end());
  node.set_output(0, node.input(kScales).dtype(), shape);
}

// Picks from the table and from its scales and zero points. The indices are flat, so all results
// have the table's rank.
class Picker {
 public:
  Picker(Node node, Builder& build)
      : build_(build),
        param_(node.param<PackedGatherParam>()),
        table_(node.input(PackedGatherParam::kTable)),
        shape_(param_.table_shape(table_)),
        axis_(normalize_axis(param_.gather_axis, table_.rank())),
        blocked_axis_(normalize_axis(param_.quantize_axis, table_.rank())) {
    const Value given = node.input(PackedGatherParam::kIndices);
    const Value flat = build.cast(build.reshape(given, {product(given.shape())}), DataType::kInt64);
    const Value size = build.integer(shape_[axis_]);
    const Value counted =
        build.op("Where", {build.op("Less", flat, 0), build.op("Add", {flat, size}), flat});
    is_inside_ = build.op(
        "And", {build.op("GreaterOrEqual", counted, 0), build.op("Less", {counted, size})});
    indices_ = build.op("Where", {is_inside_, counted, build.like(counted, 0)});
  }

  Value codes() { return pick(table_, indices_); }

  Value for_each_code(Value numbers) {
    if (numbers.dim(axis_).is(1) && !shape_[axis_].is(1)) {
      return spread(as_floats(numbers));
    }
    if (axis_ == blocked_axis_) {
      const Value size =
          param_.block_size > 0 ? build_.integer(param_.block_size) : build_.integer(shape_[axis_]);
      return pick(numbers, build_.op("Div", {indices_, size}));
    }
    return spread(pick(numbers, indices_));
  }

  // ONNX Runtime gives zeros for an index that is out of range.
  Value zero_outside(Value rows) {
    Shape shape(shape_.size(), 1);
    shape[axis_] = indices_.dim(0);
    return build_.op("Where", {build_.reshape(is_inside_, shape), rows, build_.like(rows, 0)});
  }

 private:
  Value gather(Value data, Value indices) {
    return build_.op("Gather", {data, indices}, with_field("axis", int64_t{axis_}));
  }

  Value as_floats(Value numbers) {
    return numbers.dtype() == DataType::kUInt8 ? unpack(build_, numbers, unsigned_type(param_.bits))
                                               : build_.cast(numbers, DataType::kFloat32);
  }

  // Gives float32. Devices gather only whole bytes.
  Value pick(Value numbers, Value indices) {
    const DataType type = numbers.dtype();
    if (!is_small(type)) {
      return as_floats(gather(numbers, indices));
    }

    const auto per_byte = static_cast<int64_t>(8 / type_storage(type).bits);
    if (!numbers.is_constant() || axis_ == numbers.rank() - 1 ||
        numbers.constant().dim(-1) % per_byte != 0) {
      const DataType wider = is_small_integer(type) ? DataType::kInt8 : DataType::kFloat32;
      return as_floats(gather(build_.cast(numbers, wider), indices));
    }

    const Tensor stored = numbers.constant();
    std::vector<int64_t> dims = stored.dims().to_vector();
    dims.back() /= per_byte;
    const Value bytes = build_.patch().add_constant<uint8_t>(dims, [&](uint8_t* data) {
      std::copy_n(static_cast<const uint8_t*>(stored.raw()), stored.bytes(), data);
    });
    return unpack(build_, gather(bytes, indices), type);
  }

  Value spread(Value numbers) {
    if (axis_ != blocked_axis_ && !numbers.dim(blocked_axis_).is(1)) {
      const int64_t size = param_.block_size > 0 ? param_.block_size : INT64_MAX;
      return spread_blocks(build_, numbers, blocked_axis_, shape_[blocked_axis_], size);
    }
    return numbers;
  }

  Builder& build_;
  PackedGatherParam param_;
  Value table_;
  Shape shape_;
  int axis_;
  int blocked_axis_;
  Value is_inside_;
  Value indices_;
};

void translate_packed_gather(Node node, Builder& build) {
  using enum PackedGatherParam::Input;
  Picker picker(node, build);

  Value steps = picker.codes();
  if (const Value zero_points = node.input(kZeroPoints)) {
    steps = build.op("Sub", {steps, picker.for_each_code(zero_points)});
  } else if (node.input(kTable).dtype() == DataType::kUInt8) {
    steps = build.op("Sub", steps, 1 << (node.param<PackedGatherParam>().bits - 1));
  }

  const Value rows = build.op("Mul", {steps, picker.for_each_code(node.input(kScales))});
  build.replace(node.output(), picker.zero_outside(rows));
}

REGISTER_OPERATOR("GatherBlockQuantized", infer_packed_gather, translate_packed_gather,
                  small_types())
    .inputs(3, 4);

}  // namespace
}  // namespace mini_infer::microsoft_ops
