#include "kernels/cpu/conv/winograd_transforms.h"

#include "kernels/cpu/conv/winograd_safety.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv/winograd_transforms.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mini_infer::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE Vector add_scaled(Vector sum, float scale, Vector x) {
  return hn::MulAdd(splat(scale), x, sum);
}

// The one-dimensional transforms interpolate at 0, 1, -1 and infinity.
struct Tile2 {
  static constexpr int kOutputs = 2;
  static constexpr int kPoints = 4;

  static HWY_INLINE void weights(const Vector* g, Vector* u) {
    const Vector ends = hn::Add(g[0], g[2]);
    u[0] = g[0];
    u[1] = hn::Mul(hn::Add(ends, g[1]), splat(0.5F));
    u[2] = hn::Mul(hn::Sub(ends, g[1]), splat(0.5F));
    u[3] = g[2];
  }

  static HWY_INLINE void taps(const Vector* u, Vector* g) {
    g[0] = u[0];
    g[1] = hn::Sub(u[1], u[2]);
    g[2] = u[3];
  }

  static HWY_INLINE void input(const Vector* d, Vector* v) {
    v[0] = hn::Sub(d[0], d[2]);
    v[1] = hn::Add(d[2], d[1]);
    v[2] = hn::Sub(d[2], d[1]);
    v[3] = hn::Sub(d[3], d[1]);
  }

  static HWY_INLINE void output(const Vector* m, Vector* y) {
    y[0] = hn::Add(hn::Add(m[1], m[2]), m[0]);
    y[1] = hn::Add(hn::Sub(m[1], m[2]), m[3]);
  }
};

// At 0, a, -a, b, -b and infinity. These a and b round better than the textbook's 1 and 2.
struct Tile4 {
  static constexpr int kOutputs = 4;
  static constexpr int kPoints = 6;
  static constexpr float kA = 0.625F;
  static constexpr float kB = 1.5F;
  static constexpr float kAA = kA * kA;
  static constexpr float kBB = kB * kB;

  static HWY_INLINE void weights(const Vector* g, Vector* u) {
    const Vector even_a = add_scaled(g[0], kAA, g[2]);
    const Vector even_b = add_scaled(g[0], kBB, g[2]);
    const Vector norm_a = splat(2 * kAA * (kAA - kBB));
    const Vector norm_b = splat(2 * kBB * (kBB - kAA));
    u[0] = hn::Div(g[0], splat(kAA * kBB));
    u[1] = hn::Div(add_scaled(even_a, kA, g[1]), norm_a);
    u[2] = hn::Div(add_scaled(even_a, -kA, g[1]), norm_a);
    u[3] = hn::Div(add_scaled(even_b, kB, g[1]), norm_b);
    u[4] = hn::Div(add_scaled(even_b, -kB, g[1]), norm_b);
    u[5] = g[2];
  }

  static HWY_INLINE void taps(const Vector* u, Vector* g) {
    g[0] = hn::Mul(u[0], splat(kAA * kBB));
    g[1] = hn::Mul(hn::Sub(u[3], u[4]), splat(kB * (kBB - kAA)));
    g[2] = u[5];
  }

  static HWY_INLINE void input(const Vector* d, Vector* v) {
    const Vector even_a = add_scaled(d[4], -kBB, d[2]);
    const Vector odd_a = add_scaled(d[3], -kBB, d[1]);
    const Vector even_b = add_scaled(d[4], -kAA, d[2]);
    const Vector odd_b = add_scaled(d[3], -kAA, d[1]);
    v[0] = add_scaled(add_scaled(d[4], -(kAA + kBB), d[2]), kAA * kBB, d[0]);
    v[1] = add_scaled(even_a, kA, odd_a);
    v[2] = add_scaled(even_a, -kA, odd_a);
    v[3] = add_scaled(even_b, kB, odd_b);
    v[4] = add_scaled(even_b, -kB, odd_b);
    v[5] = add_scaled(add_scaled(d[5], -(kAA + kBB), d[3]), kAA * kBB, d[1]);
  }

