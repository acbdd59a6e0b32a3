#include "kernels/cuda/device/numeric.cuh"
#include "kernels/cuda/device/ranking.cuh"
#include "kernels/cuda/top_k.h"

namespace mini_infer::cuda {
namespace {

// Up to here, comparing each element with every other is faster than sorting.
constexpr int64_t kLongestComparedLine = 128;

// A line is the elements along the axis.
template <typename T>
struct Lines {
  using Key = std::conditional_t<sizeof(T) == 8, __uint128_t, uint64_t>;

  TopK top;

  __device__ int64_t offset(int line, int index, int64_t length) const {
    const int inner = top.shape.inner;
    return (line / inner * length + index) * inner + line % inner;
  }

  __device__ T element(int line, int index) const {
    return static_cast<const T*>(top.x)[offset(line, index, top.shape.length)];
  }

  __device__ Key operator()(int line, int index) const {
    const auto bits = ordered_bits(static_cast<Compute<T>>(element(line, index)));
    return make_key(top.largest ? bits : ~bits, index);
  }

  __device__ void write(int line, int place, int index) const {
    const int64_t to = offset(line, place, top.k);
    if (top.values != nullptr) {
      static_cast<T*>(top.values)[to] = element(line, index);
    }
    if (top.indices != nullptr) {
      top.indices[to] = index;
    }
  }
};

// An element's place is the number of those that come before it.
template <typename T>
__global__ void compare_all_kernel(int count, Lines<T> lines) {
  wait_for_previous_kernel();
  const int position = global_thread_index();
  if (position >= count) {
    return;
  }
  const int length = lines.top.shape.length;
  const int line = position / length;
  const auto own = lines(line, position % length);

  int place = 0;
  for (int other = 0; other < length; ++other) {
    place += lines(line, other) > own;
  }
  if (place < lines.top.k) {
    lines.write(line, place, position % length);
  }
}

template <typename T>
__global__ void write_best_kernel(int count, Lines<T> lines, const typename Lines<T>::Key* best) {
  wait_for_previous_kernel();
  const int k = lines.top.k;
  if (const int position = global_thread_index(); position < count) {
    lines.write(position / k, position % k, index_of(best[position]));
  }
}

int64_t line_count(const TopK& top) {
  return top.shape.outer * top.shape.inner;
}

template <typename T>
Ranking<typename Lines<T>::Key> ranking_of(const TopK& top, Scratch& scratch) {
  return {line_count(top), top.shape.length, top.k, scratch};
}

}  // namespace

size_t workspace_bytes(const TopK& top) {
  Scratch scratch;
  if (top.shape.length > kLongestComparedLine) {
    dispatch_number(top.type, [&]<typename T>(T) { ranking_of<T>(top, scratch); });
  }
  return scratch.bytes();
}

void top_k(const TopK& top, cudaStream_t stream) {
  dispatch_number(top.type, [&]<typename T>(T) {
    const Lines<T> lines{top};
    if (top.shape.length <= kLongestComparedLine) {
      const int count = to_index(line_count(top) * top.shape.length);
      return launch(compare_all_kernel<T>, thread_per_item(count), stream, count, lines);
    }

    Scratch scratch(top.workspace);
    const auto ranking = ranking_of<T>(top, scratch);
    ranking.run(lines, stream);

    const int count = to_index(line_count(top) * top.k);
    launch(write_best_kernel<T>, thread_per_item(count), stream, count, lines,
           ranking.result().keys);
  });
}

}  // namespace mini_infer::cuda
