#include "kernels/cpu/basic/copy.h"

#include <hwy/highway.h>

#include <cstdlib>
#include <cstring>

#include "kernels/cpu/basic/scalar_type.h"
#include "kernels/cpu/sizes.h"

namespace mini_infer::cpu {
namespace {

// Copies are bound by memory, so the baseline instruction set is enough.
namespace hn = hwy::HWY_NAMESPACE;

constexpr int64_t kBytesPerTask = 32 * 1024;

// Below this length a run costs more to start than to copy.
constexpr int64_t kShortRun = 16;

template <typename T>
HWY_INLINE void copy_run(const T* source, int64_t source_step, T* target, int64_t target_step,
                         int64_t count) {
  if (count >= kShortRun && target_step == 1 && source_step == 1) {
    std::memcpy(target, source, count * sizeof(T));
  } else if (count >= kShortRun && target_step == 1 && source_step == 0) {
    const T value = *source;
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) {
      target[i] = value;
    }
  } else {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) {
      target[i * target_step] = source[i * source_step];
    }
  }
}

// Strides are those of rows; within a row, both sides are contiguous.
HWY_INLINE void transpose_4x4(const uint32_t* source, int64_t source_stride, uint32_t* target,
                              int64_t target_stride) {
  const hn::Full128<uint32_t> quad;
  const auto row = [&](int64_t i) { return hn::LoadU(quad, source + i * source_stride); };
  const auto even_low = hn::InterleaveLower(quad, row(0), row(2));
  const auto even_high = hn::InterleaveUpper(quad, row(0), row(2));
  const auto odd_low = hn::InterleaveLower(quad, row(1), row(3));
  const auto odd_high = hn::InterleaveUpper(quad, row(1), row(3));

  hn::StoreU(hn::InterleaveLower(quad, even_low, odd_low), quad, target);
  hn::StoreU(hn::InterleaveUpper(quad, even_low, odd_low), quad, target + target_stride);
  hn::StoreU(hn::InterleaveLower(quad, even_high, odd_high), quad, target + 2 * target_stride);
  hn::StoreU(hn::InterleaveUpper(quad, even_high, odd_high), quad, target + 3 * target_stride);
}

// Runs along the longer side.
template <typename T>
void copy_tile_plainly(LoopAxis rows, LoopAxis columns, const T* source, T* target) {
  if (rows.size > columns.size) {
    std::swap(rows, columns);
  }
  for (int64_t row = 0; row < rows.size; ++row) {
    copy_run(source + row * rows.strides[1], columns.strides[1], target + row * rows.strides[0],
             columns.strides[0], columns.size);
  }
}

template <typename T>
void copy_tile(LoopAxis rows, LoopAxis columns, const T* source, T* target) {
  if constexpr (sizeof(T) == 4) {
    if (rows.strides[1] == 1 && columns.strides[0] == 1) {
      const int64_t source_stride = columns.strides[1];
      const int64_t target_stride = rows.strides[0];
      const int64_t height = rows.size / 4 * 4;
      const int64_t width = columns.size / 4 * 4;
      for (int64_t row = 0; row < height; row += 4) {
        for (int64_t column = 0; column < width; column += 4) {
          transpose_4x4(source + column * source_stride + row, source_stride,
                        target + row * target_stride + column, target_stride);
        }
      }

      copy_tile_plainly({height, rows.strides}, {columns.size - width, columns.strides},
                        source + width * source_stride, target + width);
      rows.size -= height;
      source += height;
      target += height * target_stride;
    }
  }
  copy_tile_plainly(rows, columns, source, target);
}

// The axis to copy in tiles with the innermost one, or 0 where plain runs are best.
size_t tile_partner(const std::vector<LoopAxis>& axes) {
  const int64_t step = std::abs(axes[0].strides[1]);
  size_t partner = 0;
  for (size_t axis = 1; axis < axes.size(); ++axis) {
    if (step > 1 && axes[axis].strides[1] == 1) {
      return axis;
    }
    if (partner == 0 && axes[0].size < kShortRun && axes[axis].size >= kShortRun) {
      partner = axis;
    }
  }
  return partner;
}

