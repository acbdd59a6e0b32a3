#include "kernels/cpu/basic/indexing.h"

#include <cstring>
#include <mutex>

namespace mini_infer::cpu {
namespace {

constexpr int64_t kIndicesPerTask = 8192;

template <typename Index>
std::optional<int64_t> add_index_range(const Index* indices, int64_t step, int64_t count,
                                       int64_t size, int64_t stride, int64_t* offsets) {
  for (int64_t i = 0; i < count; ++i) {
    const int64_t index = indices[i * step];
    if (index < -size || index >= size) {
      return index;
    }
    offsets[i] += (index < 0 ? index + size : index) * stride;
  }
  return std::nullopt;
}

}  // namespace

void list_offsets(const StridedLoop& loop, int64_t* offsets, const Parallel& parallel) {
  const int64_t step = loop.axes()[0].strides[1];
  parallel.for_ranges(loop.size(), kIndicesPerTask, [&](int64_t begin, int64_t end) {
    int64_t* next = offsets + begin;
    loop.for_each_run(begin, end, [&](const PerOperand& starts, int64_t count) {
      const int64_t start = starts[1];
      for (int64_t i = 0; i < count; ++i) {
        next[i] = start + i * step;
      }
      next += count;
    });
  });
}

std::optional<int64_t> add_indices(const IndexList& indices, int64_t size, int64_t stride,
                                   int64_t* offsets, const Parallel& parallel) {
  std::mutex mutex;
  std::optional<int64_t> outside;
  parallel.for_ranges(indices.count, kIndicesPerTask, [&](int64_t begin, int64_t end) {
    const auto add = [&]<typename Index>(const Index* first) {
      return add_index_range(first + begin * indices.step, indices.step, end - begin, size, stride,
                             offsets + begin);
    };
    const std::optional<int64_t> found = indices.type == ScalarType::kInt64
                                             ? add(static_cast<const int64_t*>(indices.first))
                                             : add(static_cast<const int32_t*>(indices.first));
    if (found) {
      const std::lock_guard lock(mutex);
      outside = found;
    }
  });
  return outside;
}

void scatter_slices(const SliceScatter& scatter, const void* updates, void* target) {
  const int64_t* offsets = scatter.offsets;
  const int64_t count = scatter.count;
  if (scatter.slice_length == 1 && !scatter.combine) {
    return with_size(scatter.element_bytes, [&]<typename T>(T) {
      for (int64_t i = 0; i < count; ++i) {
        static_cast<T*>(target)[offsets[i]] = static_cast<const T*>(updates)[i];
      }
    });
  }

  const int64_t bytes = scatter.slice_length * scatter.element_bytes;
  for (int64_t i = 0; i < count; ++i) {
    void* slice = advance(target, offsets[i] * bytes);
    if (scatter.combine) {
      scatter.combine(slice, scatter.slice_length, slice, advance(updates, i * bytes));
    } else {
      std::memcpy(slice, advance(updates, i * bytes), bytes);
    }
  }
}

}  // namespace mini_infer::cpu
