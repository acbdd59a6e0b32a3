#include "kernels/cpu/strip.h"

#include "kernels/cpu/tiles.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/strip.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mini_infer::cpu::HWY_NAMESPACE {
namespace {

// With the intrinsic, GCC moves the sums from register to register and spills one: a tenth slower.
HWY_INLINE void add_product(Vector& sum, Vector a, Vector b) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  asm("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#else
  sum = hn::MulAdd(a, b, sum);
#endif
}

// The store of a tile whose last vector is not full. It is rare, so all tile shapes share it.
HWY_NOINLINE void store_ragged(const Strip& strip, const float* sums, int64_t first_row,
                               int64_t rows) {
  for (int64_t row = first_row; row < first_row + rows; ++row) {
    for (int64_t column = 0; column < strip.columns; column += kLanes, sums += kLanes) {
      const int64_t offset = row * strip.output_stride + column;
      const int64_t count = strip.columns - column;
      Vector sum = load(sums);
      if (strip.addend != nullptr) {
        sum = hn::Add(sum, load_up_to(strip.addend + offset, count));
      }
      store_up_to(clip(sum, strip.bounds.low, strip.bounds.high), strip.output + offset, count);
    }
  }
}

// Every loop over rows or vectors must be unrolled, or the sums would live in memory.
template <int kRows, int kVectors>
class Tile {
 public:
  HWY_INLINE explicit Tile(const float* bias) {
    HWY_UNROLL(24)
    for (int i = 0; i < kSums; ++i) {
      sums_[i] = load(bias + i % kVectors * kLanes);
    }
  }

  HWY_INLINE void accumulate(const Strip& strip, int64_t first_row, Prefetcher& prefetcher) {
    const float* b = strip.panel;
    const int64_t length = strip.segment_length;
    for (const int64_t offset : strip.segment_offsets) {
      const float* const* rows = strip.rows.data() + first_row;
      asm volatile("" : "+r"(rows));
      const float* a[kRows];
      HWY_UNROLL(6)
      for (int row = 0; row < kRows; ++row) {
        a[row] = rows[row] + offset + strip.shift;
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

  HWY_INLINE void write(const Strip& strip, int64_t first_row) {
    if (HWY_UNLIKELY(strip.columns != kWidth)) {
      float spilled[kSums * kLanes];
      store_to(spilled, kWidth);
      store_ragged(strip, spilled, first_row, kRows);
      return;
    }

    const int64_t stride = strip.output_stride;
    if (strip.addend != nullptr) {
      const float* addend = strip.addend + first_row * stride;
      HWY_UNROLL(6)
      for (int row = 0; row < kRows; ++row, advance(addend, stride)) {
        HWY_UNROLL(4)
        for (int v = 0; v < kVectors; ++v) {
          sums_[row * kVectors + v] = hn::Add(sums_[row * kVectors + v], load(addend + v * kLanes));
        }
      }
    }
    if (strip.bounds.low != Bounds().low) {
      HWY_UNROLL(24)
      for (int i = 0; i < kSums; ++i) {
        sums_[i] = at_least(sums_[i], splat(strip.bounds.low));
      }
    }
    if (strip.bounds.high != Bounds().high) {
      HWY_UNROLL(24)
      for (int i = 0; i < kSums; ++i) {
        sums_[i] = at_most(sums_[i], splat(strip.bounds.high));
      }
    }
    store_to(strip.output + first_row * stride, stride);
  }

  // The rows of a tile are far apart, in a pattern that the processor does not foresee.
  static HWY_INLINE void prefetch(const float* tile, int64_t stride) {
    HWY_UNROLL(6)
    for (int row = 0; row < kRows; ++row, advance(tile, stride)) {
      HWY_UNROLL(4)
      for (int64_t column = 0; column < kWidth; column += kFloatsPerCacheLine) {
        __builtin_prefetch(tile + column);
      }
    }
  }

 private:
  static constexpr int kSums = kRows * kVectors;
  static constexpr int64_t kWidth = kVectors * kLanes;

  HWY_INLINE void step(const float* const* a, int64_t k, const float* b) {
    Vector weights[kVectors];
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      weights[v] = load(b + v * kLanes);
    }
    HWY_UNROLL(6)
    for (int row = 0; row < kRows; ++row) {
      const Vector value = splat(a[row][k]);
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) {
        add_product(sums_[row * kVectors + v], value, weights[v]);
      }
    }
  }

  HWY_INLINE void store_to(float* to, int64_t stride) const {
    HWY_UNROLL(6)
    for (int row = 0; row < kRows; ++row, advance(to, stride)) {
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) {
        store(sums_[row * kVectors + v], to + v * kLanes);
      }
    }
  }

  Vector sums_[kSums];
};

template <int kRows, int kVectors>
void multiply_tiles(const Strip& strip, Range rows, const float* bias, Prefetcher& shared) {
  Prefetcher prefetcher = shared;
  for (int64_t row = rows.begin; row < rows.end; row += kRows) {
    Tile<kRows, kVectors> tile(bias);
    tile.prefetch(strip.output + row * strip.output_stride, strip.output_stride);
    if (strip.addend != nullptr && strip.addend != strip.output) {
      tile.prefetch(strip.addend + row * strip.output_stride, strip.output_stride);
    }
    tile.accumulate(strip, row, prefetcher);
    tile.write(strip, row);
  }
  shared = prefetcher;
}

using TileFunction = void (*)(const Strip&, Range, const float*, Prefetcher&);

template <int kVectors = kPanelVectors>
TileFunction tile_function(int64_t rows, int64_t vectors) {
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) {
      return tile_function<kVectors - 1>(rows, vectors);
    }
  }
  static constexpr TileFunction kByRows[kTileRows] = {
      multiply_tiles<1, kVectors>, multiply_tiles<2, kVectors>, multiply_tiles<3, kVectors>,
      multiply_tiles<4, kVectors>, multiply_tiles<5, kVectors>, multiply_tiles<6, kVectors>};
  return kByRows[rows - 1];
}

}  // namespace

TileWidths tile_widths() {
  return {kLanes, kPanelVectors * kLanes};
}

void multiply_strip(const Strip& strip) {
  const int64_t rows = strip.rows.size();
  const int64_t vectors = divide_up(strip.columns, kLanes);
  const int64_t turns = divide_up(rows, kTileRows) * std::ssize(strip.segment_offsets) *
                        (strip.segment_length / kStepsPerTurn);
  Prefetcher prefetcher(std::as_bytes(strip.upcoming), turns);

  HWY_ALIGN float bias[kPanelVectors * kLanes];
  for (int64_t i = 0; i < strip.columns; i += kLanes) {
    store(strip.bias != nullptr ? load_up_to(strip.bias + i, strip.columns - i) : splat(0),
          bias + i);
  }

  for_each_tile_height(rows, [&](int64_t height, Range range) HWY_ATTR {
    tile_function(height, vectors)(strip, range, bias, prefetcher);
  });
}

}  // namespace mini_infer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mini_infer::cpu {

TileWidths tile_widths() {
  return MINI_INFER_DISPATCH(tile_widths)();
}

void multiply_strip(const Strip& strip) {
  MINI_INFER_DISPATCH(multiply_strip)(strip);
}

}  // namespace mini_infer::cpu
#endif
