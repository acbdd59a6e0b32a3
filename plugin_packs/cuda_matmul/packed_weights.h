// Puts weights of a few bits on the device.
#pragma once

#include "kernels/cuda/products/packed_linear.h"
#include "plugin_packs/common/cuda/tensors.h"

namespace mini_infer::cuda_packs {

// Where a node has the three inputs that PackedLinear describes.
struct PackedInputs {
  int codes;
  int scales;
  int zero_points;

  void add_to(Format& format) const { format.packed(codes).packed(scales).packed(zero_points); }

  // `columns` counts through all matrices.
  cuda::PackedWeights pack(const Setup& setup, int64_t columns, int64_t bits,
                           int64_t block_size) const {
    return {.bits = static_cast<int>(bits),
            .block_size = static_cast<int>(block_size),
            .codes = pack_codes(setup, columns, setup.input(0).dim(-1) * bits / 8),
            .scales = pack_as_floats(setup, scales),
            .zero_points = pack_as_floats(setup, zero_points)};
  }

 private:
  // Cuts or pads each column to so many bytes.
  const uint8_t* pack_codes(const Setup& setup, int64_t columns, int64_t bytes) const {
    const int64_t given_bytes = setup.input(codes).size() / columns;
    const auto fill = [&](uint8_t* to) {
      const auto* given = setup.original(codes).data<uint8_t>();
      for (int64_t column = 0; column < columns; ++column, given += given_bytes, to += bytes) {
        std::fill(std::copy_n(given, std::min(given_bytes, bytes), to), to + bytes, 0);
      }
    };
    return setup.pack<uint8_t>(codes, concat("codes ", columns, "x", bytes), columns * bytes, fill);
  }

  static const float* pack_as_floats(const Setup& setup, int input) {
    if (!setup.has_input(input)) {
      return nullptr;
    }
    return setup.pack<float>(input, "float32", setup.input(input).size(), [&](float* to) {
      std::ranges::copy(setup.original(input).to_vector<float>(), to);
    });
  }
};

}  // namespace mini_infer::cuda_packs
