// Deformable convolutions and grid_sampler, which ONNX has since made standard.
#include "plugin_packs/common/onnx/grids.h"
#include "plugin_packs/common/onnx/window.h"
#include "plugin_packs/detection_ops/registration.h"

namespace mini_infer::detection_ops {
namespace {

struct DeformedParam : PluginName {
  Integers stride = {1, 1};
  Integers padding = {0, 0};
  Integers dilation = {1, 1};

  // Under MMCV's names or TensorRT's.
  std::optional<int64_t> groups;
  std::optional<int64_t> group;
  std::optional<int64_t> deform_groups;
  std::optional<int64_t> deformable_group;

  bool bias = false;
  int64_t im2col_step = 32;  // Only divides MMCV's work.

  void fields(Fields& field) {
    PluginName::fields(field);
    field("stride", stride);
    field("padding", padding);
    field("dilation", dilation);
    field("groups", groups);
    field("group", group);
    field("deform_groups", deform_groups);
    field("deformable_group", deformable_group);
    field("bias", bias);
    field("im2col_step", im2col_step);
  }
};

// The inputs are the image, the offsets, a mask if it is modulated, the weights, and perhaps a
// bias.
bool is_modulated(Node node) {
  return node.op_type() != "MMCVDeformConv2d";
}

Value weights_of(Node node) {
  return node.input(is_modulated(node) ? 3 : 2);
}

// DeformConv's rule checks the rest.
void infer_deformed(ShapeContext& node, const DeformedParam& param) {
  const DataType dtype = common_type(node, TypeClass::kFloat);
  for (int input = 0; input < (is_modulated(node) ? 4 : 3); ++input) {
    require_rank(node, input, 4);
  }
  require(param.padding.size() == 2 || param.padding.size() == 4,
          "padding must have 2 or 4 numbers");
  require(!param.bias, "the field 'bias' must be 0: a bias is an input");

  const Value offsets = node.input(1);
  node.set_output(0, dtype,
                  {node.input(0).dim(0), weights_of(node).dim(0), offsets.dim(2), offsets.dim(3)});
}

void translate_deformed(Node node, Builder& build) {
  const auto given = node.param<DeformedParam>();
  const Integers& pads = given.padding;

  DeformConvParam param;
  param.strides = given.stride;
  param.dilations = given.dilation;
  param.group = given.groups.value_or(given.group.value_or(1));
  param.offset_group = given.deform_groups.value_or(given.deformable_group.value_or(1));

  // With four, mmdeploy has written both ends of one axis, and then of the other.
  param.pads = pads.size() == 2 ? Integers{pads[0], pads[1], pads[0], pads[1]}
                                : Integers{pads[0], pads[2], pads[1], pads[3]};

  const Value mask = is_modulated(node) ? node.input(2) : Value();
  build.replace(
      node.output(),
      build.op("DeformConv", {node.input(0), weights_of(node), node.input(1), node.input(4), mask},
               param));
}

void add_modulated(const char* domain, const char* op_type) {
  add_schema(domain, op_type, infer_deformed).inputs(4, 5);
  add_translation(domain, op_type, translate_deformed);
}

void add_unmodulated(const char* domain, const char* op_type) {
  add_schema(domain, op_type, infer_deformed).inputs(3);
  add_translation(domain, op_type, translate_deformed);
}

template <bool kIsModulated>
void deformed_example(Example& example, const Operator& op) {
  std::vector inputs = {example.input({2, 3, 7, 6}), example.input({2, 18, 5, 4})};
  if (kIsModulated) {
    inputs.push_back(example.input({2, 9, 5, 4}));
  }
  inputs.push_back(example.input({5, 3, 3, 3}));
  example.patch().add_node(op, inputs);
}

DEFINE_OPERATOR(kTensorRt, "ModulatedDeformConv2d", add_modulated, deformed_example<true>);
DEFINE_OPERATOR(kOpenMmLab, "MMCVModulatedDeformConv2d", add_modulated, deformed_example<true>);
DEFINE_OPERATOR(kOpenMmLab, "MMCVDeformConv2d", add_unmodulated, deformed_example<false>);

// The numbers are PyTorch's.
struct GridSamplerParam : PluginName {
  int64_t interpolation_mode = 0;
  int64_t padding_mode = 0;
  bool align_corners = false;

  void fields(Fields& field) {
    PluginName::fields(field);
    field("interpolation_mode", interpolation_mode);
    field("padding_mode", padding_mode);
    field("align_corners", align_corners);
  }
};

constexpr std::array kInterpolations = {"linear", "nearest", "cubic"};
constexpr std::array kPaddings = {"zeros", "border", "reflection"};

void infer_grid_sampler(ShapeContext& node, const GridSamplerParam& param) {
  require_rank(node, 0, 4, 5);
  require_rank(node, 1, node.input(0).rank());
  require(0 <= param.interpolation_mode && param.interpolation_mode < std::ssize(kInterpolations),
          "interpolation_mode must be 0, 1 or 2");
  require(0 <= param.padding_mode && param.padding_mode < std::ssize(kPaddings),
          "padding_mode must be 0, 1 or 2");

  Shape shape = node.input(1).shape();
  shape.pop_back();
  shape.insert(shape.begin() + 1, node.input(0).dim(1));
  node.set_output(0, node.input(0).dtype(), shape);
}

void translate_grid_sampler(Node node, Builder& build) {
  const auto given = node.param<GridSamplerParam>();
  const GridSampleParam param{kInterpolations[given.interpolation_mode],
                              kPaddings[given.padding_mode], given.align_corners};
  build.replace(node.output(), build.op("GridSample", {node.input(0), node.input(1)}, param));
}

void add_grid_sampler(const char* domain, const char* op_type) {
  add_schema(domain, op_type, infer_grid_sampler).inputs(2);
  add_translation(domain, op_type, translate_grid_sampler);
}

void grid_sampler_example(Example& example, const Operator& op) {
  example.patch().add_node(op, {example.input({2, 3, 7, 6}), example.input({2, 5, 4, 2})});
}

DEFINE_OPERATOR(kOpenMmLab, "grid_sampler", add_grid_sampler, grid_sampler_example);

}  // namespace
}  // namespace mini_infer::detection_ops
