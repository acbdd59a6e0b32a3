// Chooses among three ways, and shares the work out:
//
// - An input that may be rounded meets the codes themselves, in integers.
// - A few rows of floats meet weights that are decoded in registers.
// - For many rows, a piece of the matrix at a time is decoded into the cache.

#include "kernels/cpu/narrow/packed_product.h"

#include "kernels/cpu/gemm.h"
#include "kernels/cpu/narrow/packed_stripes.h"
#include "kernels/cpu/packing.h"

namespace mini_infer::cpu {
namespace {

constexpr int64_t kFewRows = 8;

// A task's rows stay in the L2 cache while its stripes go by.
constexpr int64_t kRoundedBytesPerTask = 128 * 1024;
constexpr int64_t kMultiplyAddsPerTask = 64 * 1024;

constexpr int64_t kPieceDepth = 512;
constexpr int64_t kPieceColumns = 64;
constexpr int64_t kPieceFloats = kPieceDepth * kPieceColumns;

bool rounds(const PackedFormat& format, bool may_round_input) {
  return may_round_input && !format.levels && has_byte_products() &&
         format.block_size <= kLongestRoundedBlock;
}

// Calls multiply(rows, stripes) on parts that cover the output.
template <typename Multiply>
void for_each_part(const PackedFormat& format, int64_t rows, const Parallel& parallel,
                   Multiply multiply) {
  const int64_t most_rows = std::max(kRoundedBytesPerTask / format.depth, kStripeRows);
  const int64_t step = round_up(divide_up(rows, divide_up(rows, most_rows)), kStripeRows);
  const int64_t groups = divide_up(format.stripes(), kStripesTogether);
  const int64_t group_cost = kStripesTogether * format.depth * format.lanes * std::min(step, rows);

  for (int64_t row = 0; row < rows; row += step) {
    parallel.for_ranges(groups, kMultiplyAddsPerTask / group_cost, [&](int64_t begin, int64_t end) {
      multiply(Range{row, std::min(row + step, rows)},
               Range{begin * kStripesTogether, std::min(end * kStripesTogether, format.stripes())});
    });
  }
}

void multiply_rounded(const PackedFormat& format, const PackedProduct& product,
                      const Parallel& parallel) {
  const int64_t tiles = divide_up(product.rows, kStripeRows);
  const int64_t grain = kMultiplyAddsPerTask / 8 / (kStripeRows * format.depth);
  parallel.for_ranges(tiles, grain, [&](int64_t begin, int64_t end) {
    round_rows(format, product, {begin * kStripeRows, std::min(end * kStripeRows, product.rows)});
  });
  for_each_part(format, product.rows, parallel, [&](Range rows, Range stripes) {
    multiply_rounded_rows(format, product, rows, stripes);
  });
}

void multiply_in_pieces(const PackedFormat& format, const PackedProduct& product,
                        const Parallel& parallel) {
  const int64_t tasks = divide_up(format.columns, kPieceColumns);
  parallel.for_each(tasks, [&](int64_t task, int32_t worker) {
    float* piece = reinterpret_cast<float*>(product.workspace) + worker * kPieceFloats;
    const Range columns{task * kPieceColumns, std::min((task + 1) * kPieceColumns, format.columns)};
    float* output = product.output + columns.begin;
    const float* bias = product.bias != nullptr ? product.bias + columns.begin : nullptr;

    for (int64_t first = 0; first < format.depth; first += kPieceDepth) {
      const Range depth{first, std::min(first + kPieceDepth, format.depth)};
      decode_piece(format, product.weights, depth, columns, piece);
      gemm({.a = product.input + first,
            .grid = RowGrid::matrix(product.rows, depth.size(), format.depth),
            .packed_b = piece,
            .columns = columns.size(),
            .output = output,
            .output_stride = format.columns,
            .epilogue = first == 0 ? Epilogue{.bias = bias} : Epilogue{.residual = output}});
    }
  });
}

}  // namespace

int64_t packed_workspace_bytes(const PackedFormat& format, int64_t rows, bool may_round_input,
                               int32_t threads) {
  if (rounds(format, may_round_input)) {
    return rounded_bytes(format, rows);
  }
  return rows > kFewRows ? threads * kPieceFloats * int64_t{sizeof(float)} : 0;
}

void multiply_packed(const PackedFormat& format, const PackedProduct& product,
                     const Parallel& parallel) {
  if (product.rows == 0) {
    return;
  }
  if (rounds(format, product.may_round_input)) {
    multiply_rounded(format, product, parallel);
  } else if (product.rows > kFewRows) {
    multiply_in_pieces(format, product, parallel);
  } else {
    for_each_part(format, product.rows, parallel, [&](Range rows, Range stripes) {
      multiply_float_rows(format, product, rows, stripes);
    });
  }
}

}  // namespace mini_infer::cpu
