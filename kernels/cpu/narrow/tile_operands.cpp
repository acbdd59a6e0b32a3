#include "kernels/cpu/narrow/tile_operands.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/narrow/tile_operands.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/narrow/quantization-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mini_infer::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kVectorBytes = kLanes * kWordBytes;

// Appends runs of a tensor's elements to several rows at once.
class RowWriter {
 public:
  // Each row's runs lie `stride` elements after those of the row before.
  HWY_INLINE RowWriter(const NarrowInput& tensor, int64_t rows, int64_t stride, std::byte* to,
                       int64_t to_stride)
      : data_(tensor.data),
        narrows_(tensor.element_bytes() == sizeof(float)),
        bytes_(tensor.quantization ? 1 : 2),
        sign_flip_(tensor.quantization ? tensor.quantization->sign_flip() : 0),
        zero_(tensor.quantization ? tensor.quantization->unsigned_zero_point() : 0),
        rows_(rows),
        stride_(stride),
        to_(reinterpret_cast<uint8_t*>(to)),
        to_stride_(to_stride) {}

  HWY_INLINE void copy(int64_t first, int64_t count) {
    if (narrows_) {
      append<kLanes, uint16_t>(
          count, [&](int64_t row, int64_t i, uint16_t* to, int64_t rest) HWY_ATTR {
            const float* from = static_cast<const float*>(data_) + first + row * stride_;
            store_bfloat16(load_up_to(from + i, rest), to, rest);
          });
      return;
    }
    append<kVectorBytes, uint8_t>(count * bytes_, [&](int64_t row, int64_t i, uint8_t* to,
                                                      int64_t rest) HWY_ATTR {
      const uint8_t* from = static_cast<const uint8_t*>(data_) + (first + row * stride_) * bytes_;
      store_lanes(hn::Xor(load_lanes(kBytes, from + i, rest), hn::Set(kBytes, sign_flip_)), kBytes,
                  to, rest);
    });
  }

  HWY_INLINE void pad(int64_t count) { fill(count * bytes_); }
  HWY_INLINE void finish() { fill(-written_ & (kBytesPerStep - 1)); }

 private:
  // Calls write(row, i, to, rest) for each vector of each row's run.
  template <int64_t kWidth, typename T, typename Write>
  HWY_INLINE void append(int64_t count, Write write) {
    const int64_t whole = count / kWidth * kWidth;
    for (int64_t row = 0; count > 0 && row < rows_; ++row) {
      auto* to = reinterpret_cast<T*>(to_ + row * to_stride_ + written_);
      for (int64_t i = 0; i < whole; i += kWidth) {
        write(row, i, to + i, kWidth);
      }
      if (whole < count) {
        write(row, whole, to + whole, count % kWidth);
      }
    }
    written_ += count * sizeof(T);
  }

  HWY_INLINE void fill(int64_t size) {
    append<kVectorBytes, uint8_t>(
        size, [&](int64_t /*row*/, int64_t /*i*/, uint8_t* to, int64_t rest)
                  HWY_ATTR { store_lanes(hn::Set(kBytes, zero_), kBytes, to, rest); });
  }

  const void* data_;
  bool narrows_;
  int64_t bytes_;
  uint8_t sign_flip_;
  uint8_t zero_;
  int64_t rows_;
  int64_t stride_;
  uint8_t* to_;
  int64_t to_stride_;
  int64_t written_ = 0;
};

}  // namespace

HWY_FLATTEN void gather_rows(const StridedRows& rows, std::byte* to, int64_t to_stride) {
  RowWriter writer(rows.tensor, rows.count, rows.stride, to, to_stride);
  writer.copy(rows.first, rows.length);
  writer.finish();
}

// The pixels are neighbours in a line, and have the same taps inside the image.
HWY_FLATTEN void gather_alike_windows(const ConvShape& shape, const NarrowInput& image,
                                      int64_t group, const OutputLine& line, Range pixels,
                                      std::byte* to, int64_t to_stride) {
  const WindowAxis width = shape.window.width;
  const int64_t channels = shape.input_channels;
  const int64_t length = channels / shape.groups;
  const Range taps = width.taps_inside(pixels.begin);
  const int64_t run = shape.groups == 1 && width.dilation == 1 ? taps.size() : 1;

  RowWriter writer(image, pixels.size(), width.stride * channels, to, to_stride);
  int64_t taps_written = 0;
  line.for_each_input_line([&](int64_t first_pixel, int64_t first_tap) HWY_ATTR {
    writer.pad((first_tap + taps.begin - taps_written) * length);
    for (int64_t tap = taps.begin; tap < taps.end; tap += run) {
      writer.copy((first_pixel + width.position(pixels.begin, tap)) * channels + group * length,
                  run * length);
    }
    taps_written = first_tap + taps.end;
  });
  writer.pad((shape.window.taps() - taps_written) * length);
  writer.finish();
}

// A word holds the same column of two neighbouring rows.
HWY_FLATTEN void gather_panel(const StridedRows& given, uint32_t* panel) {
  const StridedRows rows = given;  // which the stores cannot change
  const auto halves = [&](int64_t row, int64_t column) HWY_ATTR {
    const int64_t first = rows.first + row * rows.stride + column;
    const int64_t count = rows.length - column;
    if (row >= rows.count || count <= 0) {
      return hn::Zero(kWords);
    }
    const void* data = rows.tensor.data;
    return hn::PromoteTo(
        kWords,
        rows.tensor.is_bfloat16
            ? load_lanes(kLaneHalves, static_cast<const uint16_t*>(data) + first, count)
            : round_to_bfloat16(load_up_to(static_cast<const float*>(data) + first, count)));
  };

  for (int64_t row = 0; row < round_up(rows.count, 2 * kWordsPerStep); row += 2) {
    for (int64_t column = 0; column < kSquareSize; column += kLanes, panel += kLanes) {
      const Words pairs = hn::Or(halves(row, column), hn::ShiftLeft<16>(halves(row + 1, column)));
      hn::StoreU(pairs, kWords, panel);
    }
  }
}

}  // namespace mini_infer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mini_infer::cpu {

void gather_rows(const StridedRows& rows, std::byte* to, int64_t to_stride) {
  MINI_INFER_DISPATCH(gather_rows)(rows, to, to_stride);
}

void gather_windows(const ConvShape& shape, const NarrowInput& image, int64_t group, Range pixels,
                    std::byte* to, int64_t to_stride) {
  if (shape.window.is_pointwise()) {
    const int64_t length = shape.input_channels / shape.groups;
    const int64_t first = pixels.begin * shape.input_channels + group * length;
    return gather_rows({image, first, pixels.size(), length, shape.input_channels}, to, to_stride);
  }
  const auto gather = MINI_INFER_DISPATCH(gather_alike_windows);
  const WindowAxis& width = shape.window.width;
  const Range inner = width.outputs_without_padding();
  for_each_line_part(pixels, width.output, [&](int64_t index, Range part) {
    const OutputLine line(shape.window, index);
    for (int64_t x = part.begin; x < part.end;) {
      const int64_t end = x >= inner.begin && x < inner.end ? std::min(inner.end, part.end) : x + 1;
      gather(shape, image, group, line, {x, end}, to, to_stride);
      to += (end - x) * to_stride;
      x = end;
    }
  });
}

void gather_panel(const StridedRows& rows, uint32_t* panel) {
  MINI_INFER_DISPATCH(gather_panel)(rows, panel);
}

}  // namespace mini_infer::cpu
#endif
