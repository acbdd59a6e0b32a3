#include "tests/kernels/cpu/harness.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "kernels/cpu/narrow/matrix_unit.h"

namespace mini_infer::cpu {

Buffer::Buffer(int64_t size) {
  const int64_t page = sysconf(_SC_PAGESIZE);
  const int64_t usable = round_up(size * static_cast<int64_t>(sizeof(float)), page);
  mapped_bytes_ = usable + page;
  mapping_ =
      mmap(nullptr, mapped_bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping_ == MAP_FAILED) {
    throw std::bad_alloc();
  }

  const std::size_t capacity = usable / sizeof(float);
  float* end = static_cast<float*>(mapping_) + capacity;
  if (mprotect(end, page, PROT_NONE) != 0) {
    throw std::bad_alloc();
  }
  std::span<float>::operator=({end - size, end});
  std::fill(end - size, end, std::numeric_limits<float>::quiet_NaN());
}

Buffer::~Buffer() {
  munmap(mapping_, mapped_bytes_);
}

void KernelTest::SetUp() {
  if (GetParam() > best_instruction_set()) {
    GTEST_SKIP() << "this processor lacks " << name_of(GetParam());
  }
  active_instruction_set() = GetParam();
}

void KernelTest::TearDown() {
  active_instruction_set() = default_instruction_set();
  matrix_unit_is_emulated = false;
}

int64_t KernelTest::between(int64_t low, int64_t high) {
  return std::uniform_int_distribution<int64_t>(low, high)(random_);
}

int64_t KernelTest::one_of(std::initializer_list<int64_t> choices) {
  return choices.begin()[between(0, static_cast<int64_t>(choices.size()) - 1)];
}

void KernelTest::randomize(std::span<float> values) {
  std::uniform_real_distribution<float> uniform(-1, 1);
  for (float& value : values) {
    value = uniform(random_);
  }
}

Activation KernelTest::random_activation() {
  const auto last = static_cast<int64_t>(Activation::Kind::kGeluTanh);
  return {static_cast<Activation::Kind>(coin() ? between(0, 2) : between(0, last)), 0.2F, 0.6F};
}

WindowAxis KernelTest::random_axis(int64_t max_input) {
  WindowAxis axis;
  do {
    axis = {.input = between(1, max_input),
            .kernel = one_of({1, 2, 3, 3, 5, 7}),
            .stride = one_of({1, 1, 2, 2, 3}),
            .dilation = one_of({1, 1, 1, 2, 3}),
            .pad_begin = one_of({0, 0, 1, 2, 4}),
            .pad_end = one_of({0, 0, 1, 2, 4})};
  } while (!fit_output(axis));
  return axis;
}

Parallel KernelTest::random_pool() {
  threads_ = static_cast<int32_t>(one_of({1, 2, 3, 16}));
  const auto run_backwards = [](void* pool, int64_t tasks, Parallel::Task task, void* user) {
    for (int64_t index = tasks - 1; index >= 0; --index) {
      task(user, index, static_cast<int32_t>(index % *static_cast<int32_t*>(pool)));
    }
  };
  return {&threads_, run_backwards, threads_};
}

bool fit_output(WindowAxis& axis) {
  const int64_t room =
      axis.input + axis.pad_begin + axis.pad_end - (axis.kernel - 1) * axis.dilation - 1;
  axis.output = room / axis.stride + 1;
  return room >= 0;
}

int64_t pixel_under(const Window& window, int64_t output_pixel, int64_t tap) {
  int64_t pixel = 0;
  int64_t stride = 1;
  for (const WindowAxis* axis : {&window.width, &window.height, &window.depth}) {
    const int64_t position = output_pixel % axis->output * axis->stride +
                             tap % axis->kernel * axis->dilation - axis->pad_begin;
    if (position < 0 || position >= axis->input) {
      return -1;
    }
    pixel += position * stride;
    stride *= axis->input;
    output_pixel /= axis->output;
    tap /= axis->kernel;
  }
  return pixel;
}

double reference_activation(const Activation& activation, double x) {
  using Kind = Activation::Kind;
  const double alpha = activation.alpha;
  const double beta = activation.beta;
  switch (activation.kind) {
    case Kind::kNone:
      break;
    case Kind::kRelu:
      return x < 0 ? 0 : x;
    case Kind::kClip:
      return std::clamp(x, alpha, beta);
    case Kind::kLeakyRelu:
      return x < 0 ? alpha * x : x;
    case Kind::kSigmoid:
      return 1 / (1 + std::exp(-x));
    case Kind::kTanh:
      return std::tanh(x);
    case Kind::kSilu:
      return x / (1 + std::exp(-x));
    case Kind::kHardSigmoid:
      return std::clamp(alpha * x + beta, 0.0, 1.0);
    case Kind::kHardSwish:
      return x * std::clamp(x / 6 + 0.5, 0.0, 1.0);
    case Kind::kGelu:
      return x / 2 * (1 + std::erf(x / std::numbers::sqrt2));
    case Kind::kGeluTanh:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
  }
  return x;
}

void Expected::add(double term) {
  value += term;
  magnitude += std::abs(term);
}

Expected finish(Expected sum, const Epilogue& epilogue, int64_t column, int64_t index) {
  sum.add(epilogue.bias != nullptr ? epilogue.bias[column] : 0);
  sum.add(epilogue.residual != nullptr ? epilogue.residual[index] : 0);
  const double value = reference_activation(epilogue.activation, sum.value);
  return {value, sum.magnitude + std::abs(value)};
}

std::vector<Expected> reference_convolution(const ConvShape& shape, const float* input,
                                            const float* weights, const Epilogue& epilogue) {
  const Window& window = shape.window;
  const int64_t group_inputs = shape.input_channels / shape.groups;
  const int64_t group_outputs = shape.output_channels / shape.groups;
  const int64_t pixel_stride = shape.planar_input ? 1 : shape.input_channels;
  const int64_t channel_stride = shape.planar_input ? window.input_pixels() : 1;

  std::vector<Expected> result;
  for (int64_t out = 0; out < shape.batch * window.output_pixels(); ++out) {
    const float* image =
        input + out / window.output_pixels() * window.input_pixels() * shape.input_channels;
    for (int64_t filter = 0; filter < shape.output_channels; ++filter) {
      Expected sum;
      for (int64_t tap = 0; tap < window.taps(); ++tap) {
        const int64_t pixel = pixel_under(window, out % window.output_pixels(), tap);
        for (int64_t i = 0; i < group_inputs && pixel >= 0; ++i) {
          const int64_t channel = filter / group_outputs * group_inputs + i;
          sum.add(double{image[pixel * pixel_stride + channel * channel_stride]} *
                  weights[(filter * group_inputs + i) * window.taps() + tap]);
        }
      }
      result.push_back(finish(sum, epilogue, filter, std::ssize(result)));
    }
  }
  return result;
}

testing::AssertionResult matches(std::span<const float> actual, std::span<const Expected> expected,
                                 double tolerance) {
  if (actual.size() != expected.size()) {
    return testing::AssertionFailure() << actual.size() << " values, not " << expected.size();
  }
  for (size_t i = 0; i < actual.size(); ++i) {
    const auto [value, magnitude] = expected[i];
    const bool same = actual[i] == value || (std::isnan(actual[i]) && std::isnan(value));
    const bool close = std::isfinite(value) && std::abs(actual[i] - value) <= tolerance * magnitude;
    if (!same && !close) {
      return testing::AssertionFailure()
             << "value " << i << " is " << actual[i] << ", not " << value;
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace mini_infer::cpu
