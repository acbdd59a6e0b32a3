#include <cmath>

#include "kernels/cpu/narrow/packed_product.h"
#include "tests/kernels/cpu/harness.h"

namespace mini_infer::cpu {
namespace {

struct Matrix {
  PackedFormat format;
  int64_t column_bytes = 0;
  std::vector<uint8_t> codes;
  std::vector<float> scales;
  std::vector<uint16_t> narrow_scales;  // The same, if the format has 16 bits for them.
  std::vector<float> zero_points;

  // Adds the code's and the zero point's parts apart, since the kernels may round each.
  void add_product(Expected& sum, double x, int64_t k, int64_t column) const {
    const int64_t bit = k * format.bits;
    const int byte = bit / 8 < column_bytes ? codes[column * column_bytes + bit / 8] : 0;
    const int code = byte >> bit % 8 & ((1 << format.bits) - 1);
    const int64_t block = column * format.blocks() + k / format.block_size;

    if (format.levels) {
      return sum.add(x * scales[block] * (*format.levels)[code]);
    }
    const double zero_point =
        format.has_zero_points ? zero_points[block] : std::exp2(format.bits - 1);
    sum.add(x * scales[block] * code);
    sum.add(-x * scales[block] * zero_point);
  }
};

class PackedTest : public KernelTest {
 protected:
  // Each gets a size from 1/2 to 1, in as few bits as both types have.
  void narrow_scales(Matrix& matrix) {
    for (float& scale : matrix.scales) {
      const int64_t sign = between(0, 1);
      const int64_t fraction = between(0, 127);
      scale = static_cast<float>((1 - 2 * sign) * (128 + fraction)) / 256;

      const bool is_half = matrix.format.scale_type == ScaleType::kFloat16;
      matrix.narrow_scales.push_back(sign << 15 |
                                     (is_half ? 0x3800 | fraction << 3 : 0x3F00 | fraction));
    }
  }

  Matrix random_matrix() {
    Matrix matrix{{.depth = kChunkDepth * one_of({1, 2, 5, 33, 70}),
                   .columns = one_of({1, 7, 16, 67, 130}),
                   .bits = one_of({2, 4, 8}),
                   .block_size = kChunkDepth * one_of({1, 2, 3, 8, 32, 70}),
                   .has_zero_points = coin()}};
    PackedFormat& format = matrix.format;
    if (format.bits == 4 && !format.has_zero_points && coin()) {
      randomize(format.levels.emplace());
    }

    matrix.column_bytes = format.depth * format.bits / 8 + between(-3, 5);
    matrix.codes.resize(format.columns * matrix.column_bytes);
    const bool is_extreme = between(0, 3) == 0;
    std::ranges::generate(matrix.codes, [&] { return is_extreme ? 255 : between(0, 255); });

    matrix.scales.resize(format.columns * format.blocks());
    matrix.zero_points.resize(matrix.scales.size());
    randomize(matrix.scales);
    format.scale_type = static_cast<ScaleType>(between(0, 2));
    if (format.scale_type != ScaleType::kFloat32) {
      narrow_scales(matrix);
    }
    std::ranges::generate(matrix.zero_points, [&] { return between(0, 2 << format.bits) / 2.0; });
    return matrix;
  }

  // Values that rounding leaves as they are: whole steps, with the largest in each block.
  void fill_with_steps(std::span<float> input, const PackedFormat& format) {
    const bool is_extreme = between(0, 3) == 0;
    float step = 1;
    for (int64_t index = 0; index < std::ssize(input); ++index) {
      const bool starts_block = index % format.depth % format.block_size == 0;
      if (starts_block) {
        step = std::ldexp(1.0F, between(-9, -5));
        step = coin() ? step : -step;
      }
      input[index] =
          step * static_cast<float>(starts_block || is_extreme ? 127 : between(-127, 127));
    }
  }
};

TEST_P(PackedTest, RandomFormatsAndRows) {
  for (int round = 0; round < 150; ++round) {
    const Matrix matrix = random_matrix();
    const PackedFormat& format = matrix.format;
    const int64_t rows = one_of({1, 2, 3, 4, 7, 9, format.columns < 20 ? 131 : 14});
    const bool may_round = coin();
    const Parallel parallel = random_pool();

    Buffer packed(format.size());
    auto* words = reinterpret_cast<uint32_t*>(packed.data());
    const void* scales = matrix.scales.data();
    scales = matrix.narrow_scales.empty() ? scales : matrix.narrow_scales.data();
    pack_codes(format,
               {matrix.codes.data(), matrix.column_bytes, scales, matrix.zero_points.data()}, words,
               parallel);

    Buffer input(rows * format.depth);
    Buffer bias(format.columns);
    Buffer output(rows * format.columns);
    Buffer workspace(packed_workspace_bytes(format, rows, may_round, parallel.threads()) / 4);
    may_round ? fill_with_steps(input, format) : randomize(input);
    randomize(bias);
    const bool has_bias = coin();

    multiply_packed(format,
                    {input.data(), rows, words, has_bias ? bias.data() : nullptr, output.data(),
                     reinterpret_cast<std::byte*>(workspace.data()), may_round},
                    parallel);

    std::vector<Expected> expected(output.size());
    for (int64_t index = 0; index < std::ssize(expected); ++index) {
      const int64_t column = index % format.columns;
      expected[index].add(has_bias ? bias[column] : 0);
      for (int64_t k = 0; k < format.depth; ++k) {
        matrix.add_product(expected[index], input[index / format.columns * format.depth + k], k,
                           column);
      }
    }
    ASSERT_TRUE(matches(output, expected, 5e-6)) << "round " << round;
  }
}

// Beside 127, a quarter rounds to nothing. So the result shows which kernel ran.
TEST_P(PackedTest, TheInputIsRoundedWhereverThereAreProductsOfBytes) {
  const PackedFormat format{.depth = kChunkDepth, .columns = 1};
  const std::vector<uint8_t> ones(kChunkDepth / 2, 0x99);
  const float scale = 1;
  std::vector<uint32_t> words(format.size());
  pack_codes(format, {ones.data(), std::ssize(ones), &scale}, words.data(), {});

  std::vector<float> input(kChunkDepth, 0.25F);
  input[0] = 127;
  float output = 0;
  std::vector<std::byte> workspace(packed_workspace_bytes(format, 1, true, 1));
  multiply_packed(format, {input.data(), 1, words.data(), nullptr, &output, workspace.data(), true},
                  {});
  EXPECT_EQ(output, GetParam() == InstructionSet::kBaseline ? 130.75F : 127);
}

INSTANTIATE_FOR_INSTRUCTION_SETS(PackedTest);

}  // namespace
}  // namespace mini_infer::cpu
