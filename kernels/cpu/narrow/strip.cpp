#include "kernels/cpu/narrow/strip.h"

#include <array>

#include "kernels/cpu/tiles.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/narrow/strip.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/narrow/dot_products-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mini_infer::cpu::HWY_NAMESPACE {
namespace {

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

void multiply_narrow_strip(const NarrowStrip& strip) {
  MINI_INFER_DISPATCH(multiply_narrow_strip)(strip);
}

}  // namespace mini_infer::cpu
#endif
