// GridSample, deformable attention and RoiAlign. Coordinates are float32 at every precision, since
// a 16-bit float could be off by pixels.
#include "kernels/cuda/detection/sampling.h"

#include "plugin_packs/common/detection/attention.h"
#include "plugin_packs/common/detection/regions.h"
#include "plugin_packs/common/onnx/grids.h"
#include "plugin_packs/cuda_detection/glue.h"

namespace mini_infer::cuda_packs {
namespace {

using Pooling = cuda::RoiAlign::Pooling;

cuda::IndexList index_list(const Tensor& tensor) {
  return {tensor.raw(), type_of(tensor)};
}

class GridSample : public GpuPlugin<GridSample, GridSampleParam> {
 public:
  using Types = Floats;

  bool accept(Node node) {
    sampling_ = param().sampling();
    return node.input(0).rank() - 2 <= cuda::GridSample::kMostAxes &&
           Floats::contains(node.input(1).dtype());
  }

  static void formats(Formats& formats) { formats.add().input(1, DataType::kFloat32); }

  template <class T>
  void enqueue(const Call& call) const {
    const Tensor x = call.input(0);
    const OutputTensor y = call.output();
    cuda::grid_sample(
        {sampling_, kType<T>, y.size(2, y.rank()), x.raw(), call.input(1).data<float>(), y.raw()},
        x.dims().to_vector(), get_cuda_stream(call));
  }

 private:
  GridSampling sampling_;
};

REGISTER_PLUGIN(GridSample, "", "GridSample");

struct DeformableAttention : GpuPlugin<DeformableAttention, DeformableAttentionParam> {
  using Types = Floats;

  static void formats(Formats& formats) { formats.add().input(kLocations, DataType::kFloat32); }

  template <class T>
  void enqueue(const Call& call) const {
    const Tensor values = call.input(kValues);
    const Tensor weights = call.input(kWeights);
    cuda::attend({.type = kType<T>,
                  .batch = values.dim(0),
                  .pixels = int_dim(values, 1),
                  .queries = int_dim(weights, 1),
                  .heads = int_dim(values, 2),
                  .head_size = int_dim(values, 3),
                  .levels = int_dim(weights, 3),
                  .points = int_dim(weights, 4),
                  .level_shapes = index_list(call.input(kLevelShapes)),
                  .level_starts = index_list(call.input(kLevelStarts)),
                  .values = values.raw(),
                  .locations = call.input(kLocations).data<float>(),
                  .weights = weights.raw(),
                  .output = call.output().raw(),
                  .fault = index_fault(call)},
                 get_cuda_stream(call));
  }
};

MINI_INFER_ON_LOAD add_in_domains<DeformableAttention>(kTensorRt,
                                                       "MultiscaleDeformableAttnPlugin_TRT");
MINI_INFER_ON_LOAD add_in_domains<DeformableAttention>(kOpenMmLab,
                                                       "MMCVMultiScaleDeformableAttention");

void add_level(cuda::RoiAlign& work, const Tensor& map, float scale) {
  work.batch = int_dim(map, 0);
  work.levels[work.level_count++] = {map.raw(), int_dim(map, 2), int_dim(map, 3), scale};
}

void align_boxes(cuda::RoiAlign work, const Call& call, int boxes, cudaStream_t stream) {
  const OutputTensor y = call.output();
  work.type = type_of(y);
  work.box_count = y.dim(0);
  work.channels = int_dim(y, 1);
  work.bins_down = int_dim(y, 2);
  work.bins_across = int_dim(y, 3);
  work.boxes = call.input(boxes).data<float>();
  work.output = y.raw();
  work.fault = index_fault(call);
  cuda::roi_align(work, stream);
}

class RoiAlign : public GpuPlugin<RoiAlign, RoiAlignParam> {
 public:
  using Types = Floats;

  bool accept(Node node) {
    settings_ = {.pooling = param().averages() ? Pooling::kAverage : Pooling::kLargestPixel,
                 .sampling_ratio = param().sampling_ratio,
                 .half_pixel = param().is_half_pixel(node.version())};
    return true;
  }

  static void formats(Formats& formats) { formats.add(kChannelsLast).input(1, DataType::kFloat32); }

  template <class T>
  void enqueue(const Call& call) const {
    cuda::RoiAlign work = settings_;
    work.images = index_list(call.input(2));
    add_level(work, call.input(0), param().spatial_scale);
    align_boxes(work, call, 1, get_cuda_stream(call));
  }

 private:
  cuda::RoiAlign settings_;
};

REGISTER_PLUGIN(RoiAlign, "", "RoiAlign");

// Its average is translated into ONNX's.
struct MmcvAlign : GpuPlugin<MmcvAlign, MmcvAlignParam> {
  using Types = Floats;

  bool accept(Node /*node*/) const { return !param().averages(); }

  static void formats(Formats& formats) { RoiAlign::formats(formats); }

  template <class T>
  void enqueue(const Call& call) const {
    cuda::RoiAlign work{.pooling = Pooling::kLargestPoint,
                        .sampling_ratio = param().sampling_ratio,
                        .half_pixel = param().aligned};
    add_level(work, call.input(0), param().spatial_scale);
    align_boxes(work, call, 1, get_cuda_stream(call));
  }
};

MINI_INFER_ON_LOAD add_in_domains<MmcvAlign>(kOpenMmLab, "MMCVRoiAlign");

struct PyramidAlign : GpuPlugin<PyramidAlign, PyramidParam> {
  using Types = Floats;

  // The boxes come first.
  static constexpr int kTypedInput = 1;

  static bool accept(Node node) { return node.input_count() - 1 <= cuda::RoiAlign::kMostLevels; }

  static void formats(Formats& formats) { formats.add(kChannelsLast).input(0, DataType::kFloat32); }

  template <class T>
  void enqueue(const Call& call) const {
    cuda::RoiAlign work{.pooling = param().averages ? Pooling::kAverage : Pooling::kLargestPoint,
                        .sampling_ratio = param().sampling_ratio,
                        .half_pixel = param().aligned,
                        .finest_side = static_cast<float>(param().finest_scale),
                        .box_factor = param().roi_scale_factor};
    for (int level = 1; level < call.input_count(); ++level) {
      add_level(work, call.input(level), 1 / param().featmap_strides[level - 1]);
    }
    align_boxes(work, call, 0, get_cuda_stream(call));
  }
};

MINI_INFER_ON_LOAD add_in_domains<PyramidAlign>(kOpenMmLab, "MMCVMultiLevelRoiAlign");

}  // namespace
}  // namespace mini_infer::cuda_packs
