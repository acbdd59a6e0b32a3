#include "kernels/cpu/strip.h"

#include "kernels/cpu/tiles.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/strip.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mini_infer::cpu::HWY_NAMESPACE {
namespace {

// A single row takes several panels at once, or it would wait on its own few sums.
constexpr int kSingleRowVectors = 8;

template <WordKind kKind>
HWY_INLINE void add_products(Vector& sum, Vector a, Vector b) {
  if constexpr (kKind == WordKind::kFloats) {
    add_product(sum, a, b);
  } else {
#if HWY_TARGET == HWY_AVX3
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#endif
  }
}

// Every loop over rows or vectors must be unrolled, or the sums would live in memory.
template <WordKind kKind, int kRows, int kVectors>
class Tile {
 public:
  static constexpr int64_t kWidth = kVectors * kLanes;

  HWY_INLINE Tile(const Strip& strip, int64_t column) {
    HWY_UNROLL(8)
    for (int v = 0; v < kVectors; ++v) {
      const int64_t first = column + v * kLanes;
      Vector bias = splat(0);
      if (strip.bias != nullptr) {
        bias = v + 1 < kVectors ? load(strip.bias + first)
                                : load_up_to(strip.bias + first, strip.columns - first);
      }
      HWY_UNROLL(6)
      for (int row = 0; row < kRows; ++row) {
        sums_[row * kVectors + v] = bias;
      }
    }
  }

  // `b` is the tile's first panel, and `depth` each panel's number of rows.
  HWY_INLINE void accumulate(const Strip& strip, const float* const* a, const float* b,
                             int64_t depth, Prefetcher& prefetcher) {
    const int64_t length = strip.segment_length;
    for (const int64_t offset : strip.segment_offsets) {
      int64_t k = offset + strip.shift;
      for (int64_t turns = length / kStepsPerTurn; turns > 0; --turns) {
        prefetcher.turn();
        HWY_UNROLL(4)
        for (int64_t i = 0; i < kStepsPerTurn; ++i) {
          step(a, k + i, b + i * kPanelWidth, depth);
        }
        b += kStepsPerTurn * kPanelWidth;
        k += kStepsPerTurn;
        asm("" : "+r"(k));  // or each row would get a pointer of its own to advance
      }
      for (int64_t steps = length % kStepsPerTurn; steps > 0; --steps, ++k, b += kPanelWidth) {
        step(a, k, b, depth);
        asm("" : "+r"(k));
      }
    }
  }

  HWY_INLINE void write(const Strip& strip, int64_t first_row, int64_t column) {
    const int64_t last_count = strip.columns - column - (kWidth - kLanes);
    const int64_t stride = strip.output_stride;
    if (strip.addend != nullptr) {
      const float* addend = strip.addend + first_row * stride + column;
      HWY_UNROLL(6)
      for (int row = 0; row < kRows; ++row, advance(addend, stride)) {
        HWY_UNROLL(8)
        for (int v = 0; v < kVectors; ++v) {
          const float* from = addend + v * kLanes;
          sums_[row * kVectors + v] =
              hn::Add(sums_[row * kVectors + v],
                      v + 1 < kVectors ? load(from) : load_up_to(from, last_count));
        }
      }
    }
    if (strip.bounds.low > Bounds().low) {
      HWY_UNROLL(24)
      for (int i = 0; i < kSums; ++i) {
        sums_[i] = at_least(sums_[i], splat(strip.bounds.low));
      }
    }
    if (strip.bounds.high < Bounds().high) {
      HWY_UNROLL(24)
      for (int i = 0; i < kSums; ++i) {
        sums_[i] = at_most(sums_[i], splat(strip.bounds.high));
      }
    }
    store_to(strip.output + first_row * stride + column, stride, last_count);
  }

  // The rows of a tile are far apart, in a pattern that the processor does not foresee.
  static HWY_INLINE void prefetch(const float* tile, int64_t stride) {
    HWY_UNROLL(6)
    for (int row = 0; row < kRows; ++row, advance(tile, stride)) {
      HWY_UNROLL(8)
      for (int64_t column = 0; column < kWidth; column += kFloatsPerCacheLine) {
        __builtin_prefetch(tile + column);
      }
    }
  }

 private:
  static constexpr int kSums = kRows * kVectors;
  static constexpr int64_t kPanelWidth = std::min(kVectors, kPanelVectors) * kLanes;

  HWY_INLINE void step(const float* const* a, int64_t k, const float* b, int64_t depth) {
    Vector weights[kVectors];
    HWY_UNROLL(8)
    for (int v = 0; v < kVectors; ++v) {
      weights[v] = load(b + v / kPanelVectors * kPanelWidth * depth + v % kPanelVectors * kLanes);
    }
    HWY_UNROLL(6)
    for (int row = 0; row < kRows; ++row) {
#if HWY_TARGET == HWY_AVX3
      // A value that is used once is broadcast by the product itself.
      if constexpr (kKind == WordKind::kFloats && kVectors == 1) {
        asm("vfmadd231ps %2%{1to16%}, %1, %0"
            : "+v"(sums_[row].raw)
            : "v"(weights[0].raw), "m"(a[row][k]));
        continue;
      }
#elif HWY_TARGET == HWY_AVX2
      // One register is spare. Left to itself, GCC broadcasts ahead and puts sums on the stack.
      if constexpr (kVectors == 2) {
        Vector value;
        asm volatile("vbroadcastss %5, %2\n\tvfmadd231ps %3, %2, %0\n\tvfmadd231ps %4, %2, %1"
                     : "+x"(sums_[2 * row].raw), "+x"(sums_[2 * row + 1].raw), "=&x"(value.raw)
                     : "x"(weights[0].raw), "x"(weights[1].raw), "m"(a[row][k]));
        continue;
      }
#endif
      const Vector value = splat(a[row][k]);
      HWY_UNROLL(8)
      for (int v = 0; v < kVectors; ++v) {
        add_products<kKind>(sums_[row * kVectors + v], value, weights[v]);
      }
    }
  }