  static HWY_INLINE void output(const Vector* m, Vector* y) {
    const Vector even_a = hn::Add(m[1], m[2]);
    const Vector odd_a = hn::Sub(m[1], m[2]);
    const Vector even_b = hn::Add(m[3], m[4]);
    const Vector odd_b = hn::Sub(m[3], m[4]);
    y[0] = hn::Add(hn::Add(even_a, even_b), m[0]);
    y[1] = add_scaled(hn::Mul(odd_a, splat(kA)), kB, odd_b);
    y[2] = add_scaled(hn::Mul(even_a, splat(kAA)), kBB, even_b);
    y[3] = add_scaled(add_scaled(m[5], kAA * kA, odd_a), kBB * kB, odd_b);
  }
};

// Applies a transform of kIn vectors to kOut down the columns of a square, then along its rows.
template <int kIn, int kOut, void (*kTransform)(const Vector*, Vector*), typename Read,
          typename Write>
HWY_INLINE void transform_square(Read read, Write write) {
  Vector halfway[kOut][kIn];
  for (int column = 0; column < kIn; ++column) {
    Vector from[kIn];
    Vector to[kOut];
    HWY_UNROLL(6)
    for (int row = 0; row < kIn; ++row) {
      from[row] = read(row, column);
    }
    kTransform(from, to);
    HWY_UNROLL(6)
    for (int row = 0; row < kOut; ++row) {
      halfway[row][column] = to[row];
    }
  }
  for (int row = 0; row < kOut; ++row) {
    Vector to[kOut];
    kTransform(halfway[row], to);
    HWY_UNROLL(6)
    for (int column = 0; column < kOut; ++column) {
      write(row, column, to[column]);
    }
  }
}

template <typename Tile>
HWY_INLINE float* point(WinogradPoints points, int row, int column) {
  return points.data + (row * Tile::kPoints + column) * points.point_stride;
}

template <typename Tile>
void transform_weights(const float* taps, int64_t filters, WinogradPoints points) {
  for (int64_t i = 0; i < filters; i += kLanes) {
    transform_square<3, Tile::kPoints, Tile::weights>(
        [=](int row, int column) HWY_ATTR { return load(taps + (row * 3 + column) * filters + i); },
        [=](int row, int column, Vector value)
            HWY_ATTR { store(value, point<Tile>(points, row, column) + i); });
  }
}

template <typename Tile>
void recover_taps(const float* points, int64_t point_stride, int64_t filters, float* taps,
                  int64_t tap_stride) {
  // A tap that was zero must be so again, or it would let a huge input through.
  constexpr float kRoundingNoise = 1e-6F;

  for (int64_t i = 0; i < filters; i += kLanes) {
    Vector recovered[9];
    transform_square<Tile::kPoints, 3, Tile::taps>(
        [=](int row, int column)
            HWY_ATTR { return load(points + (row * Tile::kPoints + column) * point_stride + i); },
        [&](int row, int column, Vector value) HWY_ATTR { recovered[row * 3 + column] = value; });

    Vector noise = splat(0);
    for (const Vector tap : recovered) {
      noise = hn::Max(noise, hn::Mul(hn::Abs(tap), splat(kRoundingNoise)));
    }
    for (int tap = 0; tap < 9; ++tap) {
      store(hn::IfThenZeroElse(hn::Lt(hn::Abs(recovered[tap]), noise), recovered[tap]),
            taps + tap * tap_stride + i);
    }
  }
}

template <typename Tile>
HWY_FLATTEN bool transform_input(const float* const* pixels, int64_t channels,
                                 WinogradPoints points) {
  constexpr int kSide = Tile::kPoints;
  Vector energies[2] = {splat(0), splat(0)};  // two, so that the sums do not wait for each other
  Vector middle[4] = {splat(0), splat(0), splat(0), splat(0)};

  for (int64_t i = 0; i < channels; i += kLanes) {
    const auto input = [=](int row, int column) HWY_ATTR {
      return load_up_to(pixels[row * kSide + column] + i, channels - i);
    };
    transform_square<kSide, kSide, Tile::input>(
        [&](int row, int column) HWY_ATTR {
          const Vector value = input(row, column);
          energies[row % 2] = hn::MulAdd(value, value, energies[row % 2]);
          return value;
        },
        [=](int row, int column, Vector value)
            HWY_ATTR { store(value, point<Tile>(points, row, column) + i); });
    HWY_UNROLL(4)
    for (int pixel = 0; pixel < 4; ++pixel) {
      const Vector value = input(kSide / 2 - pixel / 2, kSide / 2 - pixel % 2);
      middle[pixel] = hn::MulAdd(value, value, middle[pixel]);
    }
  }

  // Every window holds one of the four pixels in the middle, so none has less energy than this.
  const Vector least = hn::Min(hn::Min(middle[0], middle[1]), hn::Min(middle[2], middle[3]));
  const Vector total = hn::Add(energies[0], energies[1]);
  return sum_of_lanes(add_scaled(least, -kSmallestEnergyShare, total)) >= 0;
}

