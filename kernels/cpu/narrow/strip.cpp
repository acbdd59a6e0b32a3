#include "kernels/cpu/narrow/strip.h"

#include <array>

#include "kernels/cpu/narrow/matrix_unit.h"
#include "kernels/cpu/tiles.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/narrow/strip.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/narrow/quantization-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mini_infer::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE Integers add_int16_products(Integers sum, Integers a, Integers b) {
  const hn::Repartition<int16_t, Floats> shorts;
  Integers odd = hn::Zero(kIntegers);
  const Integers even = hn::ReorderWidenMulAccumulate(
      kIntegers, hn::BitCast(shorts, a), hn::BitCast(shorts, b), hn::Zero(kIntegers), odd);
  return hn::Add(sum, hn::RearrangeToOddPlusEven(even, odd));
}

// The definition of each encoding's instruction.
template <Encoding kEncoding>
HWY_INLINE Integers add_products_portably(Integers sum, Integers a, Integers b) {
  if constexpr (kEncoding == Encoding::kInt16Pairs) {
    return add_int16_products(sum, a, b);
  } else {
    const hn::Repartition<int16_t, Floats> shorts;
    const auto high_signed = [&](Integers x) HWY_ATTR {
      return hn::BitCast(kIntegers, hn::ShiftRight<8>(hn::BitCast(shorts, x)));
    };
    const Integers low_bytes = hn::Set(kIntegers, 0x00FF00FF);
    sum = add_int16_products(sum, hn::And(a, low_bytes), high_signed(hn::ShiftLeft<8>(b)));
    return add_int16_products(sum, hn::And(hn::ShiftRight<8>(a), low_bytes), high_signed(b));
  }
}

[[maybe_unused]] HWY_ALIGN constexpr auto kPairsOfOnes = [] {
  std::array<int16_t, 2 * kLanes> ones{};
  ones.fill(1);
  return ones;
}();

// Assembly keeps the sums in their registers, and needs no Highway target for each extension.
template <Encoding kEncoding>
HWY_INLINE void add_products(Integers& sum, Integers a, Integers b) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  if constexpr (kEncoding == Encoding::kInt16Pairs) {
    Integers products;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
        : "+v"(sum.raw), "=&v"(products.raw)
        : "v"(a.raw), "v"(b.raw));
  } else if constexpr (kEncoding == Encoding::kLimitedByteQuads) {
    // No register is left for the ones.
    Integers products;
    asm("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
        : "+v"(sum.raw), "=&v"(products.raw)
        : "v"(a.raw), "v"(b.raw), "m"(kPairsOfOnes));
  } else if constexpr (HWY_TARGET == HWY_AVX3) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  } else {
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
  }
#else
  sum = add_products_portably<kEncoding>(sum, a, b);
#endif
}

// Every loop over rows or vectors must be unrolled, or the sums would live in memory.
template <Encoding kEncoding, int kRows, int kVectors>
class Tile {
 public:
  HWY_INLINE Tile() {
    HWY_UNROLL(24)
    for (int i = 0; i < kRows * kVectors; ++i) {
      sums_[i] = hn::Zero(kIntegers);
    }
  }

  HWY_INLINE void accumulate(const NarrowStrip& strip, int64_t first_row, Prefetcher& prefetcher) {
    const uint32_t* b = strip.panel;
    const int64_t length = strip.segment_words;
    for (const int64_t offset : strip.segment_offsets) {
      const std::byte* const* rows = strip.rows.data() + first_row;
      asm volatile("" : "+r"(rows));
      const std::byte* a[kRows];
      HWY_UNROLL(6)
      for (int row = 0; row < kRows; ++row) {
        a[row] = rows[row] + (offset + strip.shift) * element_bytes(kEncoding);
      }

      int64_t k = 0;
      for (; k + kStepsPerTurn <= length; k += kStepsPerTurn, b += kStepsPerTurn * kWidth) {
        prefetcher.turn();
        HWY_UNROLL(4)
        for (int64_t i = 0; i < kStepsPerTurn; ++i) {
          step(a, k + i, b + i * kWidth);
        }
      }
      for (; k < length; ++k, b += kWidth) {
        step(a, k, b);
      }
    }
  }

