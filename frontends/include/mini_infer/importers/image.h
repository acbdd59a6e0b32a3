// PNG, JPEG and WebP files as a model's input.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "mini_infer/graph/graph.h"

namespace mini_infer {

enum class Interpolation { kBilinear, kBicubic };
enum class ChannelOrder { kRgb, kBgr };
enum class ImageLayout { kNchw, kNhwc };

// How a picture of another shape comes to fill the input: without its edges, between two bars, or
// distorted.
enum class Fit { kCrop, kLetterbox, kStretch };

// An element is (pixel * scale - mean) / std. A uint8 input gets the pixel as it is.
struct ImageOptions {
  int resize = 0;  // The shorter side. 0: just large enough to cover the crop.
  int crop = 0;    // The side of the input, where the model leaves the size open.
  Interpolation interpolation = Interpolation::kBilinear;
  ChannelOrder channel_order = ChannelOrder::kRgb;
  std::optional<ImageLayout> layout;  // By default, read off the input's shape.
  std::optional<float> scale;         // By default 1 / 255.
  std::vector<float> mean;            // One value, or one for each channel in channel_order.
  std::vector<float> std;

  std::optional<Fit> fit;  // By default kCrop.
  int pad = 114;           // The grey of a letterbox's bars, before it is normalised.
  int max_side = 0;        // Of an input whose size is open: a longer picture is made smaller.
  int64_t max_pixels = 0;  // Of a file. 0: the library's own limit.
};

// Where a picture lies in an input, along one axis: its pixel p is at p * scale + offset.
struct AxisPlacement {
  int64_t picture_size = 0;
  int64_t input_size = 0;
  double scale = 1;
  double offset = 0;
};

struct Placement {
  AxisPlacement x;
  AxisPlacement y;
};

struct PlacedImage {
  Tensor tensor;
  Placement placement;
};

// Turns images into tensors for one input.
class MINI_INFER_API ImageReader {
 public:
  // Fails if the input cannot hold an image, or if the options do not fit it.
  static Result<ImageReader> create(const TensorInfo& input, ImageOptions options = {});

  // A batch of one image, upright by its EXIF orientation and without its alpha channel.
  Result<Tensor> read(const std::string& path) const;

  // The same, from the bytes of such a file.
  Result<Tensor> decode(std::string_view file) const;

  // The same, with the way back from the tensor's pixels to those of the upright picture.
  Result<PlacedImage> place(std::string_view file) const;

 private:
  ImageReader() = default;

  ImageOptions options_;
  DataType dtype_ = DataType::kUndefined;
  int channels_ = 0;
  int height_ = 0;  // 0: as the image has it.
  int width_ = 0;
};

// The first input of rank 4.
MINI_INFER_API Result<TensorInfo> image_input(const std::vector<TensorInfo>& inputs);

}  // namespace mini_infer
