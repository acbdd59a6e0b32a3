// An image is cut into blocks that fit the cache. A first pass measures each channel of each block
// around its own mean, since E[x^2] - E[x]^2 cancels when values are large. A second writes.

#include "kernels/cpu/channel_norm.h"

#include <array>
#include <cmath>

#include "kernels/cpu/epilogue.h"
#include "kernels/cpu/sizes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/channel_norm.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mini_infer::cpu::HWY_NAMESPACE {
namespace {

// Adds up term(i) for i in [0, count), in two sums that do not wait for each other.
template <typename Term>
HWY_INLINE Vector add_terms(int64_t count, Term term) {
  Vector even = splat(0);
  Vector odd = splat(0);
  int64_t i = 0;
  for (; i + 1 < count; i += 2) {
    even = hn::Add(even, term(i));
    odd = hn::Add(odd, term(i + 1));
  }
  return hn::Add(i < count ? hn::Add(even, term(i)) : even, odd);
}

}  // namespace

// Each of these gives a mean, and the sum of the squared distances from it.
void measure_plane(const float* values, int64_t count, float* mean, float* squares) {
  const int64_t vectors = divide_up(count, kLanes);
  const auto part = [&](int64_t i)
                        HWY_ATTR { return load_up_to(values + i * kLanes, count - i * kLanes); };
  *mean = sum_of_lanes(add_terms(vectors, part)) / static_cast<float>(count);
  const Vector center = splat(*mean);
  *squares = sum_of_lanes(add_terms(vectors, [&](int64_t i) HWY_ATTR {
    const auto is_inside = hn::FirstN(kFloats, std::min(count - i * kLanes, kLanes));
    const Vector distance = hn::IfThenElseZero(is_inside, hn::Sub(part(i), center));
    return hn::Mul(distance, distance);
  }));
}

void measure_pixels(const float* values, int64_t pixels, int64_t channels, float* means,
                    float* squares) {
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    const int64_t count = channels - channel;
    const auto part = [&](int64_t i)
                          HWY_ATTR { return load_up_to(values + i * channels + channel, count); };
    const Vector mean = hn::Div(add_terms(pixels, part), splat(static_cast<float>(pixels)));
    const Vector total = add_terms(pixels, [&](int64_t i) HWY_ATTR {
      const Vector distance = hn::Sub(part(i), mean);
      return hn::Mul(distance, distance);
    });
    store_up_to(mean, means + channel, count);
    store_up_to(total, squares + channel, count);
  }
}

// Rows of one pixel's channels each, or one row that is all of one channel. The terms are the
// channels' means, factors and biases.
void write_rows(const float* input, int64_t rows, int64_t length, bool is_planar,
                std::array<const float*, 3> terms, Bounds bounds, float* output) {
  const float* means = terms[0];
  const float* factors = terms[1];
  const float* biases = terms[2];
  const auto write = [&](auto term) HWY_ATTR {
    for (int64_t row = 0; row < rows; ++row, input += length, output += length) {
      for (int64_t i = 0; i < length; i += kLanes) {
        const Vector centered = hn::Sub(load_up_to(input + i, length - i), term(means, i));
        const Vector value = hn::MulAdd(centered, term(factors, i), term(biases, i));
        store_up_to(clip(value, bounds.low, bounds.high), output + i, length - i);
      }
    }
  };
  if (is_planar) {
    write([](const float* from, int64_t /*i*/) HWY_ATTR { return splat(*from); });
  } else {
    write([=](const float* from, int64_t i) HWY_ATTR { return load_up_to(from + i, length - i); });
  }
}

}  // namespace mini_infer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mini_infer::cpu {
namespace {

constexpr int64_t kBlockFloats = 8192;

// With fewer, the blocks' statistics would be a large part of the work.
constexpr int64_t kMinBlockPixels = 32;
// With more, a sum in one lane would lose digits.
constexpr int64_t kMaxBlockPixels = 512;

class Blocks {
 public:
  explicit Blocks(const ChannelNormShape& shape)
      : shape_(shape),
        width_(shape.is_planar ? 1 : shape.channels),
        length_(shape.is_planar
                    ? kBlockFloats / 2
                    : std::clamp(kBlockFloats / (width_ + 1), kMinBlockPixels, kMaxBlockPixels)) {}

  int64_t per_channel() const { return divide_up(shape_.pixels, length_); }
  Range pixels(int64_t block) const { return part_of(shape_.pixels, per_channel(), block); }

  // Where the statistics of a block of a channel lie.
  int64_t index(int64_t image, int64_t block, int64_t channel) const {
    return (image * per_channel() + block) * shape_.channels + channel;
  }

