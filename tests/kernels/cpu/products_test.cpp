#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

#include "kernels/cpu/attention.h"
#include "kernels/cpu/matmul.h"
#include "kernels/cpu/narrow/tiled_attention.h"
#include "tests/kernels/cpu/narrow_harness.h"

namespace mini_infer::cpu {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

std::vector<Expected> reference_matmul(const MatmulShape& shape, const MatmulOperands& operands) {
  std::vector<Expected> result;
  for (const auto [a_index, b_index] : shape.pairs) {
    const float* a = operands.a + a_index * shape.rows * shape.depth;
    const float* b = operands.b + b_index * shape.depth * shape.columns;
    for (int64_t i = 0; i < shape.rows; ++i) {
      for (int64_t j = 0; j < shape.columns; ++j) {
        Expected sum;
        for (int64_t k = 0; k < shape.depth; ++k) {
          sum.add(double{shape.scale} *
                  a[shape.transpose_a ? k * shape.rows + i : i * shape.depth + k] *
                  b[shape.transpose_b ? j * shape.depth + k : k * shape.columns + j]);
        }
        result.push_back(finish(sum, operands.epilogue, j, std::ssize(result)));
      }
    }
  }
  return result;
}

class MatmulTest : public KernelTest {
 protected:
  // Draws the options that the sizes leave open.
  void check(int64_t rows, int64_t depth, int64_t columns, int64_t products = 1) {
    SCOPED_TRACE(testing::Message()
                 << products << " of " << rows << "x" << depth << "x" << columns);
    MatmulShape shape{rows, depth, columns, coin(), coin(), coin(), coin() ? 1 : -0.7F};
    shape.pairs.resize(products);
    for (auto& pair : shape.pairs) {
      pair = {between(0, products - 1), between(0, products - 1)};
    }

    const Parallel parallel = random_pool();
    Buffer a(products * rows * depth);
    Buffer b(products * depth * columns);
    Buffer bias(columns);
    Buffer residual(products * rows * columns);
    Buffer separate_output(products * rows * columns);
    Buffer packed(products * shape.packed_b_size());
    Buffer workspace(shape.workspace_size(parallel.threads()));
    for (Buffer* buffer : {&a, &b, &bias, &residual}) {
      randomize(*buffer);
    }

    const Buffer& output = coin() ? residual : separate_output;
    const Epilogue epilogue{coin() ? bias.data() : nullptr, coin() ? residual.data() : nullptr,
                            random_activation()};
    MatmulOperands operands{a.data(), b.data(), output.data(), epilogue, workspace.data()};
    const std::vector<Expected> expected = reference_matmul(shape, operands);

    if (shape.b_is_packed) {
      for (int64_t i = 0; i < products; ++i) {
        shape.pack_b(b.data() + i * depth * columns, packed.data() + i * shape.packed_b_size(),
                     parallel);
      }
      operands.b = packed.data();
    }
    matmul(shape, operands, parallel);
    ASSERT_TRUE(matches(output, expected));
  }
};

TEST_P(MatmulTest, EveryTileShape) {
  for (int64_t rows = 0; rows <= 13; ++rows) {
    for (int64_t columns = 0; columns <= 66; ++columns) {
      check(rows, between(0, 11), columns);
    }
  }
}

TEST_P(MatmulTest, SeveralBlocksAlongEachAxis) {
  for (int round = 0; round < 8; ++round) {
    check(between(265, 700), between(1, 70), between(1, 140));
    check(between(1, 30), between(1025, 3100), between(1, 140));
    check(between(1, 70), between(20, 100), between(300, 900));
    check(1, between(300, 2100), between(100, 500));
  }
  check(271, 1030, 75);
}

TEST_P(MatmulTest, ManyThreadsDivideTheDepth) {
  const MatmulShape deep{.rows = 20, .depth = 3000, .columns = 70, .b_is_packed = true};
  ASSERT_GT(deep.workspace_size(16), 0);
  for (int round = 0; round < 24; ++round) {
    check(between(7, 60), between(400, 3000), between(30, 130));
  }
}

TEST_P(MatmulTest, Batches) {
  for (int round = 0; round < 40; ++round) {
    check(between(1, 40), between(1, 40), between(1, 70), between(2, 13));
  }
  check(165, 163, 161, 2);
}

TEST_P(MatmulTest, ReluPassesNanAndInfinityOn) {
  const MatmulShape shape{.rows = 3, .depth = 1, .columns = 67};
  const float a[] = {std::nanf(""), kInfinity, -kInfinity};
  Buffer b(shape.columns);
  Buffer output(shape.rows * shape.columns);
  Buffer workspace(shape.workspace_size(1));
  randomize(b);
  const Epilogue relu{.activation = {Activation::Kind::kRelu}};
  const MatmulOperands operands{a, b.data(), output.data(), relu, workspace.data()};
  matmul(shape, operands, Parallel());

  std::vector<Expected> expected = reference_matmul(shape, operands);
  for (Expected& value : expected) {
    value.magnitude = 0;
  }
  EXPECT_TRUE(matches(output, expected));
}

INSTANTIATE_FOR_INSTRUCTION_SETS(MatmulTest);

const float* reference_row(const AttentionShape& shape, const float* data, int64_t size,
                           int64_t stride, int64_t batch, int64_t head, int64_t key) {
  const int64_t key_head = head / shape.heads_per_key;
  if (shape.key_room > 0) {
    const int64_t key_heads = shape.heads / shape.heads_per_key;
    return data + ((batch * key_heads + key_head) * shape.keys + key) * stride;
  }
  return data + (batch * shape.keys + key) * stride + key_head * size;
}

// The weight of each key that the query sees.
std::map<int64_t, double> reference_softmax(const AttentionShape& shape,
                                            const AttentionOperands& operands, int64_t batch,
                                            int64_t head, int64_t query) {
  const float* q = operands.query + (batch * shape.queries + query) * shape.query_stride +
                   head * shape.head_size;
  const int64_t position = query + (operands.starts != nullptr ? operands.starts[batch] : 0);
  const int64_t keys = operands.ends != nullptr ? operands.ends[batch] : shape.keys;
  const double sink = operands.sinks != nullptr ? operands.sinks[head] : -kInfinity;
  const AttentionShape::MaskStrides& strides = shape.mask_strides;

  std::map<int64_t, double> weights;
  double largest = sink;
  bool is_fully_masked = operands.mask != nullptr;
  for (int64_t key = 0; key < keys; ++key) {
    if ((shape.is_causal && key > position) ||
        (shape.window > 0 && key <= position - shape.window)) {
      continue;
    }
    const float* k =
        reference_row(shape, operands.key, shape.head_size, shape.key_stride, batch, head, key);
    double score = shape.scale * std::inner_product(q, q + shape.head_size, k, 0.0);
    if (shape.soft_cap > 0) {
      score = shape.soft_cap * std::tanh(score / shape.soft_cap);
    }
    if (operands.mask != nullptr) {
      const float bias = operands.mask[batch * strides.batch + head * strides.head +
                                       query * strides.query + key * strides.key];
      score += bias;
      is_fully_masked = is_fully_masked && bias == -kInfinity;
    }
    weights[key] = score;
    largest = std::max(largest, score);
  }

  double sum = operands.sinks != nullptr ? std::exp(sink - largest) : 0;
  for (auto& [key, weight] : weights) {
    weight = std::exp(weight - largest);
    sum += weight;
  }
  const bool is_zero =
      (shape.zero_nan_rows && std::isnan(sum)) || (shape.zero_masked_rows && is_fully_masked);
  for (auto& [key, weight] : weights) {
    weight = is_zero ? 0 : weight / sum;
  }
  return weights;
}

std::vector<Expected> reference_attention(const AttentionShape& shape,
                                          const AttentionOperands& operands) {
  std::vector<Expected> result;
  for (int64_t row = 0; row < shape.batch * shape.queries; ++row) {
    const int64_t batch = row / shape.queries;
    for (int64_t head = 0; head < shape.heads; ++head) {
      result.resize(result.size() + shape.value_size);
      const auto sums = std::span(result).last(shape.value_size);
      for (const auto& [key, weight] :
           reference_softmax(shape, operands, batch, head, row % shape.queries)) {
        const float* value = reference_row(shape, operands.value, shape.value_size,
                                           shape.value_stride, batch, head, key);
        for (Expected& sum : sums) {
          sum.add(weight * *value++);
        }
      }
    }
  }
  return result;
}

class AttentionTest : public KernelTest {
 protected:
  AttentionShape random_shape() {
    AttentionShape shape{.batch = between(1, 2),
                         .heads = between(1, 3),
                         .queries = one_of({1, 5, 49, 101}),
                         .keys = one_of({0, 1, 2, 15, 64, 77}),
                         .head_size = one_of({1, 8, 26, 64}),
                         .value_size = one_of({1, 8, 26, 64})};
    shape.query_stride = shape.heads * shape.head_size + between(0, 5);
    shape.key_stride = shape.heads * shape.head_size + between(0, 5);
    shape.value_stride = shape.heads * shape.value_size + between(0, 5);
    shape.scale = 1 / std::sqrt(static_cast<float>(shape.head_size));
    shape.zero_nan_rows = coin();
    shape.zero_masked_rows = coin();
    return shape;
  }

