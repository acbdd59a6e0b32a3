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

// An element is (pixel * scale - mean) / std. A uint8 input gets the pixel as it is.
struct ImageOptions {
  int resize = 0;  // The shorter side. 0: just large enough to cover the crop.
  int crop = 0;    // The side of the centre crop, where the model leaves the size open.
  Interpolation interpolation = Interpolation::kBilinear;
  ChannelOrder channel_order = ChannelOrder::kRgb;
  std::optional<ImageLayout> layout;  // By default, read off the input's shape.
  std::optional<float> scale;         // By default 1 / 255.
  std::vector<float> mean;            // One value, or one for each channel in channel_order.
  std::vector<float> std;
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

 private:
  ImageReader() = default;

  ImageOptions options_;
  DataType dtype_ = DataType::kUndefined;
  int channels_ = 0;
  int height_ = 0;  // 0: as the image has it.
  int width_ = 0;
};

}  // namespace mini_infer
