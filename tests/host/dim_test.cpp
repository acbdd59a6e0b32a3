#include "host/graph/dim.h"

#include <gtest/gtest.h>

#include <random>

#include "mini_infer/core/status.h"

namespace mini_infer {
namespace {

class Dims : public testing::Test {
 protected:
  DimPool pool;
  Dim batch = pool.add_symbol("batch");
  Dim seq = pool.add_symbol("seq");
};

TEST_F(Dims, EqualSizesAreOneExpression) {
  const Dim tokens = apply(MI_DIM_MULTIPLY, batch, seq);
  const Dim elements = apply(MI_DIM_MULTIPLY, tokens, number(768));
  EXPECT_EQ(apply(MI_DIM_DIVIDE, elements, apply(MI_DIM_MULTIPLY, seq, number(64))),
            apply(MI_DIM_MULTIPLY, number(12), batch));

  const auto half = [](Dim dim) { return apply(MI_DIM_DIVIDE, dim, number(2)); };
  EXPECT_EQ(apply(MI_DIM_ADD, half(apply(MI_DIM_SUBTRACT, seq, number(1))), number(1)),
            half(apply(MI_DIM_ADD, seq, number(1))));

  EXPECT_EQ(apply(MI_DIM_MIN, seq, number(INT32_MAX)), seq);
  EXPECT_EQ(apply(MI_DIM_BROADCAST, number(1), seq), seq);
  EXPECT_EQ(to_string(tokens), "batch*seq");
}

TEST_F(Dims, OverflowAndDivisionByZeroAreErrors) {
  EXPECT_THROW(apply(MI_DIM_MULTIPLY, number(INT64_MAX), number(2)), Error);
  EXPECT_THROW(apply(MI_DIM_DIVIDE, seq, number(0)), Error);
  EXPECT_THROW(
      Evaluator(pool, [](int) { return 4; })(apply(MI_DIM_MULTIPLY, seq, number(INT64_MAX / 2))),
      Error);
}

TEST_F(Dims, SymbolsAreFoundInsideOtherAtoms) {
  const Dim capped = apply(MI_DIM_MIN, apply(MI_DIM_DIVIDE, seq, number(3)), number(9));
  EXPECT_EQ(pool.symbols_in({capped, number(2), capped}), std::vector{last_symbol(seq)});
  EXPECT_EQ(pool.symbols_in({apply(MI_DIM_MAX, batch, capped), seq}).size(), 2);
}

int64_t plain_arithmetic(mi_dim_op op, int64_t a, int64_t b) {
  switch (op) {
    case MI_DIM_ADD:
      return a + b;
    case MI_DIM_SUBTRACT:
      return a - b;
    case MI_DIM_MULTIPLY:
      return a * b;
    case MI_DIM_DIVIDE:
      return static_cast<int64_t>(std::floor(static_cast<double>(a) / static_cast<double>(b)));
    case MI_DIM_MIN:
      return std::min(a, b);
    default:
      return std::max(a, b);
  }
}

TEST_F(Dims, SimplifyingNeverChangesAValue) {
  std::mt19937 random(1);
  const auto below = [&](size_t limit) { return static_cast<int>(random() % limit); };

  for (int trial = 0; trial < 2000; ++trial) {
    const std::vector<int64_t> sizes = {below(20), below(20)};
    std::vector<std::pair<Dim, int64_t>> terms = {{batch, sizes[0]}, {seq, sizes[1]}};
    for (int constant = 0; constant < 3; ++constant) {
      const int value = below(13) - 4;
      terms.emplace_back(number(value), value);
    }

    for (int step = 0; step < 6; ++step) {
      const mi_dim_op op = below(MI_DIM_BROADCAST);
      const auto [a, a_value] = terms[below(terms.size())];
      const auto [b, b_value] = terms[below(terms.size())];
      if ((op == MI_DIM_DIVIDE && b_value == 0) || std::abs(a_value * b_value) > 1'000'000) {
        continue;
      }

      const auto [dim, expected] =
          terms.emplace_back(apply(op, a, b), plain_arithmetic(op, a_value, b_value));
      ASSERT_EQ(Evaluator(pool, [&](int symbol) { return sizes[symbol]; })(dim), expected)
          << to_string(dim);
      ASSERT_LE(bounds(dim).lowest, expected) << to_string(dim);
      ASSERT_GE(bounds(dim).highest, expected) << to_string(dim);
    }
  }
}

}  // namespace
}  // namespace mini_infer
