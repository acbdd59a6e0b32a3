// The micro-kernels of a packed product, which each go down one stripe at a time.
#pragma once

#include "kernels/cpu/narrow/packed_product.h"

namespace mini_infer::cpu {

// So many rows share the work of decoding a stripe.
inline constexpr int64_t kStripeRows = 4;

void multiply_float_rows(const PackedFormat& format, const PackedProduct& product, Range rows,
                         Range stripes);

// Writes floats as pack_matrix would. The columns start at a stripe, and the depth at a chunk.
void decode_piece(const PackedFormat& format, const uint32_t* weights, Range depth, Range columns,
                  float* piece);

// A longer block's sum of 8-bit products could outgrow a float's 24 bits.
inline constexpr int64_t kLongestRoundedBlock = 512;

struct RoundedBlock {
  float scale;
  float sum;  // of the rounded values, which is what a zero point multiplies
};

struct RoundedRows {
  int8_t* steps;
  RoundedBlock* blocks;
};

// The two functions after it need this.
bool has_byte_products();

void round_rows(const PackedFormat& format, const float* input, Range rows, const RoundedRows& to);

void multiply_rounded_rows(const PackedFormat& format, const PackedProduct& product,
                           const RoundedRows& input, Range rows, Range stripes);

}  // namespace mini_infer::cpu
