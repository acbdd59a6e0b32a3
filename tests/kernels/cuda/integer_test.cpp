// Every scale is a power of two, so the answers are exact, ties included.
#include <algorithm>
#include <cmath>

#include "kernels/cuda/integer/layer.h"
#include "tests/kernels/cuda/harness.h"

namespace mini_infer::cuda {
namespace {

constexpr double kInputScale = 0x1p-6;

Type type_of(const std::optional<Quantization>& storage) {
  if (!storage) {
    return Type::kFloat32;
  }
  return storage->is_signed ? Type::kInt8 : Type::kUint8;
}

double encode(const Quantization& storage, double real) {
  const double lowest = storage.is_signed ? -128 : 0;
  return std::clamp(std::nearbyint(real / storage.scale) + storage.zero_point, lowest,
                    lowest + 255);
}

double decode(const Quantization& storage, double byte) {
  return (byte - storage.zero_point) * storage.scale;
}

double sum_at(const IntegerLayer& layer, int64_t index, const DeviceArray& x, int zero_point,
              const std::vector<int8_t>& weights) {
  const WindowAxis& h = layer.height;
  const WindowAxis& w = layer.width;
  const int64_t channels = layer.input_channels;
  const int64_t filter = index % layer.output_channels;
  const int64_t pixel = index / layer.output_channels;
  const int64_t start = pixel / w.output / h.output * h.input * w.input * channels;

  double sum = 0;
  for (int tap = 0; tap < h.size * w.size; ++tap) {
    const int64_t row =
        pixel / w.output % h.output * h.stride - h.pad_begin + tap / w.size * h.dilation;
    const int64_t column = pixel % w.output * w.stride - w.pad_begin + tap % w.size * w.dilation;
    if (row < 0 || row >= h.input || column < 0 || column >= w.input) {
      continue;
    }
    for (int64_t channel = 0; channel < channels; ++channel) {
      const int64_t place = layer.input_is_planar ? (channel * h.input + row) * w.input + column
                                                  : (row * w.input + column) * channels + channel;
      sum += (x[start + place] - zero_point) *
             weights[(filter * channels + channel) * h.size * w.size + tap];
    }
  }
  return sum;
}

class CudaIntegers : public GpuTest {
 protected:
  void check_all_tactics(IntegerLayer layer) {
    const Quantization input = random_storage(!layer.input_zero_is_zero);
    layer.input_is_signed = input.is_signed;
    layer.input_is_planar = layer.needs_row_pass() && coin();
    layer.activation = one_of<Activation>({{}, {Activation::kRelu}, {Activation::kClip, -3, 6}});
    layer.has_residual = coin();
    layer.rounding = sometimes_bytes();
    layer.residual = layer.has_residual ? sometimes_bytes() : std::nullopt;
    layer.output = sometimes_bytes();

    const int64_t filters = layer.output_channels;
    const int64_t count = layer.output_pixels() * filters;
    std::vector<int8_t> weights(filters * layer.input_channels * layer.height.size *
                                layer.width.size);
    std::ranges::generate(weights, [&] { return between(-128, 127); });
    std::vector<float> scales(filters);
    std::ranges::generate(scales, [&] { return one_of({0x1p-7F, 0x1p-8F}); });

    const DeviceArray x =
        bytes(input, layer.batch * layer.height.input * layer.width.input * layer.input_channels);
    const DeviceArray bias = integers(Type::kFloat32, filters, -4, 4);
    const DeviceArray residual =
        layer.residual ? bytes(*layer.residual, count) : integers(Type::kFloat32, count, -9, 9);

    Values expected(count);
    for (int64_t i = 0; i < count; ++i) {
      double real =
          sum_at(layer, i, x, input.zero_point, weights) * kInputScale * scales[i % filters];
      real += bias[i % filters];
      real = layer.rounding ? decode(*layer.rounding, encode(*layer.rounding, real)) : real;
      if (layer.has_residual) {
        real += layer.residual ? decode(*layer.residual, residual[i]) : residual[i];
      }
      real = activate(layer.activation, real);
      expected[i] = layer.output ? encode(*layer.output, real) : real;
    }

    const DeviceArray packed = pack(layer, {.bytes = weights.data(), .scales = scales});
    const DeviceArray scale(Type::kFloat32, Values{kInputScale});
    const DeviceArray zero_point(type_of(input), Values{static_cast<double>(input.zero_point)});
    for (const std::string& tactic : integer_tactics(layer)) {
      const DeviceArray workspace = DeviceArray::poisoned(Type::kUint8, layer.workspace_bytes());
      const DeviceArray y = DeviceArray::poisoned(type_of(layer.output), count);
      plan_integer_layer(layer, tactic)(
          {x.data(), static_cast<const float*>(scale.data()), zero_point.data(),
           static_cast<const std::byte*>(packed.data()), static_cast<const float*>(bias.data()),
           layer.has_residual ? residual.data() : nullptr, y.data(), workspace.data()},
          stream());
      EXPECT_TRUE(is_close(y.download(), expected, 0)) << tactic;
    }
  }

 private:
  Quantization random_storage(bool has_zero_point) {
    const bool is_signed = coin();
    const int zero_point = between(0, 255) - (is_signed ? 128 : 0);
    return {one_of({0.125F, 0.5F}), has_zero_point ? zero_point : 0, is_signed};
  }

  std::optional<Quantization> sometimes_bytes() {
    return between(0, 4) == 0 ? std::nullopt : std::optional(random_storage(true));
  }

  DeviceArray bytes(const Quantization& storage, int64_t count) {
    const int lowest = storage.is_signed ? -128 : 0;
    return integers(type_of(storage), count, lowest, lowest + 255);
  }

  static DeviceArray pack(const IntegerLayer& layer, const IntegerWeights& weights) {
    std::vector<uint8_t> packed(IntegerPacking(layer).bytes);
    pack_integer_weights(layer, weights, reinterpret_cast<std::byte*>(packed.data()));
    return {Type::kUint8, Values(packed.begin(), packed.end())};
  }
};

TEST_F(CudaIntegers, AwkwardLayers) {
  for (int round = 0; round < 80 && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    check_all_tactics({.batch = between(1, 3),
                       .input_channels = one_of({1, 3, 16, 24, 48, 64, 144}),
                       .output_channels = one_of({5, 16, 64, 80, 208}),
                       .height = random_window(14),
                       .width = random_window(14),
                       .input_zero_is_zero = coin()});
  }
}

// More tiles than multiprocessors, so that blocks go round their loops and their rings.
TEST_F(CudaIntegers, LayersOfManyTiles) {
  for (int round = 0; round < 6 && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    check_all_tactics({.batch = 7,
                       .input_channels = round % 2 == 0 ? 3 : 16,
                       .output_channels = round < 4 ? 16 : 80,
                       .height = {.input = 101, .output = 101, .size = 2, .pad_begin = 1},
                       .width = {.input = 117, .output = 117},
                       .input_zero_is_zero = true});
  }
}

}  // namespace
}  // namespace mini_infer::cuda
