#include "kernels/cpu/basic/indexing.h"

#include <cstring>
#include <mutex>
#include <numeric>
#include <span>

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

// `updates` lists those that go to this one element.
template <typename T>
T mean_with_updates(T element, const T* values, int64_t stride, std::span<const int64_t> updates) {
  using Sum = std::conditional_t<std::is_integral_v<T>, __int128_t, long double>;
  Sum sum = +element;
  for (const int64_t update : updates) {
    sum += values[update * stride];
  }

  const Sum count = std::ssize(updates) + 1;
  if constexpr (std::is_integral_v<T>) {
    sum -= sum < 0 ? count - 1 : 0;
  }
  return static_cast<T>(sum / count);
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
    return with_size(bytes_of(scatter.type), [&]<typename T>(T) {
      for (int64_t i = 0; i < count; ++i) {
        static_cast<T*>(target)[offsets[i]] = static_cast<const T*>(updates)[i];
      }
    });
  }

  const int64_t bytes = scatter.slice_length * bytes_of(scatter.type);
  for (int64_t i = 0; i < count; ++i) {
    void* slice = advance(target, offsets[i] * bytes);
    if (scatter.combine) {
      scatter.combine(slice, scatter.slice_length, slice, advance(updates, i * bytes));
    } else {
      std::memcpy(slice, advance(updates, i * bytes), bytes);
    }
  }
}

void scatter_means(const SliceScatter& scatter, const void* updates, void* target) {
  const auto by_offset = [&](int64_t a, int64_t b) {
    return scatter.offsets[a] < scatter.offsets[b];
  };
  std::vector<int64_t> order(scatter.count);
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), by_offset);

  const int64_t length = scatter.slice_length;
  for (auto first = order.begin(); first != order.end();) {
    const auto last = std::upper_bound(first, order.end(), *first, by_offset);
    with_type(scatter.type, [&]<typename T>(T) {
      T* slice = static_cast<T*>(target) + scatter.offsets[*first] * length;
      for (int64_t i = 0; i < length; ++i) {
        slice[i] =
            mean_with_updates(slice[i], static_cast<const T*>(updates) + i, length, {first, last});
      }
    });
    first = last;
  }
}

}  // namespace mini_infer::cpu