  HWY_INLINE void store_to(float* to, int64_t stride, int64_t last_count) const {
    HWY_UNROLL(6)
    for (int row = 0; row < kRows; ++row, advance(to, stride)) {
      HWY_UNROLL(8)
      for (int v = 0; v < kVectors; ++v) {
        store_up_to(sums_[row * kVectors + v], to + v * kLanes,
                    v + 1 < kVectors ? kLanes : last_count);
      }
    }
  }

  Vector sums_[kSums];
};

// Goes along the band first: a tile's rows of A stay in the L1 cache, and its output is written in
// order.
template <WordKind kKind, int kRows, int kVectors>
void multiply_tiles(const Strip& strip, Range rows, Range columns, Prefetcher& shared) {
  using ThisTile = Tile<kKind, kRows, kVectors>;
  const int64_t depth = std::ssize(strip.segment_offsets) * strip.segment_length;
  Prefetcher prefetcher = shared;

  for (int64_t row = rows.begin; row < rows.end; row += kRows) {
    const float* a[kRows];
    HWY_UNROLL(6)
    for (int i = 0; i < kRows; ++i) {
      a[i] = strip.rows[row + i];
    }
    for (int64_t column = columns.begin; column < columns.end; column += ThisTile::kWidth) {
      const int64_t corner = row * strip.output_stride + column;
      ThisTile::prefetch(strip.output + corner, strip.output_stride);
      if (strip.addend != nullptr && strip.addend != strip.output) {
        ThisTile::prefetch(strip.addend + corner, strip.output_stride);
      }
      ThisTile tile(strip, column);
      tile.accumulate(strip, a, strip.band + column * depth, depth, prefetcher);
      tile.write(strip, row, column);
    }
  }
  shared = prefetcher;
}

using TileFunction = void (*)(const Strip&, Range, Range, Prefetcher&);

template <WordKind kKind, int kVectors = kPanelVectors>
TileFunction tile_function(int64_t rows, int64_t vectors) {
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) {
      return tile_function<kKind, kVectors - 1>(rows, vectors);
    }
  }
  static constexpr TileFunction kByRows[kTileRows] = {
      multiply_tiles<kKind, 1, kVectors>, multiply_tiles<kKind, 2, kVectors>,
      multiply_tiles<kKind, 3, kVectors>, multiply_tiles<kKind, 4, kVectors>,
      multiply_tiles<kKind, 5, kVectors>, multiply_tiles<kKind, 6, kVectors>};
  return kByRows[rows - 1];
}

template <WordKind kKind>
void multiply_words(const Strip& strip) {
  const int64_t rows = strip.rows.size();
  const int64_t vectors = divide_up(strip.columns, kLanes);
  const int64_t wide_vectors = rows == 1 ? vectors / kSingleRowVectors * kSingleRowVectors : 0;
  const int64_t panel_vectors = vectors / kPanelVectors * kPanelVectors;

  const int64_t tiles = divide_up(rows, kTileRows) *
                        divide_up(vectors, rows == 1 ? kSingleRowVectors : kPanelVectors);
  const int64_t turns = std::ssize(strip.segment_offsets) * (strip.segment_length / kStepsPerTurn);
  Prefetcher prefetcher(std::as_bytes(strip.upcoming), tiles * turns);

  if (wide_vectors > 0) {
    multiply_tiles<kKind, 1, kSingleRowVectors>(strip, {0, 1}, {0, wide_vectors * kLanes},
                                                prefetcher);
  }
  for_each_tile_height(rows, [&](int64_t height, Range range) HWY_ATTR {
    if (wide_vectors < panel_vectors) {
      const Range columns{wide_vectors * kLanes, panel_vectors * kLanes};
      tile_function<kKind>(height, kPanelVectors)(strip, range, columns, prefetcher);
    }
    if (panel_vectors < vectors) {
      const Range columns{panel_vectors * kLanes, vectors * kLanes};
      tile_function<kKind>(height, vectors - panel_vectors)(strip, range, columns, prefetcher);
    }
  });
}

}  // namespace

TileWidths tile_widths() {
  return {kLanes, kPanelVectors * kLanes};
}

void add_rows(const float* rows, int64_t count, int64_t length, int64_t stride, float* sums) {
  for (int64_t i = 0; i < length; i += kLanes) {
    Vector sum = load_up_to(sums + i, length - i);
    for (int64_t row = 0; row < count; ++row) {
      sum = hn::Add(sum, load_up_to(rows + row * stride + i, length - i));
    }
    store_up_to(sum, sums + i, length - i);
  }
}

void multiply_strip(const Strip& strip) {
#if HWY_TARGET == HWY_AVX3
  if (strip.words == WordKind::kBFloat16Pairs) {
    return multiply_words<WordKind::kBFloat16Pairs>(strip);
  }
#endif
  multiply_words<WordKind::kFloats>(strip);
}

}  // namespace mini_infer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mini_infer::cpu {

TileWidths tile_widths() {
  return MINI_INFER_DISPATCH(tile_widths)();
}

void add_rows(const float* rows, int64_t count, int64_t length, int64_t stride, float* sums) {
  MINI_INFER_DISPATCH(add_rows)(rows, count, length, stride, sums);
}

void multiply_strip(const Strip& strip) {
  MINI_INFER_DISPATCH(multiply_strip)(strip);
}

}  // namespace mini_infer::cpu
#endif
