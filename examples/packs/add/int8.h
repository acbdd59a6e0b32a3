// AddPlugin between a DequantizeLinear and a QuantizeLinear: int8 in the chw4 layout, on any
// device.
#pragma once

#include <cmath>

#include "add.h"

#ifdef __CUDACC__
#define ON_ANY_DEVICE __host__ __device__
#else
#define ON_ANY_DEVICE
#endif

// chw4 is [N, ceil(C / 4), pixels, 4].
struct Chw4 {
  explicit Chw4(const mini_infer::sdk::Tensor& x)
      : channels(x.dim(1)),
        blocks((channels + 3) / 4),
        pixels(x.size(2, x.rank())),
        padded_size(x.dim(0) * blocks * pixels * 4) {}

  // Where the element is that the linear layout has at this index.
  ON_ANY_DEVICE int64_t place_of(int64_t index) const {
    const int64_t image = index / pixels / channels;
    const int64_t channel = index / pixels % channels;
    return ((image * blocks + channel / 4) * pixels + index % pixels) * 4 + channel % 4;
  }

  int64_t channels;
  int64_t blocks;
  int64_t pixels;
  int64_t padded_size;
};

// The three steps that the model spells out, on one element.
struct Int8Sum {
  Int8Sum(const mini_infer::sdk::Call& call, float value_to_add)
      : input_scale(call.input(0).quantization()->scales[0]),
        input_zero(call.input(0).quantization()->zero_points[0]),
        output_scale(call.output().quantization()->scales[0]),
        output_zero(call.output().quantization()->zero_points[0]),
        value(value_to_add) {}

  ON_ANY_DEVICE int8_t operator()(int8_t x) const {
    const float real = (x - input_zero) * input_scale;
    const float stored = rintf((real + value) / output_scale) + output_zero;
    return static_cast<int8_t>(fminf(fmaxf(stored, -128), 127));
  }

  float input_scale;
  float input_zero;
  float output_scale;
  float output_zero;
  float value;
};

// All but enqueue is the same on both devices, for the plugin and for its converter.
template <class Base>
struct Int8Add : Base {
  using Types = mini_infer::sdk::TypeList<int8_t>;
  static constexpr bool kQuantized = true;

  // A node that it declines stays a float node between the two borders.
  static bool accept(mini_infer::sdk::Node node) {
    const auto has_one_scale = [&](int port) {
      const mi_quantization* quantization = node.quantization(port);
      return quantization != nullptr && quantization->dtype == MI_INT8 && quantization->count == 1;
    };
    return has_one_scale(0) && has_one_scale(1);
  }

  static void formats(mini_infer::sdk::Formats& formats) { formats.add(mini_infer::sdk::kChw4); }
};

template <class Base>
struct Chw4Converter : Base {
  using Types = mini_infer::sdk::TypeList<int8_t>;

  static void formats(mini_infer::sdk::Formats& formats) {
    formats.add().output(0, mini_infer::sdk::kChw4);
    formats.add().input(0, mini_infer::sdk::kChw4);
  }
};