template <typename Tile>
HWY_FLATTEN void transform_output(WinogradPoints points, int64_t channels,
                                  const WinogradOutputTile& shared_tile) {
  // A copy, which the compiler knows that the stores cannot change.
  const WinogradOutputTile tile = shared_tile;
  for (int64_t i = 0; i < channels; i += kLanes) {
    const int64_t count = channels - i;
    const Vector bias = tile.bias != nullptr ? load_up_to(tile.bias + i, count) : splat(0);
    transform_square<Tile::kPoints, Tile::kOutputs, Tile::output>(
        [=](int row, int column) HWY_ATTR { return load(point<Tile>(points, row, column) + i); },
        [&](int row, int column, Vector value) HWY_ATTR {
          if (row < tile.height && column < tile.width) {
            const int64_t offset = row * tile.line_stride + column * tile.pixel_stride + i;
            value = hn::Add(value, bias);
            if (tile.residual != nullptr) {
              value = hn::Add(value, load_up_to(tile.residual + offset, count));
            }
            store_up_to(clip(value, tile.bounds.low, tile.bounds.high), tile.output + offset,
                        count);
          }
        });
  }
}

}  // namespace

void transform_winograd_weights(int64_t tile_size, const float* taps, int64_t filters,
                                WinogradPoints points) {
  (tile_size == 2 ? transform_weights<Tile2> : transform_weights<Tile4>)(taps, filters, points);
}

void recover_winograd_taps(int64_t tile_size, const float* points, int64_t point_stride,
                           int64_t filters, float* taps, int64_t tap_stride) {
  (tile_size == 2 ? recover_taps<Tile2> : recover_taps<Tile4>)(points, point_stride, filters, taps,
                                                               tap_stride);
}

bool transform_winograd_input(int64_t tile_size, const float* const* pixels, int64_t channels,
                              WinogradPoints points) {
  return (tile_size == 2 ? transform_input<Tile2> : transform_input<Tile4>)(pixels, channels,
                                                                            points);
}

void transform_winograd_output(int64_t tile_size, WinogradPoints points, int64_t channels,
                               const WinogradOutputTile& tile) {
  (tile_size == 2 ? transform_output<Tile2> : transform_output<Tile4>)(points, channels, tile);
}

}  // namespace mini_infer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mini_infer::cpu {

void transform_winograd_weights(int64_t tile_size, const float* taps, int64_t filters,
                                WinogradPoints points) {
  MINI_INFER_DISPATCH(transform_winograd_weights)(tile_size, taps, filters, points);
}

void recover_winograd_taps(int64_t tile_size, const float* points, int64_t point_stride,
                           int64_t filters, float* taps, int64_t tap_stride) {
  MINI_INFER_DISPATCH(recover_winograd_taps)(tile_size, points, point_stride, filters, taps,
                                             tap_stride);
}

bool transform_winograd_input(int64_t tile_size, const float* const* pixels, int64_t channels,
                              WinogradPoints points) {
  return MINI_INFER_DISPATCH(transform_winograd_input)(tile_size, pixels, channels, points);
}

void transform_winograd_output(int64_t tile_size, WinogradPoints points, int64_t channels,
                               const WinogradOutputTile& tile) {
  MINI_INFER_DISPATCH(transform_winograd_output)(tile_size, points, channels, tile);
}

}  // namespace mini_infer::cpu
#endif
