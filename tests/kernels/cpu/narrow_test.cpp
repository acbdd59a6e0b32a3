#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

#include "kernels/cpu/narrow/weights.h"
#include "tests/kernels/cpu/narrow_harness.h"

namespace mini_infer::cpu {
namespace {

float real_value(uint8_t byte, const Quantization& quantization) {
  const int32_t number = quantization.is_signed ? static_cast<int8_t>(byte) : byte;
  return (number - quantization.zero_point) * quantization.scale;
}

double rounded(double value, const Quantization& quantization) {
  const double lowest = quantization.is_signed ? -128 : 0;
  const double number = std::nearbyint(value / quantization.scale) + quantization.zero_point;
  return (std::clamp(number, lowest, lowest + 255) - quantization.zero_point) * quantization.scale;
}

// A tensor as a kernel reads it, and the values that it stands for.
struct Operand {
  explicit Operand(int64_t size) : bytes(size), real(size) {}

  Bytes bytes;
  Buffer real;
};

class NarrowTest : public KernelTest {
 protected:
  // Scales are powers of two, so that the reference's sums are exact and round the same way.
  Quantization random_quantization(int lowest_exponent) {
    const bool is_signed = coin();
    return {std::ldexp(1.0F, lowest_exponent + between(0, 1)),
            static_cast<int32_t>(between(0, 255) - (is_signed ? 128 : 0)), is_signed};
  }

  // Often the extremes, whose products would saturate a sum of 16 bits.
  void fill(Operand& operand, std::span<const Quantization> quantizations, int64_t run) {
    for (int64_t i = 0; i < std::ssize(operand.real); ++i) {
      operand.bytes.begin()[i] = coin() ? between(0, 255) : one_of({0, 127, 128, 255});
      operand.real[i] =
          real_value(operand.bytes.begin()[i], quantizations[i / run % quantizations.size()]);
    }
  }

  // Halves weights, until the pairs that could saturate are few enough for the encoding.
  void thin_out_excesses(const ConvShape& shape, Operand& weights,
                         const std::vector<Quantization>& quantizations) {
    const NarrowWeights stored{weights.bytes.begin(), false, quantizations};
    const int64_t size = std::ssize(weights.real);
    while (!NarrowPacking(shape, Encoding::kLimitedByteQuads).has_few_excesses(stored, {})) {
      for (int64_t halved = 0; halved <= size / 4; ++halved) {
        const int64_t i = between(0, size - 1);
        const int64_t filter = i / (size / shape.output_channels);
        const Quantization& quantization = quantizations[filter];
        weights.bytes.begin()[i] = quantization.zero_point + stored.steps_from_zero(filter, i) / 2;
        weights.real[i] = real_value(weights.bytes.begin()[i], quantization);
      }
    }
  }

  ConvShape random_shape() {
    const int64_t groups = one_of({1, 1, 1, 2, 3});
    return {between(1, 2), groups * one_of({1, 3, 4, 10}), groups * one_of({1, 5, 16, 37, 70}),
            groups,
            coin() ? Window{.height = random_axis(7), .width = random_axis(9)}
                   : Window{.width = random_axis(60)}};
  }

  ConvShape linear_shape(int64_t rows, int64_t depth, int64_t columns) {
    return {1, depth, columns, 1, {.width = {.input = rows, .output = rows}}};
  }

  void run(const NarrowLayer& layer, const NarrowWeights& weights, NarrowOperands operands,
           const Parallel& parallel) {
    const Buffer packed(divide_up(layer.packed_bytes(), sizeof(float)));
    const Buffer workspace(divide_up(layer.workspace_bytes(), sizeof(float)));
    layer.pack(weights, reinterpret_cast<std::byte*>(packed.data()), parallel);
    operands.packed_weights = reinterpret_cast<std::byte*>(packed.data());
    operands.workspace = reinterpret_cast<std::byte*>(workspace.data());
    layer.run(operands, parallel);
  }

