#pragma once

#include <cstdint>
#include <optional>

#include "kernels/cpu/parallel.h"
#include "kernels/cpu/sizes.h"

namespace mini_infer::cpu {

// A byte q stands for (q - zero_point) * scale.
struct Quantization {
  float scale = 1;
  int32_t zero_point = 0;
  bool is_signed = false;

  // Flipping its top bit turns a signed byte into an unsigned one that is larger by 128.
  uint8_t sign_flip() const { return is_signed ? 0x80 : 0; }
  int32_t unsigned_zero_point() const { return zero_point + sign_flip(); }
};

// Bytes if it has a quantization, and otherwise floats of 32 or 16 bits.
template <typename Void>
struct NarrowTensor {
  Void* data = nullptr;
  std::optional<Quantization> quantization;
  bool is_bfloat16 = false;

  int64_t element_bytes() const { return quantization ? 1 : is_bfloat16 ? 2 : 4; }
};

using NarrowInput = NarrowTensor<const void>;
using NarrowOutput = NarrowTensor<void>;

// Rounds half to even and saturates, as ONNX does. NaN gives the lowest byte.
void quantize(const float* from, int64_t count, const Quantization& quantization, void* to,
              const Parallel& parallel = {});

void dequantize(const void* from, int64_t count, const Quantization& quantization, float* to,
                const Parallel& parallel = {});

// to[i] = table[from[i]], for a table of 256 bytes.
void look_up(const uint8_t* from, int64_t count, const uint8_t* table, uint8_t* to,
             const Parallel& parallel = {});

// The unsigned quantization that covers zero and all the values, as DynamicQuantizeLinear chooses.
Quantization fit_quantization(const float* values, int64_t count, const Parallel& parallel = {});

}  // namespace mini_infer::cpu
