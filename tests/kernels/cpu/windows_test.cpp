#include <algorithm>
#include <cmath>

#include "kernels/cpu/conv/clipped_windows.h"
#include "kernels/cpu/pooling.h"
#include "tests/kernels/cpu/harness.h"

namespace mini_infer::cpu {
namespace {

class WindowTest : public KernelTest {
 protected:
  Window random_window() {
    switch (between(1, 5)) {
      case 1:
        return {.width = random_axis(300)};
      case 2:
        return {random_axis(4), random_axis(4), random_axis(6)};
      default:
        return {.height = random_axis(9), .width = random_axis(19)};
    }
  }
};

class ConvolutionTest : public WindowTest {
 protected:
  void check(ConvAlgorithm algorithm, const ConvShape& shape, double tolerance = 1e-6,
             float outlier = 0) {
    ASSERT_TRUE(supports(algorithm, shape));
    const Window& window = shape.window;
    const Parallel parallel = random_pool();
    const auto convolution = make_convolution(algorithm, shape, parallel.threads());
    const int64_t output_size = shape.batch * window.output_pixels() * shape.output_channels;

    Buffer input(shape.batch * window.input_pixels() * shape.input_channels);
    Buffer weights(shape.output_channels * shape.input_channels / shape.groups * window.taps());
    Buffer bias(shape.output_channels);
    Buffer residual(output_size);
    Buffer separate_output(output_size);
    Buffer packed(convolution->packed_size());
    Buffer workspace(convolution->workspace_size());
    for (Buffer* buffer : {&input, &weights, &bias, &residual}) {
      randomize(*buffer);
    }

    // Runs of one value up to many pixels, as a sensor's gaps are.
    for (int64_t gaps = outlier != 0 ? one_of({1, 3, 200}) : 0; gaps > 0; --gaps) {
      const int64_t first = between(0, std::ssize(input) - 1);
      const int64_t length = one_of({1, 1, shape.input_channels, 7 * shape.input_channels});
      std::fill_n(input.begin() + first, std::min(length, std::ssize(input) - first), outlier);
    }

    const Buffer& output = coin() ? residual : separate_output;
    const Epilogue epilogue{coin() ? bias.data() : nullptr, coin() ? residual.data() : nullptr,
                            outlier != 0 ? Activation{} : random_activation()};
    auto expected = reference_convolution(shape, input.data(), weights.data(), epilogue);
    if (algorithm == ConvAlgorithm::kWinograd2 || algorithm == ConvAlgorithm::kWinograd4) {
      // A pixel's error comes from all the taps, even if an outlier meets a small one, and from its
      // whole tile, even if its own window is mostly padding.
      const std::vector<float> usual_taps(weights.size(), 0.5F);
      const auto usual = outlier != 0
                             ? reference_convolution(shape, input.data(), usual_taps.data(), {})
                             : expected;
      for (size_t i = 0; i < expected.size(); ++i) {
        expected[i].magnitude =
            std::max({expected[i].magnitude, usual[i].magnitude, 9 * 0.25 * shape.input_channels});
      }
    }

    convolution->pack(weights.data(), packed.data(), parallel);
    convolution->run({input.data(), packed.data(), output.data(), epilogue, workspace.data()},
                     parallel);
    ASSERT_TRUE(matches(output, expected, tolerance));
  }

  WindowAxis axis_of_3(int64_t input) {
    WindowAxis axis{.input = input, .kernel = 3};
    do {
      axis.pad_begin = between(0, 2);
      axis.pad_end = between(0, 2);
    } while (!fit_output(axis));
    return axis;
  }