  // Without an encoding, the layer is depthwise.
  void check_integers(const ConvShape& shape, std::optional<Encoding> encoding) {
    const int64_t filters = shape.output_channels;
    const int64_t filter_size = shape.input_channels / shape.groups * shape.window.taps();
    const int64_t output_size = shape.batch * shape.window.output_pixels() * filters;

    const Quantization of_input = random_quantization(-4);
    const Quantization of_residual = random_quantization(-1);
    std::vector<Quantization> of_weights(filters);
    for (Quantization& each : of_weights) {
      each = random_quantization(-5);
      if (encoding && element_bytes(*encoding) == 1) {
        each.zero_point = 128 - each.sign_flip();
      }
    }
    Operand input(shape.batch * shape.window.input_pixels() * shape.input_channels);
    Operand weights(filters * filter_size);
    Operand residual(output_size);
    Operand bias(filters);
    Operand output(output_size);
    fill(input, {&of_input, 1}, 1);
    fill(weights, of_weights, filter_size);
    if (encoding == Encoding::kLimitedByteQuads) {
      thin_out_excesses(shape, weights, of_weights);
    }
    fill(residual, {&of_residual, 1}, 1);
    fill(bias, {&of_residual, 1}, 1);

    const NarrowInput residuals[] = {
        {}, {residual.real.data()}, {residual.bytes.begin(), of_residual}};
    const NarrowEpilogue epilogue{
        .bias = coin() ? bias.real.data() : nullptr,
        .rounding = coin() ? std::optional(random_quantization(0)) : std::nullopt,
        .residual = residuals[between(0, 2)],
        .activation = {coin() ? Activation::Kind::kRelu : Activation::Kind::kNone},
        .output = coin() ? NarrowOutput{output.real.data()}
                         : NarrowOutput{output.bytes.begin(), random_quantization(1)}};

    const Parallel parallel = random_pool();
    const auto layer =
        encoding ? make_integer_product(shape, *encoding, of_input.is_signed, parallel.threads())
                 : make_quantized_depthwise(shape, parallel.threads());
    run(*layer, {weights.bytes.begin(), false, of_weights},
        {.input = {input.bytes.begin(), of_input}, .epilogue = epilogue}, parallel);

    auto expected = reference_convolution(shape, input.real.data(), weights.real.data(),
                                          {.bias = epilogue.bias});
    for (int64_t i = 0; i < output_size; ++i) {
      double& value = expected[i].value;
      value = epilogue.rounding ? rounded(value, *epilogue.rounding) : value;
      value += epilogue.residual.data != nullptr ? residual.real[i] : 0;
      value = reference_activation(epilogue.activation, value);
      if (const auto& quantization = epilogue.output.quantization) {
        value = rounded(value, *quantization);
        output.real[i] = real_value(output.bytes.begin()[i], *quantization);
      }
    }
    ASSERT_TRUE(matches(output.real, expected, 1e-7));
  }

  void check_bfloat16(const ConvShape& shape, Encoding encoding) {
    const int64_t output_size = shape.batch * shape.window.output_pixels() * shape.output_channels;
    const auto is_narrow = [&] { return is_tiled(encoding) && coin(); };
    Floats input(shape.batch * shape.window.input_pixels() * shape.input_channels, is_narrow());
    Floats residual(output_size, is_narrow());
    Floats separate_output(output_size, is_narrow());
    Floats& output = coin() ? residual : separate_output;
    Buffer weights(shape.output_channels * shape.input_channels / shape.groups *
                   shape.window.taps());
    Buffer bias(shape.output_channels);
    for (Buffer* buffer : {&input.real, &residual.real, &weights, &bias}) {
      randomize(*buffer);
    }
    if (between(0, 3) == 0) {
      input.real[between(0, std::ssize(input.real) - 1)] = NAN;
    }

    const Epilogue epilogue{coin() ? bias.data() : nullptr, coin() ? residual.real.data() : nullptr,
                            random_activation()};
    const Parallel parallel = random_pool();
    const auto layer = is_tiled(encoding) ? make_tiled_product(shape, encoding, parallel.threads())
                                          : make_bfloat16_product(shape);
    const NarrowOperands operands{
        .input = input.as_input(),
        .epilogue = {.bias = epilogue.bias,
                     .residual = epilogue.residual != nullptr ? residual.as_input() : NarrowInput(),
                     .activation = epilogue.activation,
                     .output = output.as_output()}};
    const std::vector<float> exact_weights(weights.begin(), weights.end());
    std::vector<float> rounded_input(input.real.begin(), input.real.end());
    round_to_bfloat16(rounded_input);
    round_to_bfloat16(weights);
    const auto expected =
        reference_convolution(shape, rounded_input.data(), weights.data(), epilogue);

    run(*layer, {exact_weights.data()}, operands, parallel);
    ASSERT_TRUE(output.matches(expected, 1e-6));
  }

