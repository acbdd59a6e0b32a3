#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/cuda/attention/attention.h"
#include "kernels/cuda/normalization.h"
#include "kernels/cuda/pooling.h"
#include "kernels/cuda/reduce.h"
#include "kernels/cuda/scan.h"
#include "tests/kernels/cuda/harness.h"

namespace mini_infer::cuda {
namespace {

using CudaStatistics = GpuTest;

double sum_of(const Values& values, double (*term)(double) = [](double x) { return x; }) {
  return std::transform_reduce(values.begin(), values.end(), 0.0, std::plus(), term);
}

double reference_reduce(Reduction reduction, const Values& terms) {
  const auto square = [](double x) { return x * x; };
  switch (reduction) {
    case Reduction::kSum:
      return sum_of(terms);
    case Reduction::kMean:
      return sum_of(terms) / static_cast<double>(terms.size());
    case Reduction::kMax:
      return *std::max_element(terms.begin(), terms.end());
    case Reduction::kMin:
      return *std::min_element(terms.begin(), terms.end());
    case Reduction::kProduct:
      return std::accumulate(terms.begin(), terms.end(), 1.0, std::multiplies());
    case Reduction::kSumOfSquares:
      return sum_of(terms, square);
    case Reduction::kL1:
      return sum_of(terms, std::fabs);
    case Reduction::kL2:
      return std::sqrt(sum_of(terms, square));
    case Reduction::kLogSum:
      return std::log(sum_of(terms));
    case Reduction::kLogSumExp:
      return std::log(sum_of(terms, std::exp));
  }
  return 0;
}

Values reference_softmax(Values scores) {
  const double largest = *std::max_element(scores.begin(), scores.end());
  for (double& score : scores) {
    score = std::exp(score - largest);
  }
  const double total = sum_of(scores);
  for (double& score : scores) {
    score /= total;
  }
  return scores;
}

TEST_F(CudaStatistics, ReducesAnyAxes) {
  for (int round = 0; round < 240; ++round) {
    const Type type = kFloatTypes[round % 3];
    const auto reduction = static_cast<Reduction>(round % 10);
    const Shape shape = random_shape(between(1, 4));
    Shape kept = shape;
    std::vector<bool> reduced(shape.size());
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      reduced[axis] = coin();
      kept[axis] = reduced[axis] ? 1 : shape[axis];
    }
    const bool stays_near_one = reduction == Reduction::kProduct || reduction == Reduction::kLogSum;
    const DeviceArray x = normal(type, element_count(shape), stays_near_one ? 0.01 : 0.7, 1);
    const DeviceArray y = DeviceArray::poisoned(type, element_count(kept));
    reduce(reduction, type, shape, reduced, x.data(), y.data(), stream());

    std::vector<Values> terms(element_count(kept));
    for (int64_t i = 0; i < element_count(shape); ++i) {
      terms[offset_of(i, shape, broadcast_strides(kept, kept.size()))].push_back(x[i]);
    }
    Values expected(terms.size());
    std::transform(terms.begin(), terms.end(), expected.begin(),
                   [&](const Values& each) { return reference_reduce(reduction, each); });
    ASSERT_TRUE(is_close(y.download(), expected, rounding_tolerance(type))) << round;
  }
}

TEST_F(CudaStatistics, ReducingNothingGivesTheIdentity) {
  const DeviceArray y = DeviceArray::poisoned(Type::kFloat32, 2);
  reduce(Reduction::kMax, Type::kFloat32, {2, 0}, {false, true}, nullptr, y.data(), stream());
  EXPECT_EQ(y.download(), (Values{-INFINITY, -INFINITY}));
  reduce(Reduction::kProduct, Type::kFloat32, {0, 2}, {true, false}, nullptr, y.data(), stream());
  EXPECT_EQ(y.download(), (Values{1, 1}));
}

TEST_F(CudaStatistics, FindsExtremaAndRunningSumsAlongAnyAxis) {
  for (int round = 0; round < 80; ++round) {
    const Type type = one_of({Type::kFloat32, Type::kInt32, Type::kInt64});
    const AxisSplit shape{between(1, 9), one_of({1, 7, 33, 700}), one_of({1, 1, 6})};
    const Extremum wanted{coin(), coin()};
    const RunningSum kind{coin(), coin()};
    Values sums(shape.outer * shape.length * shape.inner);
    Values places(shape.outer * shape.inner);
    const DeviceArray x = integers(type, std::ssize(sums), -40, 40);

    for (int64_t line = 0; line < std::ssize(places); ++line) {
      const auto offset = [&](double place) {
        return (line / shape.inner * shape.length + std::lround(place)) * shape.inner +
               line % shape.inner;
      };
      double total = 0;
      for (int i = 0; i < shape.length; ++i) {
        const double gain = (x[offset(i)] - x[offset(places[line])]) * (wanted.largest ? 1 : -1);
        places[line] = gain > 0 || (gain == 0 && wanted.last_of_equals) ? i : places[line];
        const int64_t at = offset(kind.backwards ? shape.length - 1 - i : i);
        total += x[at];
        sums[at] = kind.exclusive ? total - x[at] : total;
      }
    }

    const DeviceArray found = DeviceArray::poisoned(Type::kInt64, std::ssize(places));
    const DeviceArray y = DeviceArray::poisoned(type, std::ssize(sums));
    find_extremum(type, shape, wanted, x.data(), static_cast<int64_t*>(found.data()), stream());
    running_sum(type, shape, kind, x.data(), y.data(), stream());
    ASSERT_EQ(found.download(), places) << round;
    ASSERT_EQ(y.download(), sums) << round;
  }
}

TEST_F(CudaStatistics, SoftmaxTakesLargeValuesAlongAnyAxis) {
  for (int round = 0; round < 60; ++round) {
    const Type type = kFloatTypes[round % 3];
    const AxisSplit shape{between(1, 5), one_of({2, 7, 33, 130, 3001}), one_of({1, 1, 6})};
    const bool logarithm = coin();
    Values expected(shape.outer * shape.length * shape.inner);
    const DeviceArray x = normal(type, std::ssize(expected), 2, 200);
    const DeviceArray y = DeviceArray::poisoned(type, std::ssize(expected));
    softmax(type, shape, logarithm, x.data(), y.data(), stream());

    for (int64_t line = 0; line < shape.outer * shape.inner; ++line) {
      const int64_t start = line / shape.inner * shape.length * shape.inner + line % shape.inner;
      Values scores(shape.length);
      for (int64_t i = 0; i < shape.length; ++i) {
        scores[i] = x[start + i * shape.inner];
      }
      scores = reference_softmax(scores);
      for (int64_t i = 0; i < shape.length; ++i) {
        expected[start + i * shape.inner] = logarithm ? std::log(scores[i]) : scores[i];
      }
    }
    ASSERT_TRUE(is_close(y.download(), expected, rounding_tolerance(type))) << round;
  }
}

TEST_F(CudaStatistics, LayerNormTakesResidualsAndSquaresBeyondFp16) {
  for (int round = 0; round < 90; ++round) {
    const Type type = kFloatTypes[round % 3];
    const int64_t rows = between(1, 9);
    const int64_t length = one_of({3, 8, 100, 768, 1031, 8200});
    const bool has_residual = coin();
    const bool has_bias = coin();
    const bool subtract_mean = between(0, 3) != 0;
    const DeviceArray x = normal(type, rows * length, 500, 2000);
    const DeviceArray residual = normal(type, rows * length, 100);
    const DeviceArray scale = normal(type, length);
    const DeviceArray bias = normal(type, length);
    const DeviceArray y = DeviceArray::poisoned(type, rows * length);
    const DeviceArray sum = DeviceArray::poisoned(type, rows * length);
    layer_norm({type, rows, length, 1e-5F, subtract_mean, x.data(),
                has_residual ? residual.data() : nullptr, scale.data(),
                has_bias ? bias.data() : nullptr, y.data(), sum.data()},
               stream());

    Values sums;
    Values expected;
    for (int64_t start = 0; start < rows * length; start += length) {
      Values row(length);
      for (int64_t i = 0; i < length; ++i) {
        row[i] = sums.emplace_back(x[start + i] + (has_residual ? residual[start + i] : 0));
      }
      const double mean = subtract_mean ? reference_reduce(Reduction::kMean, row) : 0;
      const double variance =
          reference_reduce(Reduction::kSumOfSquares, row) / length - mean * mean;
      for (int64_t i = 0; i < length; ++i) {
        expected.push_back((row[i] - mean) / std::sqrt(variance + 1e-5) * scale[i] +
                           (has_bias ? bias[i] : 0));
      }
    }
    ASSERT_TRUE(is_close(y.download(), expected, rounding_tolerance(type))) << round;
    ASSERT_TRUE(is_close(sum.download(), sums, rounding_tolerance(type))) << round;
  }
}

TEST_F(CudaStatistics, BatchNormFollowsTheMiddleAxis) {
  for (const Type type : kFloatTypes) {
    const AxisSplit shape{3, 5, 7};
    Values expected(105);
    const DeviceArray x = normal(type, 105);
    const DeviceArray p = normal(Type::kFloat32, 20, 0.2, 2);
    const DeviceArray y = DeviceArray::poisoned(type, 105);
    const auto* first = static_cast<const float*>(p.data());
    batch_norm(type, shape, {first, first + 5, first + 10, first + 15, 0.5F}, x.data(), y.data(),
               stream());
    for (int i = 0; i < 105; ++i) {
      const int c = i / 7 % 5;
      expected[i] = (x[i] - p[10 + c]) / std::sqrt(p[15 + c] + 0.5) * p[c] + p[5 + c];
    }
    EXPECT_TRUE(is_close(y.download(), expected, rounding_tolerance(type)));
  }
}

Values reference_pool(const Pooling& pooling, const DeviceArray& x) {
  const WindowAxis& h = pooling.height;
  const WindowAxis& w = pooling.width;
  const int64_t channels = pooling.channels_last ? pooling.channels : 1;
  Values results(pooling.batch * pooling.channels * h.output * w.output);
  for (int64_t index = 0; index < std::ssize(results); ++index) {
    const int64_t pixel = index / channels;
    Values terms;
    for (int tap = 0; tap < h.size * w.size; ++tap) {
      const int64_t row =
          pixel / w.output % h.output * h.stride - h.pad_begin + tap / w.size * h.dilation;
      const int64_t column = pixel % w.output * w.stride - w.pad_begin + tap % w.size * w.dilation;
      if (row >= 0 && row < h.input && column >= 0 && column < w.input) {
        const int64_t image = pixel / w.output / h.output;
        terms.push_back(
            x[((image * h.input + row) * w.input + column) * channels + index % channels]);
      } else if (pooling.kind == PoolKind::kAverageWithPadding) {
        terms.push_back(0);
      }
    }
    results[index] = reference_reduce(
        pooling.kind == PoolKind::kMax ? Reduction::kMax : Reduction::kMean, terms);
  }
  return results;
}

TEST_F(CudaStatistics, PoolsInBothLayouts) {
  for (int round = 0; round < 200; ++round) {
    const Pooling pooling{static_cast<PoolKind>(between(0, 2)),
                          kFloatTypes[round % 3],
                          coin(),
                          between(1, 3),
                          one_of({1, 3, 8, 24}),
                          random_window(12),
                          random_window(12)};
    const DeviceArray x = normal(pooling.type, pooling.batch * pooling.channels *
                                                   pooling.height.input * pooling.width.input);
    const Values expected = reference_pool(pooling, x);
    const DeviceArray y = DeviceArray::poisoned(pooling.type, std::ssize(expected));
    pool(pooling, x.data(), y.data(), stream());
    ASSERT_TRUE(is_close(y.download(), expected, rounding_tolerance(pooling.type))) << round;
  }
}

class CudaAttention : public GpuTest {
 protected:
  // Q, K and V are the three thirds of each row of one tensor.
  static void bind(Attention& a, const DeviceArray& packed, const DeviceArray& output) {
    const int64_t width = a.heads * a.head_size;
    const auto third = [&](int index) -> HeadRows {
      return {static_cast<char*>(packed.data()) + index * width * size_of(a.type),
              std::max(a.queries, a.keys) * 3 * width, a.head_size, 3 * width};
    };
    a.q = third(0);
    a.k = third(1);
    a.v = third(2);
    a.output = {output.data(), a.queries * width, a.head_size, width};
  }

