// RoiAlign, as TensorRT, MMCV and mmdeploy have it.
#include "plugin_packs/common/detection/regions.h"
#include "kernels/cpu/detection/pyramid_regions.h"
#include "plugin_packs/detection_ops/registration.h"

namespace mini_infer::detection_ops {
namespace {

void set_pooled_output(ShapeContext& node, const BinsParam& param, int map, int boxes,
                       int64_t box_length) {
  require_type(node, map, TypeClass::kFloat);
  require_rank(node, map, 4);
  require_rank(node, boxes, 2);
  require_shape(node, boxes, {node.input(boxes).dim(0), box_length});
  require(param.output_height > 0 && param.output_width > 0, "the output's size must be positive");
  node.set_output(
      0, node.input(map).dtype(),
      {node.input(boxes).dim(0), node.input(map).dim(1), param.output_height, param.output_width});
}

// ONNX's operator, with numbers in place of its words.
struct TensorRtAlignParam : BinsParam {
  bool half_pixel = true;
  bool averages = true;
  float spatial_scale = 1;

  void fields(Fields& field) {
    BinsParam::fields(field);
    field("coordinate_transformation_mode", half_pixel);
    field("mode", averages);
    field("spatial_scale", spatial_scale);
  }
};

void infer_tensorrt_align(ShapeContext& node, const TensorRtAlignParam& param) {
  set_pooled_output(node, param, 0, 1, 4);
}

void translate_tensorrt_align(Node node, Builder& build) {
  const auto param = node.param<TensorRtAlignParam>();
  build.replace(node.output(),
                build.op("RoiAlign", {node.input(0), node.input(1), node.input(2)},
                         param.as_standard(param.half_pixel, param.averages, param.spatial_scale)));
}

void add_tensorrt_align(const char* domain, const char* op_type) {
  add_schema(domain, op_type, infer_tensorrt_align).inputs(3);
  add_translation(domain, op_type, translate_tensorrt_align);
}

void tensorrt_align_example(Example& example, const Operator& op) {
  example.patch().add_node(op,
                           {example.input({2, 3, 7, 6}), example.input<float>({2, 4}, {1, 0, 5, 4}),
                            example.input<int32_t>({2}, {1, 0})});
}

DEFINE_OPERATOR(kTensorRt, "ROIAlign_TRT", add_tensorrt_align, tensorrt_align_example);

cpu::Images<const float> map_of(const Tensor& map) {
  return {map.data<float>(), map.dim(0), map.dim(1), {map.dims().data() + 2, 2}};
}

void align_boxes(const Call& call, const cpu::PyramidAlignment& pyramid, const Tensor& boxes) {
  const int64_t batch = pyramid.levels[0].map.batch;
  for (int64_t box = 0; box < boxes.dim(0); ++box) {
    const float item = boxes.view<float, 2>()(box, 0);
    require(0 <= item && item < static_cast<float>(batch), "box ", box, " is in image ", item,
            ", but the batch has ", batch);
  }

  const OutputTensor y = call.output();
  const cpu::Images<float> output{y.data<float>(), y.dim(0), y.dim(1), {y.dims().data() + 2, 2}};
  require(cpu::align_in_pyramid(pyramid, boxes.data<float>(), output, cpu::parallel_of(call)),
          "a box is not finite, or its bins are too large to sample");
}

// Its average is ONNX's, but its maximum is not.
struct MmcvAlign : CPUPlugin<MmcvAlign, MmcvAlignParam> {
  static void infer_output_shapes(ShapeContext& node) {
    common_type(node, TypeClass::kFloat);
    set_pooled_output(node, node.param<Param>(), 0, 1, 5);
  }

  bool accept(Node /*node*/) const { return !param().averages(); }

  void enqueue(const Call& call) const {
    const cpu::PyramidAlignment pyramid{.levels = {{map_of(call.input(0)), param().spatial_scale}},
                                        .alignment = {.sampling_ratio = param().sampling_ratio,
                                                      .half_pixel = param().aligned,
                                                      .averages = false}};
    align_boxes(call, pyramid, call.input(1));
  }
};

void translate_mmcv_average(Node node, Builder& build) {
  if (const auto param = node.param<MmcvAlignParam>(); param.averages()) {
    const Value boxes = node.input(1);
    const Value items = build.reshape(build.slice(boxes, 1, 0, 1), {boxes.dim(0)});
    build.replace(
        node.output(),
        build.op("RoiAlign",
                 {node.input(0), build.slice(boxes, 1, 1, 4), build.cast(items, DataType::kInt64)},
                 param.as_standard(param.aligned, true, param.spatial_scale)));
  }
}

void add_mmcv_align(const char* domain, const char* op_type) {
  add_plugin<MmcvAlign>(domain, op_type).inputs(2);
  add_translation(domain, op_type, translate_mmcv_average);
}

Value some_boxes(Example& example) {
  return example.constant<float>({3, 5}, {1, 0, 1, 5, 4, 0, 2, 2, 30, 20, 0, -1, 0, 3, 2.5});
}

void mmcv_align_example(Example& example, const Operator& op) {
  for (const char* mode : {"avg", "max"}) {
    MmcvAlignParam param;
    param.mode = mode;
    param.output_width = 3;
    example.patch().add_node(op, {example.input({2, 3, 7, 6}), some_boxes(example)}, param);
  }
}

DEFINE_OPERATOR(kOpenMmLab, "MMCVRoiAlign", add_mmcv_align, mmcv_align_example);

// The boxes come first, and then a map for each level.
struct PyramidAlign : CPUPlugin<PyramidAlign, PyramidParam> {
  static void infer_output_shapes(ShapeContext& node, const Param& param) {
    common_type(node, TypeClass::kFloat);
    set_pooled_output(node, param, 1, 0, 5);
    require(std::ssize(param.featmap_strides) == node.input_count() - 1,
            "featmap_strides must have a stride for each map");
    require(param.finest_scale > 0, "finest_scale must be positive");

    for (int level = 1; level < node.input_count(); ++level) {
      const Value map = node.input(level);
      require(map && param.featmap_strides[level - 1] > 0,
              "each level needs a map, and a stride above 0");
      require_rank(node, level, 4);
      require_shape(node, level,
                    {node.input(1).dim(0), node.input(1).dim(1), map.dim(2), map.dim(3)});
    }
  }

  void enqueue(const Call& call) const {
    cpu::PyramidAlignment pyramid{.alignment = {.sampling_ratio = param().sampling_ratio,
                                                .half_pixel = param().aligned,
                                                .averages = param().averages},
                                  .finest_side = static_cast<float>(param().finest_scale),
                                  .box_factor = param().roi_scale_factor};
    for (int level = 1; level < call.input_count(); ++level) {
      pyramid.levels.push_back({map_of(call.input(level)), 1 / param().featmap_strides[level - 1]});
    }
    align_boxes(call, pyramid, call.input(0));
  }
};

void add_pyramid_align(const char* domain, const char* op_type) {
  add_plugin<PyramidAlign>(domain, op_type).inputs(2, kUnbounded);
}

void pyramid_example(Example& example, const Operator& op) {
  PyramidParam param;
  param.featmap_strides = {2, 4};
  param.finest_scale = 4;
  param.output_height = 2;
  example.patch().add_node(
      op, {some_boxes(example), example.input({2, 3, 14, 12}), example.input({2, 3, 7, 6})}, param);
}

DEFINE_OPERATOR(kOpenMmLab, "MMCVMultiLevelRoiAlign", add_pyramid_align, pyramid_example);

}  // namespace
}  // namespace mini_infer::detection_ops