  HWY_INLINE void store_to(float* to, int64_t stride) const {
    HWY_UNROLL(6)
    for (int row = 0; row < kRows; ++row, advance(to, stride)) {
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) {
        store(hn::BitCast(kFloats, sums_[row * kVectors + v]), to + v * kLanes);
      }
    }
  }

 private:
  static constexpr int64_t kWidth = kVectors * kLanes;

  HWY_INLINE void step(const std::byte* const* a, int64_t k, const uint32_t* b) {
    Integers weights[kVectors];
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      weights[v] = hn::BitCast(kIntegers, hn::LoadU(kWords, b + v * kLanes));
    }
    HWY_UNROLL(6)
    for (int row = 0; row < kRows; ++row) {
      int32_t word = 0;
      std::memcpy(&word, a[row] + k * kWordBytes, kWordBytes);
      const Integers value = hn::Set(kIntegers, word);
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) {
        add_products<kEncoding>(sums_[row * kVectors + v], value, weights[v]);
      }
    }
  }

  Integers sums_[kRows * kVectors];
};

template <Encoding kEncoding, int kRows, int kVectors>
void multiply_tiles(const NarrowStrip& strip, Range rows, Prefetcher& shared) {
  Prefetcher prefetcher = shared;
  for (int64_t row = rows.begin; row < rows.end; row += kRows) {
    Tile<kEncoding, kRows, kVectors> tile;
    tile.accumulate(strip, row, prefetcher);
    tile.store_to(strip.sums + row * strip.sums_stride, strip.sums_stride);
  }
  shared = prefetcher;
}

using TileFunction = void (*)(const NarrowStrip&, Range, Prefetcher&);

template <Encoding kEncoding, int kVectors = kPanelVectors>
TileFunction tile_function(int64_t rows, int64_t vectors) {
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) {
      return tile_function<kEncoding, kVectors - 1>(rows, vectors);
    }
  }
  static constexpr TileFunction kByRows[kTileRows] = {
      multiply_tiles<kEncoding, 1, kVectors>, multiply_tiles<kEncoding, 2, kVectors>,
      multiply_tiles<kEncoding, 3, kVectors>, multiply_tiles<kEncoding, 4, kVectors>,
      multiply_tiles<kEncoding, 5, kVectors>, multiply_tiles<kEncoding, 6, kVectors>};
  return kByRows[rows - 1];
}

}  // namespace

void multiply_narrow_strip(const NarrowStrip& strip) {
  static constexpr std::array kByEncoding = {tile_function<Encoding::kInt16Pairs>,
                                             tile_function<Encoding::kByteQuads>,
                                             tile_function<Encoding::kLimitedByteQuads>};
  const int64_t rows = std::ssize(strip.rows);
  const int64_t turns = divide_up(rows, kTileRows) * std::ssize(strip.segment_offsets) *
                        (strip.segment_words / kStepsPerTurn);
  Prefetcher prefetcher(std::as_bytes(strip.upcoming), turns);
  for_each_tile_height(rows, [&](int64_t height, Range range) HWY_ATTR {
    kByEncoding[static_cast<int>(strip.encoding)](height, strip.columns / kLanes)(strip, range,
                                                                                  prefetcher);
  });
}

}  // namespace mini_infer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mini_infer::cpu {

bool is_native(Encoding encoding) {
  if (is_tiled(encoding)) {
    return has_matrix_unit();
  }
#if defined(__x86_64__)
  const InstructionSet active = active_instruction_set();
  if (encoding == Encoding::kByteQuads) {
    return active == InstructionSet::kAvx512
               ? __builtin_cpu_supports("avx512vnni")
               : active == InstructionSet::kAvx2 && __builtin_cpu_supports("avxvnni");
  }
  if (encoding == Encoding::kLimitedByteQuads) {
    return active >= InstructionSet::kAvx2;
  }
  if (encoding == Encoding::kBFloat16Pairs) {
    return active == InstructionSet::kAvx512 && __builtin_cpu_supports("avx512bf16");
  }
#endif
  return encoding == Encoding::kInt16Pairs;
}

bool pairs_outrun_floats() {
#if defined(__x86_64__)
  return __builtin_cpu_is("amd");
#else
  return false;
#endif
}

void multiply_narrow_strip(const NarrowStrip& strip) {
  MINI_INFER_DISPATCH(multiply_narrow_strip)(strip);
}

}  // namespace mini_infer::cpu
#endif
