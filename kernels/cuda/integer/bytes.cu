#include "kernels/cuda/integer/bytes.h"

#include "kernels/cuda/device/activation.cuh"
#include "kernels/cuda/device/pixels.cuh"

namespace mini_infer::cuda {
namespace {

constexpr int kRun = 4;

// A thread converts up to kRun elements, which share a scale. The integers are stored as Word,
// whether they are signed or not.
template <typename Word>
class ByteRuns {
 public:
  explicit ByteRuns(const ByteConversion& conversion)
      : conversion_(conversion),
        is_wide_(conversion.shape.inner % kRun == 0),
        count_(to_index(conversion.shape.outer * conversion.shape.length * conversion.shape.inner)),
        length_(conversion.shape.length),
        inner_(conversion.shape.inner) {}

  Grid grid() const { return thread_per_item(is_wide_ ? count_ / kRun : count_); }

  // Stores function(element, scale, zero point) for each of this thread's elements.
  template <typename From, typename To, typename Function>
  __device__ void convert(const From* x, To* y, Function function) const {
    if (global_thread_index() >= (is_wide_ ? count_ / kRun : count_)) {
      return;
    }
    const int first = global_thread_index() * (is_wide_ ? kRun : 1);
    int position = inner_.divide(first);
    const int index = length_.split(position);
    const float scale = conversion_.scales[index];
    const auto* zero_points = static_cast<const Word*>(conversion_.zero_points);
    const int zero_point = zero_points != nullptr ? value_of(zero_points[index]) : 0;

    if (!is_wide_) {
      y[first] = function(x[first], scale, zero_point);
      return;
    }
    const Vector<From, kRun> from = load_raw<kRun>(x + first);
    Vector<To, kRun> to;
#pragma unroll
    for (int lane = 0; lane < kRun; ++lane) {
      to[lane] = function(from[lane], scale, zero_point);
    }
    store(y + first, to);
  }

  __device__ int lowest() const { return conversion_.is_signed ? -kValues / 2 : 0; }
  __device__ int highest() const { return lowest() + kValues - 1; }
  __device__ int value_of(Word word) const { return (word ^ -lowest()) + lowest(); }

 private:
  static constexpr int kValues = 1 << 8 * sizeof(Word);

  ByteConversion conversion_;
  bool is_wide_;
  int count_;
  Divisor length_;
  Divisor inner_;
};

template <typename T, typename Word>
__global__ void quantize_kernel(ByteRuns<Word> runs, const T* x, Word* y) {
  wait_for_previous_kernel();
  runs.convert(x, y, [&](float real, float scale, int zero_point) {
    const float steps = rintf(real / scale) + zero_point;
    return static_cast<Word>(static_cast<int>(fminf(fmaxf(steps, runs.lowest()), runs.highest())));
  });
}

template <typename T, typename Word>
__global__ void dequantize_kernel(ByteRuns<Word> runs, const Word* x, T* y) {
  wait_for_previous_kernel();
  runs.convert(x, y, [&](Word word, float scale, int zero_point) {
    return static_cast<T>(saturate<T>((runs.value_of(word) - zero_point) * scale));
  });
}

__global__ void pool_bytes_kernel(int chunks, Divisor chunks_per_pixel, WindowLocator windows,
                                  uint32_t sign_flip, const uint4* x, uint4* y) {
  wait_for_previous_kernel();
  if (global_thread_index() >= chunks) {
    return;
  }
  int pixel = global_thread_index();
  const int chunk = chunks_per_pixel.split(pixel);
  const WindowCorner corner = windows(pixel);

  uint4 largest = {};
  for (int i = 0; i < windows.height.size; ++i) {
#pragma unroll 3
    for (int j = 0; j < windows.width.size; ++j) {
      const int row = corner.top + i * windows.height.dilation;
      const int column = corner.left + j * windows.width.dilation;
      if (windows.contains(row, column)) {
        const uint4 bytes =
            x[windows.input_pixel(corner.image, row, column) * chunks_per_pixel.value() + chunk];
        largest = {
            __vmaxu4(largest.x, bytes.x ^ sign_flip), __vmaxu4(largest.y, bytes.y ^ sign_flip),
            __vmaxu4(largest.z, bytes.z ^ sign_flip), __vmaxu4(largest.w, bytes.w ^ sign_flip)};
      }
    }
  }
  y[global_thread_index()] = {largest.x ^ sign_flip, largest.y ^ sign_flip, largest.z ^ sign_flip,
                              largest.w ^ sign_flip};
}

template <typename Function>
void dispatch_conversion(const ByteConversion& conversion, Function function) {
  dispatch_float(conversion.real_type, [&](auto real) {
    if (conversion.has_two_bytes) {
      function(real, ByteRuns<uint16_t>(conversion));
    } else {
      function(real, ByteRuns<uint8_t>(conversion));
    }
  });
}

}  // namespace

void quantize(const ByteConversion& conversion, const void* x, void* y, cudaStream_t stream) {
  dispatch_conversion(conversion, [&]<typename T, typename Word>(T, const ByteRuns<Word>& runs) {
    launch(quantize_kernel<T, Word>, runs.grid(), stream, runs, static_cast<const T*>(x),
           static_cast<Word*>(y));
  });
}

void dequantize(const ByteConversion& conversion, const void* x, void* y, cudaStream_t stream) {
  dispatch_conversion(conversion, [&]<typename T, typename Word>(T, const ByteRuns<Word>& runs) {
    launch(dequantize_kernel<T, Word>, runs.grid(), stream, runs, static_cast<const Word*>(x),
           static_cast<T*>(y));
  });
}

void pool_bytes(const Pooling& pooling, const void* x, void* y, cudaStream_t stream) {
  const int64_t planes = pooling.batch * pooling.channels;
  to_index(planes * pooling.height.input * pooling.width.input);
  const int chunks = to_index(planes * pooling.height.output * pooling.width.output) / kVectorBytes;
  launch(pool_bytes_kernel, thread_per_item(chunks), stream, chunks,
         Divisor(pooling.channels / kVectorBytes), WindowLocator(pooling.height, pooling.width),
         pooling.type == Type::kInt8 ? 0x80808080U : 0U, static_cast<const uint4*>(x),
         static_cast<uint4*>(y));
}

}  // namespace mini_infer::cuda
