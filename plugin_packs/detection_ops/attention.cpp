// Multi-scale deformable attention, as in Deformable DETR, DINO and RT-DETR.
#include "plugin_packs/common/detection/attention.h"
#include "kernels/cpu/detection/deformable_attention.h"
#include "plugin_packs/detection_ops/registration.h"

namespace mini_infer::detection_ops {
namespace {

constexpr const char* kLevelOutside = "a level does not lie within the values";

// Where planning knows the levels, it checks them for every device.
void require_levels_within_values(const ShapeContext& node) {
  const auto shapes = node.input(kLevelShapes).elements();
  const auto starts = node.input(kLevelStarts).elements();
  for (size_t level = 0; shapes && starts && level < starts->size(); ++level) {
    const Dim height = (*shapes)[2 * level];
    const Dim width = (*shapes)[2 * level + 1];
    node.require(min(min(height, width), (*starts)[level]) >= 0, kLevelOutside);
    node.require((*starts)[level] + height * width <= node.input(kValues).dim(1), kLevelOutside);
  }
}

struct DeformableAttention : CPUPlugin<DeformableAttention, DeformableAttentionParam> {
  static void infer_output_shapes(ShapeContext& node) {
    const Value values = node.input(kValues);
    require_rank(node, kValues, 4);
    require_rank(node, kWeights, 5);
    require_type(node, kValues, TypeClass::kFloat);
    require_type(node, kLevelShapes, TypeClass::kIndex);
    require_type(node, kLevelStarts, TypeClass::kIndex);
    require(common_type(node, TypeClass::kFloat, kLocations) == values.dtype(),
            "the values, the locations and the weights must have one type");

    Shape points = node.input(kWeights).shape();
    points[0] = values.dim(0);
    points[2] = values.dim(2);
    require_shape(node, kWeights, points);
    points.emplace_back(2);
    require_shape(node, kLocations, points);
    require_shape(node, kLevelShapes, {points[3], 2});
    require_vector(node, kLevelStarts, points[3], "level");
    require_levels_within_values(node);

    // TensorRT's plugin keeps the heads apart, and MMCV's joins them.
    const bool joins_heads = node.op_type() == "MMCVMultiScaleDeformableAttention";
    node.set_output(0, values.dtype(),
                    joins_heads ? Shape{points[0], points[1], values.dim(2) * values.dim(3)}
                                : Shape{points[0], points[1], values.dim(2), values.dim(3)});
  }