  // Calls visit(image, block, first channel, first element, number of pixels).
  template <typename Visit>
  void for_each(const Parallel& parallel, Visit visit) const {
    const int64_t planes = shape_.is_planar ? shape_.channels : 1;
    const int64_t grain = kBlockFloats / (std::min(length_, shape_.pixels) * width_ + 1);
    parallel.for_ranges(
        shape_.batch * planes * per_channel(), grain, [&](int64_t begin, int64_t end) {
          for (int64_t task = begin; task < end; ++task) {
            const int64_t plane = task / per_channel();
            const int64_t block = task % per_channel();
            visit(plane / planes, block, plane % planes,
                  (plane * shape_.pixels + pixels(block).begin) * width_, pixels(block).size());
          }
        });
  }

 private:
  const ChannelNormShape& shape_;
  int64_t width_;
  int64_t length_;
};

// Fills in the mean and the factor of each channel of each image.
void measure(const ChannelNormShape& shape, const ChannelNormOperands& operands, float* means,
             float* factors, const Parallel& parallel) {
  const Blocks blocks(shape);
  float* block_means = factors + shape.batch * shape.channels;
  float* block_squares = block_means + blocks.index(shape.batch, 0, 0);
  blocks.for_each(
      parallel, [&](int64_t image, int64_t block, int64_t channel, int64_t first, int64_t pixels) {
        const int64_t index = blocks.index(image, block, channel);
        if (shape.is_planar) {
          MINI_INFER_DISPATCH(measure_plane)(operands.input + first, pixels, block_means + index,
                                             block_squares + index);
        } else {
          MINI_INFER_DISPATCH(measure_pixels)(operands.input + first, pixels, shape.channels,
                                              block_means + index, block_squares + index);
        }
      });

  const int64_t size = shape.channels / shape.groups;
  const auto measure_group = [&](int64_t image, int64_t first) {
    // The mean of term(index, pixels) over the group's elements.
    const auto average = [&](auto term) {
      double total = 0;
      for (int64_t block = 0; block < blocks.per_channel(); ++block) {
        const auto pixels = static_cast<double>(blocks.pixels(block).size());
        for (int64_t i = 0; i < size; ++i) {
          total += term(blocks.index(image, block, first + i), pixels);
        }
      }
      return total / static_cast<double>(size * shape.pixels);
    };
    const double mean = average([&](int64_t i, double pixels) { return block_means[i] * pixels; });
    const double variance = average([&](int64_t i, double pixels) {
      return block_squares[i] + (block_means[i] - mean) * (block_means[i] - mean) * pixels;
    });
    const double inverse = 1 / std::sqrt(variance + shape.epsilon);
    for (int64_t channel = first; channel < first + size; ++channel) {
      means[image * shape.channels + channel] = static_cast<float>(mean);
      factors[image * shape.channels + channel] =
          static_cast<float>(operands.scale[channel] * inverse);
    }
  };
  parallel.for_ranges(shape.batch * shape.groups, kBlockFloats / (4 * size * blocks.per_channel()),
                      [&](int64_t begin, int64_t end) {
                        for (int64_t group = begin; group < end; ++group) {
                          measure_group(group / shape.groups, group % shape.groups * size);
                        }
                      });
}

}  // namespace

int64_t ChannelNormShape::workspace_size() const {
  return groups == 0 ? channels : 2 * (batch * channels + Blocks(*this).index(batch, 0, 0));
}

void normalize_channels(const ChannelNormShape& shape, const ChannelNormOperands& operands,
                        const Parallel& parallel) {
  if (shape.batch * shape.channels * shape.pixels == 0) {
    return;
  }
  float* means = operands.workspace;
  const float* factors = operands.scale;
  const int64_t image_stride = shape.groups == 0 ? 0 : shape.channels;
  if (shape.groups == 0) {
    std::fill_n(means, shape.channels, 0.0F);
  } else {
    factors = means + shape.batch * shape.channels;
    measure(shape, operands, means, means + shape.batch * shape.channels, parallel);
  }

  const SplitActivation activation(operands.activation);
  const auto write = MINI_INFER_DISPATCH(write_rows);
  Blocks(shape).for_each(parallel, [&](int64_t image, int64_t /*block*/, int64_t channel,
                                       int64_t first, int64_t pixels) {
    const int64_t index = image * image_stride + channel;
    const int64_t rows = shape.is_planar ? 1 : pixels;
    const int64_t length = shape.is_planar ? pixels : shape.channels;
    write(operands.input + first, rows, length, shape.is_planar,
          {means + index, factors + index, operands.bias + channel}, activation.bounds,
          operands.output + first);
    activation.finish(operands.output + first, 1, rows * length, 0);
  });
}

}  // namespace mini_infer::cpu
#endif