  void check_winograd(ConvAlgorithm algorithm, double tolerance) {
    for (int round = 0; round < 30; ++round) {
      SCOPED_TRACE(round);
      const int64_t largest = round % 6 == 0 ? 45 : 11;
      const Window window{.height = axis_of_3(between(1, largest)),
                          .width = axis_of_3(between(1, largest))};
      check(algorithm, {between(1, 3), between(16, 35), between(16, 70), 1, window}, tolerance);
    }
    check(algorithm, {1, 131, 135, 1, {.height = axis_of_3(7), .width = axis_of_3(9)}}, tolerance);
  }
};

TEST_P(ConvolutionTest, Direct) {
  for (int round = 0; round < 150; ++round) {
    SCOPED_TRACE(round);
    const int64_t groups = one_of({1, 1, 1, 2, 3});
    check(ConvAlgorithm::kDirect,
          {between(1, 2), groups * one_of({1, 3, 4, 9}), groups * one_of({1, 5, 16, 21}), groups,
           random_window(), coin()});
  }
}

TEST_P(ConvolutionTest, DirectWithMostTapsInThePadding) {
  const auto dilated_axis = [&](int64_t max_input) {
    WindowAxis axis = random_axis(max_input);
    axis.kernel = one_of({1, 2, 3});
    axis.dilation = between(1, max_input);
    axis.pad_begin += axis.dilation;
    axis.pad_end += axis.dilation;
    fit_output(axis);
    return axis;
  };

  for (int checked = 0; checked < 25;) {
    const int64_t groups = one_of({1, 1, 2});
    const ConvShape shape{
        between(1, 2),
        groups * between(32, 35),
        groups * one_of({1, 16, 21, 70}),
        groups,
        {checked % 5 == 0 ? dilated_axis(2) : WindowAxis(), dilated_axis(7), dilated_axis(14)}};
    if (ClippedWindows::pay_for(shape)) {
      SCOPED_TRACE(checked++);
      check(ConvAlgorithm::kDirect, shape);
    }
  }
}

TEST_P(ConvolutionTest, DirectInSeveralDepthBlocks) {
  for (const int64_t channels : {130, 345, 700}) {
    check(ConvAlgorithm::kDirect,
          {1, channels, 67, 1, {.height = axis_of_3(4), .width = axis_of_3(5)}});
  }
}

TEST_P(ConvolutionTest, Depthwise) {
  for (int round = 0; round < 250; ++round) {
    SCOPED_TRACE(round);
    const int64_t channels = one_of({1, 3, 16, 21, 35});
    check(ConvAlgorithm::kDepthwise,
          {between(1, 2), channels, channels, channels, random_window()});
  }
}

TEST_P(ConvolutionTest, SmallGroups) {
  for (int checked = 0; checked < 120;) {
    const int64_t groups = one_of({2, 4, 5, 9, 19});
    const int64_t channels = groups * one_of({2, 4, 8});
    const ConvShape shape{between(1, 2), channels, channels, groups, random_window()};
    if (supports(ConvAlgorithm::kSmallGroups, shape)) {
      SCOPED_TRACE(checked++);
      check(ConvAlgorithm::kSmallGroups, shape);
    }
  }
}

TEST_P(ConvolutionTest, Winograd2) {
  check_winograd(ConvAlgorithm::kWinograd2, 1e-6);
}

TEST_P(ConvolutionTest, Winograd4) {
  check_winograd(ConvAlgorithm::kWinograd4, 4e-6);
}

TEST_P(ConvolutionTest, WinogradKeepsOutliersInTheirWindows) {
  for (const float outlier : {NAN, INFINITY, -INFINITY, -1e30F, -1e9F, 65535.0F, -9999.0F}) {
    for (int round = 0; round < 6; ++round) {
      SCOPED_TRACE(testing::Message() << outlier << " in round " << round);
      const int64_t largest = round < 2 ? 40 : 11;
      const Window window{.height = axis_of_3(between(largest / 4, largest)),
                          .width = axis_of_3(between(largest / 4, largest))};
      check(round % 2 == 0 ? ConvAlgorithm::kWinograd2 : ConvAlgorithm::kWinograd4,
            {between(1, 2), between(16, 35), between(16, 70), 1, window}, 4e-6, outlier);
    }
  }
}

INSTANTIATE_FOR_INSTRUCTION_SETS(ConvolutionTest);

// For one plane, whose pixels are `stride` apart.
Expected reference_pool(const PoolShape& shape, const float* plane, int64_t stride, int64_t out) {
  Expected sum;
  double largest = -std::numeric_limits<double>::infinity();
  double inside = 0;
  for (int64_t tap = 0; tap < shape.window.taps(); ++tap) {
    if (const int64_t pixel = pixel_under(shape.window, out, tap); pixel >= 0) {
      const double value = plane[pixel * stride];
      largest = std::isnan(value) ? value : std::max(largest, value);
      sum.add(value);
      ++inside;
    }
  }
  if (shape.kind == PoolKind::kMax) {
    return {largest, 0};
  }
  const double divisor = shape.kind == PoolKind::kAverage ? inside : shape.window.taps();
  return {sum.value / divisor, sum.magnitude / divisor};
}

using PoolingTest = WindowTest;

TEST_P(PoolingTest, BothLayouts) {
  for (int round = 0; round < 150; ++round) {
    SCOPED_TRACE(round);
    const PoolShape shape{static_cast<PoolKind>(round % 3), between(1, 2), one_of({1, 6, 16, 70}),
                          round % 4 == 0
                              ? Window{.height = random_axis(3), .width = random_axis(200)}
                              : random_window()};
    const int64_t inputs = shape.window.input_pixels();
    const int64_t outputs = shape.window.output_pixels();
    const int64_t channels = shape.channels;
    Buffer input(shape.batch * channels * inputs);
    Buffer output(shape.batch * channels * outputs);
    randomize(input);
    input[between(0, std::ssize(input) - 1)] = std::nanf("");

    std::vector<Expected> expected(output.size());
    for (int64_t i = 0; i < std::ssize(output); ++i) {
      const float* plane = &input[i / (outputs * channels) * inputs * channels + i % channels];
      expected[i] = reference_pool(shape, plane, channels, i / channels % outputs);
    }
    pool_channels_last(shape, input.data(), output.data(), random_pool());
    ASSERT_TRUE(matches(output, expected));

    for (int64_t i = 0; i < std::ssize(output); ++i) {
      expected[i] = reference_pool(shape, &input[i / outputs * inputs], 1, i % outputs);
    }
    pool_planar(shape, input.data(), output.data(), random_pool());
    ASSERT_TRUE(matches(output, expected));

    std::fill(output.begin(), output.end(), 0.0F);
    if (shape.kind == PoolKind::kMax) {
      max_pool_planar(shape, input.data(), output.data(), nullptr, random_pool());
    } else {
      average_pool_planar(shape, input.data(), output.data(), random_pool());
    }
    ASSERT_TRUE(matches(output, expected));
  }
}

TEST_P(PoolingTest, GlobalAverageOfALargeImageDoesNotDrift) {
  const WindowAxis whole{.input = 300, .kernel = 300};
  const PoolShape shape{PoolKind::kAverage, 1, 67, {.height = whole, .width = whole}};
  Buffer input(shape.window.input_pixels() * shape.channels);
  Buffer output(shape.channels);
  std::fill(input.begin(), input.end(), 0.1F);
  pool_channels_last(shape, input.data(), output.data(), random_pool());
  EXPECT_TRUE(matches(output, std::vector<Expected>(shape.channels, {0.1F, 0.1F}), 1e-5));
}

TEST_P(PoolingTest, AveragesOfPlanes) {
  for (const int64_t pixels : {1, 7, 64, 2049, 90001}) {
    const PoolShape shape{PoolKind::kAverage, 1, 5, {.width = {.input = pixels, .kernel = pixels}}};
    Buffer input(shape.channels * pixels);
    Buffer output(shape.channels);
    randomize(input);

    std::vector<Expected> expected(shape.channels);
    for (int64_t plane = 0; plane < shape.channels; ++plane) {
      expected[plane] = reference_pool(shape, &input[plane * pixels], 1, 0);
    }
    average_planes(input.data(), shape.channels, pixels, output.data(), random_pool());
    EXPECT_TRUE(matches(output, expected)) << pixels;
  }
}

INSTANTIATE_FOR_INSTRUCTION_SETS(PoolingTest);

}  // namespace
}  // namespace mini_infer::cpu
