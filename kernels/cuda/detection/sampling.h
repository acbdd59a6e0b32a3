// Reading images between their pixels, at places that the data gives.
#pragma once

#include "kernels/cuda/fault.h"
#include "kernels/cuda/window.h"
#include "kernels/grid_sampling.h"

namespace mini_infer::cuda {

// Of int32 or int64.
struct IndexList {
  const void* data = nullptr;
  Type type = Type::kInt64;
};

struct GridSample {
  static constexpr int kMostAxes = 3;

  GridSampling sampling;
  Type type;
  int64_t points;     // of each item
  const void* x;      // [batch, channels, ...]
  const float* grid;  // [batch, points, axes]: from -1 to 1, and the last axis first
  void* y;            // [batch, channels, points]
};

// The shape is that of x.
void grid_sample(const GridSample& work, const Shape& shape, cudaStream_t stream);

// What the taps of a deformable convolution see. Everything is channels-last.
struct DeformedTaps {
  Type type;
  int64_t batch;
  int channels;
  int groups;
  int offset_groups;
  WindowAxis height;
  WindowAxis width;

  const void* x;
  const void* offsets;  // for each output pixel [offset group, tap, 2]: down, then across
  const void* mask;     // optional: for each output pixel [offset group, tap]
  void* y;              // for each output pixel [group, tap, channel of the group]
};

void gather_taps(const DeformedTaps& work, cudaStream_t stream);

// Each query takes a weighted sum of points that it chooses in a pyramid of feature maps.
struct DeformableAttention {
  Type type;
  int64_t batch;
  int pixels;
  int queries;
  int heads;
  int head_size;
  int levels;
  int points;

  IndexList level_shapes;  // [levels, 2]: height and width
  IndexList level_starts;  // [levels]
  const void* values;      // [batch, pixels, heads, head_size]
  const float* locations;  // [batch, queries, heads, levels, points, 2]: x and y, from 0 to 1
  const void* weights;     // [batch, queries, heads, levels, points]
  void* output;            // [batch, queries, heads, head_size]
  IndexFault* fault;
};

void attend(const DeformableAttention& work, cudaStream_t stream);

// With several maps, a box is read from the one that suits its size. The maps and the output are
// channels-last.
struct RoiAlign {
  static constexpr int kMostLevels = 8;

  // ONNX's maximum is over the weighted pixels, and MMCV's over the interpolated points.
  enum class Pooling { kAverage, kLargestPixel, kLargestPoint };

  struct Level {
    const void* map;
    int height;
    int width;
    float scale;
  };

  Pooling pooling = Pooling::kAverage;
  int64_t sampling_ratio = 0;  // 0 takes a point for each pixel of a bin
  bool half_pixel = false;
  float finest_side = 56;  // A box of twice this mean side is on the second level.
  float box_factor = 1;    // Stretches each box about its centre, once its level is chosen.

  Type type = Type::kFloat32;
  int batch = 0;
  int channels = 0;
  int64_t box_count = 0;
  int bins_down = 0;
  int bins_across = 0;
  int level_count = 0;
  Level levels[kMostLevels] = {};  // The finest first.

  // A box is x1, y1, x2, y2. Without a list of their images, they are in MMCV's form: each starts
  // with its image's index, and one that is inside out is empty.
  const float* boxes = nullptr;
  IndexList images;
  void* output = nullptr;
  IndexFault* fault = nullptr;
};

void roi_align(const RoiAlign& work, cudaStream_t stream);

}  // namespace mini_infer::cuda