  // Broadcasts the mask along random axes, and returns its size.
  int64_t choose_mask_strides(AttentionShape& shape) {
    int64_t size = 1;
    const auto stride_of = [&](int64_t dim) {
      return coin() ? 0 : std::exchange(size, size * dim);
    };
    shape.mask_strides.key = stride_of(shape.keys);
    shape.mask_strides.query = stride_of(shape.queries);
    shape.mask_strides.head = stride_of(shape.heads);
    shape.mask_strides.batch = stride_of(shape.batch);
    return size;
  }

  // The first is the mask. Now and then an operand has a NaN.
  void randomize_operands(std::initializer_list<Buffer*> buffers) {
    for (Buffer* buffer : buffers) {
      randomize(*buffer);
    }
    const float masked = coin() ? -kInfinity : std::numeric_limits<float>::lowest();
    std::ranges::replace_if(**buffers.begin(), [](float bias) { return bias < 0; }, masked);
    for (Buffer* buffer : buffers) {
      if (!buffer->empty() && between(0, 5) == 0) {
        (*buffer)[between(0, std::ssize(*buffer) - 1)] = NAN;
      }
    }
  }
};

TEST_P(AttentionTest, RandomShapesAndMasks) {
  for (int round = 0; round < 120; ++round) {
    AttentionShape shape = random_shape();
    const Parallel parallel = random_pool();
    Buffer mask(choose_mask_strides(shape));
    Buffer query(shape.batch * shape.queries * shape.query_stride);
    Buffer key(shape.batch * shape.keys * shape.key_stride);
    Buffer value(shape.batch * shape.keys * shape.value_stride);
    Buffer output(shape.batch * shape.queries * shape.heads * shape.value_size);
    Buffer workspace(shape.workspace_size(parallel.threads()));
    randomize_operands({&mask, &query, &key, &value});

    const AttentionOperands operands{query.data(),  key.data(),
                                     value.data(),  round % 4 == 0 ? nullptr : mask.data(),
                                     output.data(), workspace.data()};
    attention(shape, operands, parallel);
    ASSERT_TRUE(matches(output, reference_attention(shape, operands), 2e-6)) << "round " << round;
  }
}

TEST_P(AttentionTest, OnTheMatrixUnit) {
  if (!use_matrix_unit()) {
    GTEST_SKIP() << "this processor lacks AVX-512 BF16";
  }
  for (int round = 0; round < 120; ++round) {
    AttentionShape shape = random_shape();
    shape.scale *= one_of({1, 30});
    const Parallel parallel = random_pool();
    Buffer mask(choose_mask_strides(shape));
    Floats query(shape.batch * shape.queries * shape.query_stride, coin());
    Floats key(shape.batch * shape.keys * shape.key_stride, coin());
    Floats value(shape.batch * shape.keys * shape.value_stride, coin());
    Floats output(shape.batch * shape.queries * shape.heads * shape.value_size, coin());
    const Buffer workspace(tiled_attention_workspace_bytes(shape, parallel.threads()) / 4);
    randomize_operands({&mask, &query.real, &key.real, &value.real});

    const float* given_mask = round % 4 == 0 ? nullptr : mask.data();
    tiled_attention(shape,
                    {query.as_input(), key.as_input(), value.as_input(), given_mask,
                     output.as_output(), reinterpret_cast<std::byte*>(workspace.data())},
                    parallel);

    for (const Floats* operand : {&query, &key, &value}) {
      round_to_bfloat16(operand->real);
    }
    // Each weight is rounded to bfloat16, after an exponential that is right to 1e-4.
    const auto expected = reference_attention(
        shape, {query.real.data(), key.real.data(), value.real.data(), given_mask});
    ASSERT_TRUE(output.matches(expected, 0x1p-8 + 2e-4)) << "round " << round;
  }
}

TEST_P(AttentionTest, CachesOfUnequalLengths) {
  for (int round = 0; round < 120; ++round) {
    const int64_t key_heads = between(1, 2);
    const int64_t size = one_of({8, 26, 64, 80});
    AttentionShape shape{.batch = between(1, 2),
                         .queries = one_of({1, 3, 5, 49, 101}),
                         .keys = one_of({1, 15, 130, 177, 601}),
                         .head_size = size,
                         .value_size = size,
                         .key_stride = size,
                         .value_stride = size,
                         .scale = 0.2F,
                         .heads_per_key = one_of({1, 2, 3, 5}),
                         .is_causal = between(0, 4) > 0,
                         .soft_cap = coin() ? 0.0F : 0.7F};
    shape.key_room = shape.value_room = shape.keys;
    shape.heads = key_heads * shape.heads_per_key;
    shape.query_stride = shape.heads * size;
    shape.window = shape.is_causal ? one_of({0, 0, 1, 20, 70}) : 0;

    const Parallel parallel = random_pool();
    Buffer mask(choose_mask_strides(shape));
    Buffer query(shape.batch * shape.queries * shape.query_stride);
    Buffer key(shape.batch * key_heads * shape.keys * size);
    Buffer value(std::ssize(key));
    Buffer sinks(shape.heads);
    Buffer output(std::ssize(query));
    Buffer workspace(shape.workspace_size(parallel.threads()));
    for (Buffer* buffer : {&mask, &query, &sinks}) {
      randomize(*buffer);
    }

    // What lies after a sequence's end stays NaN.
    std::vector<int32_t> starts;
    std::vector<int32_t> ends;
    for (int64_t head = 0; head < shape.batch * key_heads; ++head) {
      if (head % key_heads == 0) {
        ends.push_back(static_cast<int32_t>(between(0, shape.keys)));
        starts.push_back(static_cast<int32_t>(std::max<int64_t>(ends.back() - shape.queries, 0)));
      }
      randomize(key.subspan(head * shape.keys * size, ends.back() * size));
      randomize(value.subspan(head * shape.keys * size, ends.back() * size));
    }

    const AttentionOperands operands{.query = query.data(),
                                     .key = key.data(),
                                     .value = value.data(),
                                     .mask = coin() ? nullptr : mask.data(),
                                     .output = output.data(),
                                     .workspace = workspace.data(),
                                     .starts = starts.data(),
                                     .ends = ends.data(),
                                     .sinks = coin() ? nullptr : sinks.data()};
    attention(shape, operands, parallel);
    ASSERT_TRUE(matches(output, reference_attention(shape, operands), 2e-6)) << "round " << round;
  }
}

INSTANTIATE_FOR_INSTRUCTION_SETS(AttentionTest);

}  // namespace
}  // namespace mini_infer::cpu
