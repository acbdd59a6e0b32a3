#include "mini_infer/importers/image.h"

#include <algorithm>
#include <cmath>

#include "frontends/importers/files.h"
#include "frontends/importers/picture.h"
#include "host/core/error.h"
#include "host/core/limits.h"

namespace mini_infer {
namespace {

using ImageTypes = sdk::TypeList<float, double, Half, BFloat16, uint8_t>;

// 0 for a size that varies.
int64_t size_of(const Extent& extent) {
  const auto* size = std::get_if<int64_t>(&extent);
  return size != nullptr ? *size : 0;
}

bool holds_channels(const Extent& extent) {
  return size_of(extent) == 1 || size_of(extent) == 3;
}

void check_side(int64_t side) {
  if (side < 0 || side > limits::kImageSide) {
    refuse("an image's side of {} is outside 1 to {}", side, limits::kImageSide);
  }
}

int crop_side(const Extent& extent, const ImageOptions& options) {
  const int64_t fixed = size_of(extent);
  if (fixed > 0 && options.crop > 0 && fixed != options.crop) {
    refuse("`{}` is {}, but the model fixes the size at {}",
           options.fit == Fit::kCrop ? "crop" : "size", options.crop, fixed);
  }

  const int64_t side = fixed > 0 ? fixed : options.crop;
  check_side(side);
  return static_cast<int>(side);
}

void fill_per_channel(std::vector<float>& values, const char* key, int channels, float fallback) {
  if (values.size() > 1 && values.size() != channels) {
    refuse("`{}` has {} values, but the image has {} channel(s)", key, values.size(), channels);
  }
  values.resize(channels, values.empty() ? fallback : values.front());
}

PictureSize resized_size(PictureSize size, int shorter_side, PictureSize crop) {
  if (shorter_side > 0) {
    crop = {shorter_side, shorter_side};
  } else if (crop == PictureSize{}) {
    return size;
  }

  // The side that needs the larger factor decides. The other rounds down, as in torchvision.
  if (crop.height * size.width >= crop.width * size.height) {
    return {crop.height, std::max<int64_t>(size.width * crop.height / size.height, 1)};
  }
  return {std::max<int64_t>(size.height * crop.width / size.width, 1), crop.width};
}

PictureSize scaled(PictureSize size, double factor) {
  const auto scale = [&](int64_t side) {
    return std::max<int64_t>(std::llrint(static_cast<double>(side) * factor), 1);
  };
  return {scale(size.height), scale(size.width)};
}

// Of the whole picture, before it is cropped or padded to the input, whose open sides are 0.
PictureSize fitted_size(PictureSize size, PictureSize input, const ImageOptions& options) {
  const auto ratio = [](int64_t a, int64_t b) { return static_cast<double>(a) / b; };

  if (input.height > 0 && input.width > 0 && options.fit != Fit::kCrop) {
    const double factor =
        std::min(ratio(input.height, size.height), ratio(input.width, size.width));
    return options.fit == Fit::kStretch ? input : scaled(size, factor);
  }

  const PictureSize resized = resized_size(size, options.resize, input);
  if (options.max_side > 0 && std::max(resized.height, resized.width) > options.max_side) {
    return scaled(size, ratio(options.max_side, std::max(size.height, size.width)));
  }
  return resized;
}

void check_fit(const ImageOptions& options, PictureSize input) {
  const bool is_open = input == PictureSize{};
  if (!is_open && options.max_side > 0) {
    refuse("`max_side` is for an input whose size is open");
  }
  if (!is_open && options.resize > 0 && options.fit != Fit::kCrop) {
    refuse("`resize` is for a crop. A letterbox or a stretch fills the input, so leave it out");
  }
  if (options.pad < 0 || options.pad > UINT8_MAX) {
    refuse("`pad` is {}, which is no byte", options.pad);
  }
}

AxisPlacement placement_along(int64_t picture, int64_t resized, int64_t input) {
  const int64_t offset = resized < input ? bar_width(input, resized) : -crop_margin(resized, input);
  return {picture, input, static_cast<double>(resized) / picture, static_cast<double>(offset)};
}

template <class T>
void normalise(const Picture& picture, const ImageOptions& options, std::span<T> elements) {
  const size_t channels = picture.channels;
  const size_t pixels = picture.pixels.size() / channels;
  const bool planar = options.layout == ImageLayout::kNchw;

  for (size_t channel = 0; channel < channels; ++channel) {
    const size_t source =
        options.channel_order == ChannelOrder::kBgr ? channels - 1 - channel : channel;
    for (size_t pixel = 0; pixel < pixels; ++pixel) {
      const float value = picture.pixels[pixel * channels + source] * *options.scale;
      elements[planar ? channel * pixels + pixel : pixel * channels + channel] =
          static_cast<T>((value - options.mean[channel]) / options.std[channel]);
    }
  }
}

}  // namespace

Result<ImageReader> ImageReader::create(const TensorInfo& input, ImageOptions options) {
  const auto make = [&] {
    if (input.shape.size() != 4 || !ImageTypes::contains(input.dtype)) {
      refuse("images need an input of rank 4, of floats or uint8: give a tensor file instead");
    }

    const bool looks_interleaved =
        holds_channels(input.shape[3]) && !holds_channels(input.shape[1]);
    options.layout =
        options.layout.value_or(looks_interleaved ? ImageLayout::kNhwc : ImageLayout::kNchw);
    const bool planar = options.layout == ImageLayout::kNchw;

    const Extent& channels = input.shape[planar ? 1 : 3];
    if (size_of(channels) != 0 && !holds_channels(channels)) {
      refuse("an image has 1 or 3 channels, not {}", size_of(channels));
    }

    options.fit = options.fit.value_or(Fit::kCrop);
    if (options.max_pixels <= 0 || options.max_pixels > limits::kImagePixels) {
      options.max_pixels = limits::kImagePixels;
    }

    ImageReader reader;
    reader.dtype_ = input.dtype;
    reader.channels_ = size_of(channels) == 1 ? 1 : 3;
    reader.height_ = crop_side(input.shape[planar ? 2 : 1], options);
    reader.width_ = crop_side(input.shape[planar ? 3 : 2], options);

    check_fit(options, {reader.height_, reader.width_});
    check_side(options.resize);
    if (options.resize > 0 && options.resize < std::min(reader.height_, reader.width_)) {
      refuse("`resize` is {}, which is smaller than the crop of {}x{}", options.resize,
             reader.width_, reader.height_);
    }

    const bool raw = input.dtype == DataType::kUInt8;
    if (raw && (options.scale || !options.mean.empty() || !options.std.empty())) {
      refuse("it takes pixels as they are: leave out `scale`, `mean` and `std`");
    }
    options.scale = options.scale.value_or(raw ? 1.0F : 1.0F / 255);
    fill_per_channel(options.mean, "mean", reader.channels_, 0);
    fill_per_channel(options.std, "std", reader.channels_, 1);
    if (std::count(options.std.begin(), options.std.end(), 0.0F) > 0) {
      refuse("`std` must not be 0");
    }

    reader.options_ = std::move(options);
    return reader;
  };

  const auto describe = [&] {
    return fmt::format("input '{}' ({})", input.name, to_string(input));
  };
  return capture([&] { return with_context(describe, make); });
}

Result<Tensor> ImageReader::read(const std::string& path) const {
  const auto load = [&] { return decode(read_file(path)).value(); };
  return capture([&] { return with_context([&] { return path; }, load); });
}

Result<Tensor> ImageReader::decode(std::string_view file) const {
  return capture([&] { return place(file).value().tensor; });
}

Result<PlacedImage> ImageReader::place(std::string_view file) const {
  return capture([&] {
    const Picture whole = decode_picture(file, channels_, options_.max_pixels);

    const PictureSize resized = fitted_size(whole.size, {height_, width_}, options_);
    const PictureSize input{height_ > 0 ? height_ : resized.height,
                            width_ > 0 ? width_ : resized.width};
    check_side(std::max(input.height, input.width));

    const bool crops = options_.fit == Fit::kCrop;
    if (crops && (input.height > resized.height || input.width > resized.width)) {
      refuse("is {}x{} after `resize`, which is smaller than the crop of {}x{}", resized.width,
             resized.height, input.width, input.height);
    }
    const Picture picture =
        with_bars(resize_and_crop(whole, resized, crops ? input : resized, options_.interpolation),
                  input, options_.pad);

    const Shape shape = options_.layout == ImageLayout::kNchw
                            ? Shape{1, channels_, input.height, input.width}
                            : Shape{1, input.height, input.width, channels_};
    Tensor tensor = Tensor::create(dtype_, shape).value();
    ImageTypes::visit(dtype_, [&](auto tag) {
      normalise(picture, options_, tensor.elements<typename decltype(tag)::Type>());
    });
    return PlacedImage{tensor,
                       {placement_along(whole.size.width, resized.width, input.width),
                        placement_along(whole.size.height, resized.height, input.height)}};
  });
}

Result<TensorInfo> image_input(const std::vector<TensorInfo>& inputs) {
  for (const TensorInfo& input : inputs) {
    if (input.shape.size() == 4 && !input.default_value) {
      return input;
    }
  }
  return Status(StatusCode::kInvalidArgument, "the model has no input of rank 4 for the images");
}

}  // namespace mini_infer