  void check_products(Encoding encoding) {
    if (!can_run(encoding)) {
      GTEST_SKIP() << "no instruction for this encoding";
    }
    for (int round = 0; round < 100; ++round) {
      SCOPED_TRACE(round);
      check_integers(random_shape(), encoding);
    }
    for (int64_t rows = 1; rows <= 13; ++rows) {
      check_integers(linear_shape(rows, between(1, 40), between(1, 200)), encoding);
    }
    check_integers(linear_shape(301, 260, 150), encoding);
  }

  static bool can_run(Encoding encoding) {
    return is_native(encoding) ||
           (GetParam() == InstructionSet::kBaseline && !has_signed_inputs(encoding));
  }
};

TEST_P(NarrowTest, Int16Pairs) {
  check_products(Encoding::kInt16Pairs);
}

TEST_P(NarrowTest, ByteQuads) {
  check_products(Encoding::kByteQuads);
}

TEST_P(NarrowTest, LimitedByteQuads) {
  check_products(Encoding::kLimitedByteQuads);
}

TEST_P(NarrowTest, Depthwise) {
  for (int round = 0; round < 100; ++round) {
    SCOPED_TRACE(round);
    const int64_t channels = one_of({1, 3, 16, 35, 115});
    const Window window{.height = random_axis(12),
                        .width = random_axis(round % 10 == 0 ? 500 : 12)};
    check_integers({between(1, 2), channels, channels, channels, window}, std::nullopt);
  }
}

TEST_P(NarrowTest, ByteTiles) {
  if (!use_matrix_unit()) {
    GTEST_SKIP() << "this processor lacks AVX-512 BF16";
  }
  check_products(Encoding::kByteTiles);
  check_integers(linear_shape(70, 2100, 200), Encoding::kByteTiles);
}

TEST_P(NarrowTest, BFloat16Pairs) {
  if (!is_native(Encoding::kBFloat16Pairs)) {
    GTEST_SKIP() << "this processor lacks AVX-512 BF16";
  }
  for (int round = 0; round < 100; ++round) {
    SCOPED_TRACE(round);
    const ConvShape shape = round == 0 ? linear_shape(290, 300, 150) : random_shape();
    if (suits_bfloat16(shape)) {
      check_bfloat16(shape, Encoding::kBFloat16Pairs);
    }
  }
}

TEST_P(NarrowTest, BFloat16Tiles) {
  if (!use_matrix_unit()) {
    GTEST_SKIP() << "this processor lacks AVX-512 BF16";
  }
  for (int round = 0; round < 100; ++round) {
    SCOPED_TRACE(round);
    ConvShape shape = random_shape();
    shape.window.depth = round % 8 == 0 ? random_axis(3) : WindowAxis();
    check_bfloat16(shape, Encoding::kBFloat16Tiles);
  }
  for (const int64_t rows : {1, 16, 17, 33, 290}) {
    check_bfloat16(linear_shape(rows, between(1, 300), between(1, 150)), Encoding::kBFloat16Tiles);
  }
  // More than one block of rows, while the weights pass through the cache.
  check_bfloat16(linear_shape(70, 7001, 33), Encoding::kBFloat16Tiles);
}

TEST_P(NarrowTest, QuantizeRoundsHalfToEvenAndSaturates) {
  for (const int64_t count : {1, 7, 33, 20011}) {
    const Quantization quantization = random_quantization(-1);
    Buffer values(count);
    Operand result(count);
    std::vector<Expected> expected;
    for (float& value : values) {
      value = between(-1200, 1200) * 0.25F;
      expected.push_back({rounded(value, quantization), 0});
    }
    quantize(values.data(), count, quantization, result.bytes.begin(), random_pool());
    dequantize(result.bytes.begin(), count, quantization, result.real.data(), random_pool());
    EXPECT_TRUE(matches(result.real, expected));
  }
}

TEST_P(NarrowTest, SumsOfEveryWidthBecomeBytes) {
  for (int64_t columns = 1; columns <= 150; ++columns) {
    SCOPED_TRACE(columns);
    const int64_t rows = one_of({1, 2, 3, 7, 67});
    const int64_t stride = round_up(columns, kFloatsPerCacheLine);
    const Quantization quantization = random_quantization(-1);
    const Activation activation{coin() ? Activation::Kind::kNone : Activation::Kind::kLeakyRelu,
                                0.5F};
    Buffer sums(rows * stride);
    for (float& sum : sums) {
      const float extremes[] = {NAN, INFINITY, -INFINITY, 1e10F, -1e10F, 70000, -70000};
      sum = between(0, 9) == 0 ? extremes[between(0, 6)] : between(-1200, 1200) * 0.25F;
    }

    std::vector<Expected> expected;
    for (int64_t i = 0; i < rows * columns; ++i) {
      const double value =
          reference_activation(activation, sums[i / columns * stride + i % columns]);
      expected.push_back({rounded(std::isnan(value) ? -INFINITY : value, quantization), 0});
    }

    Operand result(rows * columns);
    finish_sums({sums.data(), stride, {0, rows}, {0, columns}, columns},
                {.activation = activation, .output = {result.bytes.begin(), quantization}});
    dequantize(result.bytes.begin(), rows * columns, quantization, result.real.data());
    ASSERT_TRUE(matches(result.real, expected));
  }
}

TEST_P(NarrowTest, QuantizeGivesNanTheLowestByte) {
  const std::vector<float> values = {NAN, -NAN, std::numeric_limits<float>::signaling_NaN(),
                                     -INFINITY, INFINITY};
  std::vector<int8_t> bytes(values.size());
  quantize(values.data(), std::ssize(values), {1, 3, true}, bytes.data());
  EXPECT_EQ(bytes, (std::vector<int8_t>{-128, -128, -128, -128, 127}));
}

TEST_P(NarrowTest, TheDotProductIsChosenWhereThereIsOne) {
  const int8_t weights[] = {127, 127, -128, -128};
  const Encoding chosen =
      integer_encoding_for(linear_shape(1, 4, 1), {weights, false, {{1, 0, true}}}, {});
  const bool has_one = GetParam() == InstructionSet::kDotProduct || is_native(Encoding::kByteQuads);
  EXPECT_EQ(chosen, has_one ? Encoding::kByteQuads : Encoding::kInt16Pairs);
}

TEST_P(NarrowTest, LookUp) {
  const Bytes table(256);
  const Bytes input(1021);
  const Bytes output(1021);
  std::generate(table.begin(), table.end(), [&] { return between(0, 255); });
  std::iota(input.begin(), input.end(), 0);
  look_up(input.begin(), 1021, table.begin(), output.begin(), random_pool());
  for (int64_t i = 0; i < 1021; ++i) {
    ASSERT_EQ(output.begin()[i], table.begin()[i % 256]) << i;
  }
}

TEST_P(NarrowTest, AFittedQuantizationCoversZeroAndEveryValue) {
  Buffer values(100003);
  std::fill(values.begin(), values.end(), 1);
  values.back() = 510;
  Quantization fitted = fit_quantization(values.data(), std::ssize(values), random_pool());
  EXPECT_EQ(fitted.scale, 2);
  EXPECT_EQ(fitted.zero_point, 0);

  values[77] = -255;
  fitted = fit_quantization(values.data(), std::ssize(values), random_pool());
  EXPECT_EQ(fitted.scale, 3);
  EXPECT_EQ(fitted.zero_point, 85);
}

INSTANTIATE_FOR_INSTRUCTION_SETS(NarrowTest);

}  // namespace
}  // namespace mini_infer::cpu
