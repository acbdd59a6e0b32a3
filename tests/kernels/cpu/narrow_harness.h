#pragma once

#include <bit>
#include <cmath>

#include "kernels/cpu/narrow/matrix_unit.h"
#include "tests/kernels/cpu/harness.h"

namespace mini_infer::cpu {

// Bytes that end where a Buffer does.
class Bytes {
 public:
  explicit Bytes(int64_t size) : floats_(divide_up(size, sizeof(float))), size_(size) {}

  uint8_t* begin() const { return end() - size_; }
  uint8_t* end() const { return reinterpret_cast<uint8_t*>(floats_.data() + floats_.size()); }

 private:
  Buffer floats_;
  int64_t size_;
};

// To eight significant bits.
inline void round_to_bfloat16(std::span<float> values) {
  for (float& value : values) {
    const int exponent = std::isnormal(value) ? std::ilogb(value) - 7 : 0;
    value = std::ldexp(std::nearbyint(std::ldexp(value, -exponent)), exponent);
  }
}

// Floats that a kernel sees as they are, or in bfloat16.
class Floats {
 public:
  Floats(int64_t size, bool is_bfloat16)
      : real(size), bytes_(2 * size), is_bfloat16_(is_bfloat16) {}

  NarrowInput as_input() {
    if (is_bfloat16_) {
      round_to_bfloat16(real);
      std::ranges::transform(real, halves(),
                             [](float x) { return std::bit_cast<uint32_t>(x) >> 16; });
    }
    return {as_output().data, std::nullopt, is_bfloat16_};
  }

  NarrowOutput as_output() {
    return {is_bfloat16_ ? static_cast<void*>(halves()) : real.data(), std::nullopt, is_bfloat16_};
  }

  // A result in bfloat16 may also be off by half of its last place.
  testing::AssertionResult matches(std::vector<Expected> expected, double tolerance) {
    for (size_t i = 0; is_bfloat16_ && i < real.size(); ++i) {
      real[i] = std::bit_cast<float>(uint32_t{halves()[i]} << 16);
      expected[i].magnitude += std::ldexp(std::abs(expected[i].value), -8) / tolerance;
    }
    return cpu::matches(real, expected, tolerance);
  }

  Buffer real;

 private:
  uint16_t* halves() const { return reinterpret_cast<uint16_t*>(bytes_.begin()); }

  Bytes bytes_;
  bool is_bfloat16_;
};

// The processor's own if the active instruction set has it, and otherwise the stand-in. Beside
// that, AVX-512 still rounds to bfloat16 with an instruction that not every processor has.
inline bool use_matrix_unit() {
  matrix_unit_is_emulated = !has_matrix_unit();
  testing::Test::RecordProperty("matrix_unit", matrix_unit_is_emulated ? "emulated" : "AMX");
  return active_instruction_set() != InstructionSet::kAvx512 || is_native(Encoding::kBFloat16Pairs);
}

}  // namespace mini_infer::cpu
