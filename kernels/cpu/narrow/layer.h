// Convolutions and linear layers in 8-bit integers or in bfloat16. Images are channels-last, and a
// linear layer is a convolution of one tap over a line of pixels.
#pragma once

#include <memory>
#include <vector>

#include "kernels/cpu/conv/convolution.h"
#include "kernels/cpu/narrow/encoding.h"
#include "kernels/cpu/narrow/epilogue.h"

namespace mini_infer::cpu {

// A deeper product could overflow its 32-bit sums.
inline constexpr int64_t kMaxIntegerDepth = 32768;

struct NarrowWeights {
  // [filter][input channel of the group][tap], or with filters_last [input channel][filter].
  const void* data = nullptr;
  bool filters_last = false;
  // One for each filter. Without any, the weights are floats.
  std::vector<Quantization> quantizations;

  int32_t steps_from_zero(int64_t filter, int64_t index) const {
    const Quantization& quantization = quantizations[filter];
    const uint8_t byte = static_cast<const uint8_t*>(data)[index];
    return (byte ^ quantization.sign_flip()) - quantization.unsigned_zero_point();
  }
};

struct NarrowOperands {
  NarrowInput input;
  const std::byte* packed_weights = nullptr;
  NarrowEpilogue epilogue;
  std::byte* workspace = nullptr;
};

// A layer of one shape. The packing does not depend on the image's size.
class NarrowLayer {
 public:
  virtual ~NarrowLayer() = default;

  virtual int64_t packed_bytes() const = 0;
  virtual void pack(const NarrowWeights& weights, std::byte* packed,
                    const Parallel& parallel) const = 0;

  virtual int64_t workspace_bytes() const = 0;
  virtual void run(const NarrowOperands& operands, const Parallel& parallel) const = 0;
};

// The fastest that holds these weights exactly.
Encoding integer_encoding_for(const ConvShape& shape, const NarrowWeights& weights,
                              const Parallel& parallel);

// Whether each group's channels are whole pairs.
bool suits_bfloat16(const ConvShape& shape);

std::unique_ptr<NarrowLayer> make_bfloat16_product(const ConvShape& shape);

std::unique_ptr<NarrowLayer> make_integer_product(const ConvShape& shape, Encoding encoding,
                                                  bool signed_input, int32_t threads);

// Whether the layer fills enough of the matrix unit's tiles to gain from it.
bool suits_tiles(const ConvShape& shape);

// For a tiled encoding. Its tensors of floats may be bfloat16.
std::unique_ptr<NarrowLayer> make_tiled_product(const ConvShape& shape, Encoding encoding,
                                                int32_t threads);

// The shape suits ConvAlgorithm::kDepthwise, in one or two dimensions.
std::unique_ptr<NarrowLayer> make_quantized_depthwise(const ConvShape& shape, int32_t threads);

}  // namespace mini_infer::cpu
