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

// With longer blocks, one scale for a block of the input would lose too much.
inline constexpr int64_t kLongestRoundedBlock = 512;

// A single row goes down so many stripes at once, which share its loads.
inline constexpr int64_t kStripesTogether = 4;

// The three functions after it need this.
bool has_byte_products();

int64_t rounded_bytes(const PackedFormat& format, int64_t rows);

// These write and read the product's workspace. The rows start at a multiple of kStripeRows.
void round_rows(const PackedFormat& format, const PackedProduct& product, Range rows);
void multiply_rounded_rows(const PackedFormat& format, const PackedProduct& product, Range rows,
                           Range stripes);

}  // namespace mini_infer::cpu