template <typename T>
void copy_in_tiles(const StridedLoop& loop, size_t partner, const T* source, T* target,
                   const Parallel& parallel) {
  constexpr int64_t kTileSide = 32;
  constexpr int64_t kTileSize = kTileSide * kTileSide;

  const std::vector<LoopAxis>& axes = loop.axes();
  const LoopAxis& columns = axes[0];
  const LoopAxis& rows = axes[partner];
  const int64_t width = std::min(columns.size, kTileSize / std::min(rows.size, kTileSide));
  const int64_t height = std::min(rows.size, kTileSize / width);
  const int64_t across = divide_up(columns.size, width);
  const int64_t down = divide_up(rows.size, height);
  const int64_t tiles = loop.size() / (rows.size * columns.size) * across * down;

  const auto copy_one = [&](int64_t tile) {
    const int64_t column = tile % across * width;
    const int64_t row = tile / across % down * height;
    int64_t to = row * rows.strides[0] + column * columns.strides[0];
    int64_t from = row * rows.strides[1] + column * columns.strides[1];

    int64_t rest = tile / across / down;
    for (size_t axis = 1; axis < axes.size(); ++axis) {
      if (axis != partner) {
        to += rest % axes[axis].size * axes[axis].strides[0];
        from += rest % axes[axis].size * axes[axis].strides[1];
        rest /= axes[axis].size;
      }
    }
    copy_tile({std::min(height, rows.size - row), rows.strides},
              {std::min(width, columns.size - column), columns.strides}, source + from,
              target + to);
  };

  const int64_t grain = kBytesPerTask / (width * height * static_cast<int64_t>(sizeof(T)));
  parallel.for_ranges(tiles, grain, [&](int64_t begin, int64_t end) {
    for (int64_t tile = begin; tile < end; ++tile) {
      copy_one(tile);
    }
  });
}

template <typename T>
void copy_in_runs(const StridedLoop& loop, const T* source, T* target, const Parallel& parallel) {
  const PerOperand steps = loop.axes()[0].strides;
  parallel.for_ranges(loop.size(), kBytesPerTask / sizeof(T), [&](int64_t begin, int64_t end) {
    loop.for_each_run(begin, end, [&](const PerOperand& offsets, int64_t count) {
      copy_run(source + offsets[1], steps[1], target + offsets[0], steps[0], count);
    });
  });
}

// With a size that is known when compiling, each memcpy is one move.
template <typename Bytes>
void gather_range(const SliceGather& gather, Bytes bytes, const void* source, void* target,
                  int64_t begin, int64_t end) {
  const int64_t count = gather.index_count;
  const int64_t* indices = gather.indices;
  for (int64_t row = begin / count; row * count < end; ++row) {
    const void* from = advance(source, row * gather.source_length * bytes);
    void* to = advance(target, row * count * bytes);
    const int64_t last = std::min(end - row * count, count);
#pragma GCC unroll 4
    for (int64_t i = std::max<int64_t>(begin - row * count, 0); i < last; ++i) {
      std::memcpy(advance(to, i * bytes), advance(from, indices[i] * bytes), bytes);
    }
  }
}

}  // namespace

void copy_strided(const StridedLoop& loop, int64_t element_bytes, const void* source, void* target,
                  const Parallel& parallel) {
  if (loop.size() == 0) {
    return;
  }
  const size_t partner = tile_partner(loop.axes());
  with_size(element_bytes, [&]<typename T>(T) {
    const auto* from = static_cast<const T*>(source);
    if (partner == 0) {
      copy_in_runs(loop, from, static_cast<T*>(target), parallel);
    } else {
      copy_in_tiles(loop, partner, from, static_cast<T*>(target), parallel);
    }
  });
}

void collect(const StridedLoop& loop, int operand, int64_t begin, int64_t end,
             int64_t element_bytes, const void* source, void* target) {
  const int64_t step = loop.axes()[0].strides[operand];
  with_size(element_bytes, [&]<typename T>(T) {
    auto* next = static_cast<T*>(target);
    loop.for_each_run(begin, end, [&](const PerOperand& offsets, int64_t count) {
      copy_run(static_cast<const T*>(source) + offsets[operand], step, next, 1, count);
      next += count;
    });
  });
}

void copy_bytes(const void* source, void* target, int64_t bytes, const Parallel& parallel) {
  if (source != target) {
    parallel.for_ranges(bytes, kBytesPerTask, [&](int64_t begin, int64_t end) {
      std::memcpy(advance(target, begin), advance(source, begin), end - begin);
    });
  }
}

void fill(const void* element, int64_t element_bytes, void* target, int64_t count,
          const Parallel& parallel) {
  with_size(element_bytes, [&]<typename T>(T value) {
    std::memcpy(&value, element, sizeof(T));
    parallel.for_ranges(count, kBytesPerTask / sizeof(T), [&](int64_t begin, int64_t end) {
      copy_run(&value, 0, static_cast<T*>(target) + begin, 1, end - begin);
    });
  });
}

void gather_slices(const SliceGather& gather, const void* source, void* target,
                   const Parallel& parallel) {
  const int64_t bytes = gather.slice_bytes;
  if (bytes == 0) {
    return;
  }
  const int64_t slices = gather.outer * gather.index_count;
  parallel.for_ranges(slices, kBytesPerTask / bytes, [&](int64_t begin, int64_t end) {
    if (bytes == 1 || bytes == 2 || bytes == 4 || bytes == 8) {
      with_size(bytes, [&]<typename T>(T) {
        gather_range(gather, std::integral_constant<int64_t, sizeof(T)>(), source, target, begin,
                     end);
      });
    } else {
      gather_range(gather, bytes, source, target, begin, end);
    }
  });
}

}  // namespace mini_infer::cpu
