#include "kernels/cpu/basic/elementwise.h"

#include "kernels/cpu/basic/copy.h"
#include "kernels/cpu/basic/rows.h"

namespace mini_infer::cpu {
namespace {

// An input that is not contiguous is first collected in blocks that stay in the nearest cache.
constexpr int64_t kBlock = 1024;
constexpr int64_t kElementsPerTask = 8192;

class BlockReader {
 public:
  BlockReader(const StridedLoop& loop, int operand, int64_t element_bytes, const void* data)
      : loop_(loop),
        operand_(operand),
        element_bytes_(element_bytes),
        data_(data),
        is_dense_(element_bytes == 0 || loop.is_dense(operand)),
        is_uniform_(loop.is_uniform(operand)) {}

  const void* read(int64_t begin, int64_t count) {
    if (is_dense_) {
      return advance(data_, begin * element_bytes_);
    }
    if (!is_uniform_ || count > collected_) {
      collect(loop_, operand_, begin, begin + count, element_bytes_, data_, block_);
      collected_ = count;
    }
    return block_;
  }

 private:
  const StridedLoop& loop_;
  int operand_;
  int64_t element_bytes_;
  const void* data_;
  bool is_dense_;
  bool is_uniform_;
  int64_t collected_ = 0;
  alignas(64) std::byte block_[kBlock * sizeof(double)];
};

}  // namespace

RowKernel find_kernel(ElementOp op, ScalarType type, float alpha, float beta) {
  if (is_16_bit_float(type)) {
    return {};
  }
  RowKernel kernel = plain_kernel(op, type);
  if (type == ScalarType::kFloat32) {
    if (const RowFunction vectorised = vectorised_row(op)) {
      kernel.function = vectorised;
    }
  }
  kernel.alpha = alpha;
  kernel.beta = beta;
  return kernel;
}

void map_elements(const RowKernel& kernel, const StridedLoop& loop,
                  const std::array<const void*, kMaxOperands - 1>& inputs, void* output,
                  const Parallel& parallel) {
  const PerOperand& bytes = kernel.element_bytes;
  parallel.for_ranges(loop.size(), kElementsPerTask, [&](int64_t begin, int64_t end) {
    BlockReader a(loop, 1, bytes[1], inputs[0]);
    BlockReader b(loop, 2, bytes[2], inputs[1]);
    BlockReader c(loop, 3, bytes[3], inputs[2]);
    for (int64_t first = begin; first < end; first += kBlock) {
      const int64_t count = std::min(kBlock, end - first);
      kernel(advance(output, first * bytes[0]), count, a.read(first, count), b.read(first, count),
             c.read(first, count));
    }
  });
}

void map_elements(const RowKernel& kernel, int64_t count, const void* input, void* output,
                  const Parallel& parallel) {
  const PerOperand& bytes = kernel.element_bytes;
  parallel.for_ranges(count, kElementsPerTask, [&](int64_t begin, int64_t end) {
    kernel(advance(output, begin * bytes[0]), end - begin, advance(input, begin * bytes[1]));
  });
}

void divide_elements(ScalarType type, void* data, int64_t count, int64_t divisor,
                     const Parallel& parallel) {
  with_type(type, [&]<typename T>(T) {
    using Quotient = std::conditional_t<std::is_integral_v<T> && sizeof(T) < 8, int64_t, T>;
    const auto by = static_cast<Quotient>(std::max<int64_t>(divisor, std::is_integral_v<T>));
    parallel.for_ranges(count, kElementsPerTask, [&](int64_t begin, int64_t end) {
      auto* elements = static_cast<T*>(data);
#pragma omp simd
      for (int64_t i = begin; i < end; ++i) {
        elements[i] = static_cast<T>(elements[i] / by);
      }
    });
  });
}

}  // namespace mini_infer::cpu