  static Values reference(const Attention& a, const DeviceArray& packed, const DeviceArray& mask) {
    Values output;
    const int64_t width = a.heads * a.head_size;
    for (int64_t row = 0; row < a.batch * a.queries * a.heads; ++row) {
      const int64_t head = row % a.heads;
      const int64_t query = row / a.heads % a.queries;
      const int64_t batch = row / a.heads / a.queries;
      const auto value = [&](int third, int64_t token, int64_t i) {
        const int64_t own_head = third == 0 ? head : head / a.heads_per_key;
        return packed[batch * a.q.batch_stride + (token * 3 + third) * width +
                      own_head * a.head_size + i];
      };
      Values scores(std::min(a.keys, query + a.keys_ahead + 1));
      for (int64_t key = 0; key < std::ssize(scores); ++key) {
        for (int64_t i = 0; i < a.head_size; ++i) {
          scores[key] += a.scale * value(0, query, i) * value(1, key, i);
        }
        if (a.mask.data != nullptr) {
          scores[key] += mask[batch * a.mask.batch_stride + head * a.mask.head_stride +
                              query * a.mask.query_stride + key * a.mask.key_stride];
        }
      }
      scores = reference_softmax(scores);
      for (int64_t i = 0; i < a.head_size; ++i) {
        double& sum = output.emplace_back(0);
        for (int64_t key = 0; key < std::ssize(scores); ++key) {
          sum += scores[key] * value(2, key, i);
        }
      }
    }
    return output;
  }
};

TEST_F(CudaAttention, MatchesTheFormulaWithBroadcastMasks) {
  for (int round = 0; round < 150; ++round) {
    Attention a{
        .type = kFloatTypes[round % 3],
        .batch = between(1, 2),
        .heads = between(1, 3),
        .queries = one_of({1, 17, 64, 70}),
        .keys = one_of({1, 9, 64, 72, 197}),
        .head_size = std::min<int64_t>(one_of({5, 17, 24, 26, 32, 36, 64, 64, 80, 100, 128, 200}),
                                       largest_head_size())};
    a.heads_per_key = coin() ? a.heads : 1;
    a.keys_ahead = coin() ? between(0, 70) : Attention::kAllKeys;
    a.scale = 1 / std::sqrt(static_cast<float>(a.head_size));
    const int64_t width = a.heads * a.head_size;
    const DeviceArray packed = normal(a.type, a.batch * std::max(a.queries, a.keys) * 3 * width);
    const DeviceArray output = DeviceArray::poisoned(a.type, a.batch * a.queries * width);
    bind(a, packed, output);

    const Shape mask_shape = {coin() ? a.batch : 1, coin() ? a.heads : 1, coin() ? a.queries : 1,
                              between(0, 5) != 0 ? a.keys : 1};
    const DeviceArray mask = normal(a.type, element_count(mask_shape), 3);
    if (between(0, 3) != 0) {
      const Strides strides = broadcast_strides(mask_shape, 4);
      a.mask = {mask.data(), strides[0], strides[1], strides[2], strides[3]};
    }
    attention(a, stream());
    ASSERT_TRUE(is_close(output.download(), reference(a, packed, mask), rounding_tolerance(a.type)))
        << round;
  }
}

TEST_F(CudaAttention, HandlesRowsThatAreMaskedInPartOrWhole) {
  for (const Type type : kFloatTypes) {
    Attention a{.type = type, .queries = 3, .keys = 80, .head_size = 8};
    const DeviceArray packed = normal(type, a.keys * 3 * a.head_size);
    const DeviceArray output = DeviceArray::poisoned(type, a.queries * a.head_size);
    bind(a, packed, output);

    // The first query sees only the last key, the second all keys alike, and the third none.
    Values rows(3 * a.keys, -INFINITY);
    rows[a.keys - 1] = 0;
    std::fill_n(rows.begin() + a.keys, a.keys, -3e38);
    const DeviceArray unsaturated(Type::kFloat32, rows);
    std::fill_n(rows.begin() + a.keys, a.keys, type == Type::kFloat16 ? -65504 : -3e38);
    const DeviceArray mask(type, rows);
    a.mask = {mask.data(), 0, 0, a.keys, 1};

    Values expected = reference(a, packed, unsaturated);
    attention(a, stream());
    EXPECT_TRUE(is_close(output.download(), expected, rounding_tolerance(type)));

    a.zero_nan_rows = true;
    std::fill(expected.end() - a.head_size, expected.end(), 0);
    attention(a, stream());
    EXPECT_TRUE(is_close(output.download(), expected, rounding_tolerance(type)));
  }
}

TEST_F(CudaAttention, GivesZerosOnlyWhereTheMaskHidesEveryKey) {
  for (int round = 0; round < 36; ++round) {
    Attention a{.type = kFloatTypes[round % 3],
                .queries = one_of({6, 70}),
                .keys = one_of({9, 72, 131}),
                .head_size = one_of({5, 32, 64}),
                .scale = 0.2,
                .zero_masked_rows = true,
                .keys_ahead = coin() ? 2 : Attention::kAllKeys};
    const int64_t row_length = 3 * a.head_size;
    Values values = normal(a.type, std::max(a.queries, a.keys) * row_length).download();
    Values rows(a.queries * a.keys, 0);

    // Query 0 has a NaN, 1 an infinity, and 2 a NaN in its mask. 3 sees no key, nor does the last,
    // which has a NaN too.
    const int64_t last = a.queries - 1;
    values[1] = values[last * row_length] = NAN;
    values[row_length + 1] = INFINITY;
    rows[2 * a.keys + 1] = NAN;
    for (const int64_t query : {int64_t{3}, last}) {
      std::fill_n(&rows[query * a.keys], std::min(a.keys, query + a.keys_ahead + 1), -INFINITY);
    }

    const DeviceArray packed(a.type, values);
    const DeviceArray mask(a.type, rows);
    const DeviceArray output = DeviceArray::poisoned(a.type, a.queries * a.head_size);
    bind(a, packed, output);
    a.mask = {mask.data(), 0, 0, a.keys, 1};

    Values expected = reference(a, packed, mask);
    ASSERT_TRUE(std::isnan(expected[0]));
    for (const int64_t query : {int64_t{3}, last}) {
      std::fill_n(&expected[query * a.head_size], a.head_size, 0);
    }
    attention(a, stream());
    ASSERT_TRUE(is_close(output.download(), expected, rounding_tolerance(a.type))) << round;
  }
}

}  // namespace
}  // namespace mini_infer::cuda