  static void enqueue(const Call& call) {
    // A float must hold each row's and column's number exactly.
    constexpr int64_t kLongestSide = 1 << 24;

    const Tensor values = call.input(kValues);
    const Tensor weights = call.input(kWeights);
    cpu::DeformableAttention work{.batch = values.dim(0),
                                  .pixels = values.dim(1),
                                  .queries = weights.dim(1),
                                  .heads = values.dim(2),
                                  .head_size = values.dim(3),
                                  .points = weights.dim(4),
                                  .values = values.data<float>(),
                                  .locations = call.input(kLocations).data<float>(),
                                  .weights = weights.data<float>(),
                                  .output = call.output().data<float>()};

    const Integers shapes = call.input(kLevelShapes).to_vector<int64_t>();
    const Integers starts = call.input(kLevelStarts).to_vector<int64_t>();
    for (size_t level = 0; level < starts.size(); ++level) {
      const int64_t height = shapes[2 * level];
      const int64_t width = shapes[2 * level + 1];
      require(std::min({height, width, starts[level]}) >= 0 &&
                  std::max(height, width) <= kLongestSide &&
                  height * width <= work.pixels - starts[level],
              kLevelOutside);
      work.levels.push_back({height, width, starts[level]});
    }
    cpu::attend(work, cpu::parallel_of(call));
  }
};

// One of the two neighbours of each point along an axis.
struct Neighbour {
  Value index;
  Value weight;
  Value is_inside;
};

// Axis 0 is x. Each result is [batch, queries, heads, levels, points].
std::array<Neighbour, 2> neighbours_along(Builder& build, Node node, int axis, Value sizes) {
  const Value locations = node.input(kLocations);
  const Value along =
      build.reshape(build.slice(locations, -1, axis, 1), node.input(kWeights).shape());
  const Value size = build.cast(sizes, DataType::kFloat32);

  const Value pixel = build.op("Sub", build.op("Mul", {build.widen(along), size}), 0.5);
  const Value before = build.op("Floor", {pixel});
  const Value fraction = build.op("Sub", {pixel, before});

  const auto neighbour = [&](Value index, Value weight) {
    const Value is_inside =
        build.op("And", {build.op("GreaterOrEqual", index, 0), build.op("Less", {index, size})});
    const Value safe_index = build.op("Where", {is_inside, index, build.like(index, 0)});
    return Neighbour{build.cast(safe_index, DataType::kInt64), weight, is_inside};
  };
  return {neighbour(before, build.op("Sub", {build.like(fraction, 1), fraction})),
          neighbour(build.op("Add", before, 1), fraction)};
}

// For a device that has no plugin: the values become a table of heads, and each corner a Gather.
void spell_out_attention(Node node, Builder& build) {
  const Value values = node.input(kValues);
  if (values.dtype() == DataType::kFloat64) {
    return;
  }
  const Dim batch = values.dim(0);
  const Dim heads = values.dim(2);
  const Shape each_level = {node.input(kLevelStarts).dim(0), 1};

  const Value shapes = build.cast(node.input(kLevelShapes), DataType::kInt64);
  const Value widths = build.slice(shapes, 1, 1, 1);
  const auto columns = neighbours_along(build, node, 0, widths);
  const auto rows = neighbours_along(build, node, 1, build.slice(shapes, 1, 0, 1));

  // Its last row is zeros, for the corners outside a map.
  const Dim table_rows = batch * values.dim(1) * heads;
  const Value table = build.pad(build.reshape(values, {table_rows, values.dim(3)}), 0, 0, 1);

  const Value starts =
      build.reshape(build.cast(node.input(kLevelStarts), DataType::kInt64), each_level);
  const Value first_pixels =
      build.add(build.op("Mul", {build.range(batch, 4), build.integer(values.dim(1))}), starts);

  Value sum;
  for (const Neighbour& row : rows) {
    const Value row_start = build.add(build.op("Mul", {row.index, widths}), first_pixels);
    const Value row_weight = build.op("Mul", {build.widen(node.input(kWeights)), row.weight});

    for (const Neighbour& column : columns) {
      const Value pixel = build.add(row_start, column.index);
      const Value inside =
          build.add(build.op("Mul", {pixel, build.integer(heads)}), build.range(heads, 2));
      const Value is_inside = build.op("And", {row.is_inside, column.is_inside});
      const Value place = build.op("Where", {is_inside, inside, build.integer(table_rows)});

      const Value weight =
          build.op("Unsqueeze", {build.op("Mul", {row_weight, column.weight}), build.list({-1})});
      const Value terms =
          build.op("Mul", {build.widen(build.op("Gather", {table, place})), weight});
      sum = build.add(build.reduce("ReduceSum", terms, {3, 4}, false), sum);
    }
  }
  build.replace(node.output(), sum);
}

void add_attention(const char* domain, const char* op_type) {
  add_plugin<DeformableAttention>(domain, op_type).inputs(5);
  add_decomposition(domain, op_type, spell_out_attention);
}

void attention_example(Example& example, const Operator& op) {
  const Value shapes = example.constant<int32_t>({2, 2}, {4, 5, 2, 3});
  const Value starts = example.constant<int32_t>({2}, {0, 20});
  const Value locations = example.op("Mul", example.input({2, 7, 3, 2, 4, 2}), 0.625);
  example.patch().add_node(op, {example.input({2, 26, 3, 9}), shapes, starts, locations,
                                example.input({2, 7, 3, 2, 4})});
}

DEFINE_OPERATOR(kTensorRt, "MultiscaleDeformableAttnPlugin_TRT", add_attention, attention_example);
DEFINE_OPERATOR(kOpenMmLab, "MMCVMultiScaleDeformableAttention", add_attention, attention_example);

}  // namespace
}  // namespace mini_infer::detection_ops
