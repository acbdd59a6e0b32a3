#include "kernels/cpu/basic/indexing.h"

#include <cstring>
#include <mutex>
#include <numeric>
#include <span>

#include "kernels/cpu/basic/copy.h"
#include "kernels/cpu/sizes.h"

namespace mini_infer::cpu {
namespace {

constexpr int64_t kElementsPerTask = 8192;

// So many offsets stay in the nearest cache.
constexpr int64_t kIndicesPerBlock = 1024;

// Calls visit(i, place) with each index as counted from the start, until one is outside the axis.
template <typename Index, typename Visit>
std::optional<IndexOutside> for_each_index(const Index* indices, int64_t step, int64_t count,
                                           int64_t size, Visit visit) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) {
    const int64_t index = indices[i * step];
    const int64_t place = index + (index >> 63 & size);
    if (static_cast<uint64_t>(place) >= static_cast<uint64_t>(size)) {
      return IndexOutside{index, size};
    }
    visit(i, place);
  }
  return std::nullopt;
}

template <typename Function>
auto with_indices(const Indices& indices, Function function) {
  return indices.type == ScalarType::kInt64 ? function(static_cast<const int64_t*>(indices.data))
                                            : function(static_cast<const int32_t*>(indices.data));
}

// Single elements with one coordinate each need no list of offsets.
template <typename T>
std::optional<IndexOutside> gather_elements(const Addressing& addressing, const Indices& indices,
                                            Range block, const T* source, T* target) {
  const int64_t step = addressing.places.axes()[0].strides[1];
  const Addressing::Coordinate axis = addressing.coordinates[0];
  std::optional<IndexOutside> outside;
  int64_t next = block.begin;
  addressing.places.for_each_run(
      block.begin, block.end, [&](const PerOperand& starts, int64_t count) {
        const auto copy = [=, from = source + starts[1], to = target + next](int64_t i,
                                                                             int64_t place) {
          to[i] = from[i * step + place * axis.stride];
        };
        outside = outside ? outside : with_indices(indices, [&](const auto* first) {
          return for_each_index(first + next, 1, count, axis.size, copy);
        });
        next += count;
      });
  return outside;
}

std::optional<IndexOutside> find_block(const Addressing& addressing, const Indices& indices,
                                       Range block, int64_t* offsets) {
  const int64_t step = addressing.places.axes()[0].strides[1];
  int64_t* next = offsets;
  addressing.places.for_each_run(block.begin, block.end,
                                 [&](const PerOperand& starts, int64_t count) {
                                   const int64_t start = starts[1];
#pragma omp simd
                                   for (int64_t i = 0; i < count; ++i) {
                                     next[i] = start + i * step;
                                   }
                                   next += count;
                                 });

  const int64_t depth = std::ssize(addressing.coordinates);
  for (int64_t i = 0; i < depth; ++i) {
    const Addressing::Coordinate axis = addressing.coordinates[i];
    const auto add = [=](int64_t index, int64_t place) { offsets[index] += place * axis.stride; };
    const std::optional<IndexOutside> outside = with_indices(indices, [&](const auto* first) {
      return for_each_index(first + block.begin * depth + i, depth, block.size(), axis.size, add);
    });
    if (outside) {
      return outside;
    }
  }
  return std::nullopt;
}

template <typename Visit>
std::optional<IndexOutside> for_each_block(const Addressing& addressing, const Parallel& parallel,
                                           Visit visit) {
  std::mutex mutex;
  std::optional<IndexOutside> outside;
  const int64_t grain = kElementsPerTask / std::max<int64_t>(addressing.slice_length, 1);
  parallel.for_ranges(addressing.places.size(), grain, [&](int64_t begin, int64_t end) {
    for (int64_t first = begin; first < end; first += kIndicesPerBlock) {
      if (const auto found = visit(Range{first, std::min(first + kIndicesPerBlock, end)})) {
        const std::lock_guard lock(mutex);
        outside = found;
      }
    }
  });
  return outside;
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

std::optional<IndexOutside> find_offsets(const Addressing& addressing, const Indices& indices,
                                         int64_t* offsets, const Parallel& parallel) {
  return for_each_block(addressing, parallel, [&](Range block) {
    return find_block(addressing, indices, block, offsets + block.begin);
  });
}

std::optional<IndexOutside> gather_by_indices(const Addressing& addressing, const Indices& indices,
                                              int64_t element_bytes, const void* source,
                                              void* target, const Parallel& parallel) {
  const int64_t bytes = addressing.slice_length * element_bytes;
  return for_each_block(addressing, parallel, [&](Range block) {
    if (addressing.slice_length == 1 && addressing.coordinates.size() == 1) {
      return with_size(bytes, [&]<typename T>(T) {
        return gather_elements(addressing, indices, block, static_cast<const T*>(source),
                               static_cast<T*>(target));
      });
    }

    int64_t offsets[kIndicesPerBlock];
    const std::optional<IndexOutside> outside = find_block(addressing, indices, block, offsets);
    if (!outside) {
      gather_slices({.slice_bytes = bytes, .indices = offsets, .index_count = block.size()}, source,
                    advance(target, block.begin * bytes), {});
    }
    return outside;
  });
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

  if (scatter.slice_length == 1 && scatter.combine == ElementOp::kAdd) {
    return with_type(scatter.type, [&]<typename T>(T) {
      for (int64_t i = 0; i < count; ++i) {
        static_cast<Wrapping<T>*>(target)[offsets[i]] +=
            static_cast<const Wrapping<T>*>(updates)[i];
      }
    });
  }

  const RowKernel combine =
      scatter.combine ? find_kernel(*scatter.combine, scatter.type) : RowKernel();
  const int64_t bytes = scatter.slice_length * bytes_of(scatter.type);
  for (int64_t i = 0; i < count; ++i) {
    void* slice = advance(target, offsets[i] * bytes);
    if (combine) {
      combine(slice, scatter.slice_length, slice, advance(updates, i * bytes));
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
