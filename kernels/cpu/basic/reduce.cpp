#include "kernels/cpu/basic/reduce.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>

#include "kernels/cpu/basic/copy.h"
#include "kernels/cpu/sizes.h"

namespace mini_infer::cpu {
namespace {

// So many partial results are kept at once.
constexpr int64_t kBlock = 512;

// Calls visit(outer, column, width) for strips of up to kBlock columns.
void for_each_strip(const AxisView& view, const Parallel& parallel,
                    const std::function<void(int64_t, int64_t, int64_t)>& visit) {
  constexpr int64_t kElementsPerTask = 8192;
  const int64_t strips = divide_up(view.inner, kBlock);
  const int64_t grain = kElementsPerTask / (view.length * std::min(view.inner, kBlock) + 1);
  parallel.for_ranges(view.outer * strips, grain, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t column = strips == 1 ? 0 : task % strips * kBlock;
      visit(strips == 1 ? task : task / strips, column, std::min(kBlock, view.inner - column));
    }
  });
}

using FloatFold = float (*)(const float*, int64_t);

FloatFold float_fold(const Reduction& reduction, const AxisView& view) {
  if (reduction.type != ScalarType::kFloat32 || view.inner != 1) {
    return nullptr;
  }
  switch (reduction.combine) {
    case ElementOp::kAdd:
      return sum_of;
    case ElementOp::kMax:
      return max_of;
    case ElementOp::kMin:
      return min_of;
    default:
      return nullptr;
  }
}

// Narrow rows are combined many at a time, as one wide row, which is then folded in halves. So the
// row kernels always have whole vectors to work on, and long sums stay accurate.
class StripReducer {
 public:
  StripReducer(const Reduction& reduction, const AxisView& view)
      : view_(view),
        bytes_(bytes_of(reduction.type)),
        rows_at_once_(std::clamp<int64_t>(kBlock / view.inner, 1, view.length)),
        combine_(find_kernel(reduction.combine, reduction.type)),
        prepare_(reduction.prepare ? find_kernel(*reduction.prepare, reduction.type) : RowKernel()),
        float_fold_(float_fold(reduction, view)) {}

  void run(const void* input, int64_t width, void* output) const {
    if (float_fold_ != nullptr && !prepare_) {
      *static_cast<float*>(output) = float_fold_(static_cast<const float*>(input), view_.length);
      return;
    }

    alignas(64) double partial[kBlock];
    const int64_t stretch = rows_at_once_ * kStepsPerStretch;
    accumulate(input, {0, std::min(stretch, view_.length)}, width, partial);
    for (int64_t row = stretch; row < view_.length; row += stretch) {
      alignas(64) double more[kBlock];
      const Range rows{row, std::min(row + stretch, view_.length)};
      accumulate(input, rows, width, more);
      combine_(partial, std::min(rows_at_once_, rows.size()) * width, partial, more);
    }

    for (int64_t rows = rows_at_once_; rows > 1; rows -= rows / 2) {
      const int64_t half = rows / 2;
      combine_(partial, half * width, partial, advance(partial, (rows - half) * width * bytes_));
    }
    std::memcpy(output, partial, width * bytes_);
  }

 private:
  static constexpr int64_t kStepsPerStretch = 512;

  void accumulate(const void* input, Range rows, int64_t width, void* partial) const {
    alignas(64) double prepared[kBlock];
    for (int64_t row = rows.begin; row < rows.end; row += rows_at_once_) {
      const int64_t count = std::min(rows_at_once_, rows.end - row) * width;
      const void* next = advance(input, row * view_.inner * bytes_);
      if (prepare_) {
        prepare_(prepared, count, next);
        next = prepared;
      }
      if (row == rows.begin) {
        std::memcpy(partial, next, count * bytes_);
      } else {
        combine_(partial, count, partial, next);
      }
    }
  }

  AxisView view_;
  int64_t bytes_;
  int64_t rows_at_once_;
  RowKernel combine_;
  RowKernel prepare_;
  FloatFold float_fold_;
};

// Rows too short to fill a vector are reduced many at once, a column at a time.
void reduce_short_rows(const Reduction& reduction, const AxisView& view, const void* input,
                       void* output, const Parallel& parallel) {
  const int64_t bytes = bytes_of(reduction.type);
  const RowKernel combine = find_kernel(reduction.combine, reduction.type);
  const RowKernel prepare =
      reduction.prepare ? find_kernel(*reduction.prepare, reduction.type) : RowKernel();
  const std::vector<LoopAxis> down = {{view.outer, {1, view.length}}};
  const StridedLoop rows(down);

  parallel.for_ranges(view.outer, 4 * kBlock, [&](int64_t begin, int64_t end) {
    alignas(64) double column[kBlock];
    for (int64_t first = begin; first < end; first += kBlock) {
      const int64_t count = std::min(kBlock, end - first);
      void* results = advance(output, first * bytes);
      for (int64_t i = 0; i < view.length; ++i) {
        void* values = i == 0 ? results : column;
        collect(rows, 1, first, first + count, bytes, advance(input, i * bytes), values);
        if (prepare) {
          prepare(values, count, values);
        }
        if (i > 0) {
          combine(results, count, results, column);
        }
      }
    }
  });
}

// The output arrives with each column's largest element.
template <typename T>
void log_sum_exp_of_strip(ScalarType type, const AxisView& view, int64_t width, const T* input,
                          T* output) {
  const RowKernel exponential = find_kernel(ElementOp::kExpOfDifference, type);
  const RowKernel add = find_kernel(ElementOp::kAdd, type);
  const int64_t rows_at_once = std::clamp<int64_t>(kBlock / view.inner, 1, view.length);

  T shifts[kBlock];
  T terms[kBlock];
  T sums[kBlock];
  for (int64_t i = 0; i < rows_at_once * width; ++i) {
    shifts[i] = i >= width ? shifts[i - width] : std::isfinite(output[i]) ? output[i] : 0;
    sums[i] = 0;
  }

  for (int64_t row = 0; row < view.length; row += rows_at_once) {
    const int64_t count = std::min(rows_at_once, view.length - row) * width;
    exponential(terms, count, input + row * view.inner, shifts);
    add(sums, count, sums, terms);
  }

  for (int64_t column = 0; column < width; ++column) {
    double total = 0;
    for (int64_t row = 0; row < rows_at_once; ++row) {
      total += sums[row * width + column];
    }
    output[column] = static_cast<T>(std::log(total) + shifts[column]);
  }
}

// Each row of the output is the one before it, combined with a row of the input.
template <typename T, typename Combine>
void scan_strip(const Scan& kind, const AxisView& view, int64_t width, const T* input, T* output,
                Combine combine) {
  const int64_t stride = kind.reverse ? -view.inner : view.inner;
  const int64_t first = kind.reverse ? (view.length - 1) * view.inner : 0;
  input += first;
  output += first;
  if (kind.exclusive) {
    std::fill_n(output, width, kind.multiplies ? 1 : 0);
  } else {
    std::copy_n(input, width, output);
    input += stride;
  }

  // A single total stays in a register.
  T total = *output;
  for (int64_t left = view.length - 1; left > 0; --left, input += stride, output += stride) {
    if (width == 1) {
      output[stride] = total = combine(total, *input);
      continue;
    }
#pragma omp simd
    for (int64_t i = 0; i < width; ++i) {
      output[stride + i] = combine(output[i], input[i]);
    }
  }
}

// An unsigned integer that orders as the element does, with NaN on top.
template <typename T>
uint64_t rank_of(T value) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  if constexpr (std::is_floating_point_v<T>) {
    // Adding zero makes -0 equal to +0.
    const auto bits = std::bit_cast<uint64_t>(static_cast<double>(value) + 0.0);
    return std::isnan(value) ? ~uint64_t{0} : (bits & kSign) != 0 ? ~bits : bits | kSign;
  } else {
    return static_cast<uint64_t>(+value) ^ (std::is_signed_v<T> ? kSign : 0);
  }
}

template <typename T>
void arg_extremum_of_strip(const Extremum& kind, const AxisView& view, int64_t width,
                           const T* input, int64_t* output) {
  uint64_t best[kBlock];
  for (int64_t step = 0; step < view.length; ++step) {
    const int64_t row = kind.last_of_equals ? view.length - 1 - step : step;
    for (int64_t i = 0; i < width; ++i) {
      const T value = input[row * view.inner + i];
      const uint64_t rank = kind.largest || std::isnan(value) ? rank_of(value) : ~rank_of(value);
      if (step == 0 || rank > best[i]) {
        best[i] = rank;
        output[i] = row;
      }
    }
  }
}

// Two passes, of which the first is vectorised, are faster than one that is not.
int64_t arg_extremum_of_floats(const Extremum& kind, const float* values, int64_t count) {
  const float best = kind.largest ? max_of(values, count) : min_of(values, count);
  const int64_t step = kind.last_of_equals ? -1 : 1;
  int64_t index = kind.last_of_equals ? count - 1 : 0;
  while (values[index] != best && !std::isnan(values[index])) {
    index += step;
  }
  return index;
}

struct Candidate {
  uint64_t rank;
  int64_t index;

  bool operator<(const Candidate& other) const {
    return rank != other.rank ? rank > other.rank : index < other.index;
  }
};

// Leaves the best k of the elements in order at the front.
template <typename T>
void select_best(const T* elements, const AxisView& view, bool largest, int64_t k,
                 Candidate* candidates) {
  constexpr int64_t kFewForAHeap = 16;
  const uint64_t flip = largest ? 0 : ~uint64_t{0};
  const auto [outer, length, stride] = view;
  const int64_t listed = k * kFewForAHeap < length ? k : length;
  for (int64_t i = 0; i < listed; ++i) {
    candidates[i] = {rank_of(elements[i * stride]) ^ flip, i};
  }

  if (listed == length) {
    std::nth_element(candidates, candidates + k, candidates + length);
  } else {
    // The worst of the best is on top, and most elements are only compared with it.
    std::make_heap(candidates, candidates + k);
    for (int64_t i = k; i < length; ++i) {
      if (const uint64_t rank = rank_of(elements[i * stride]) ^ flip; rank > candidates[0].rank) {
        std::pop_heap(candidates, candidates + k);
        candidates[k - 1] = {rank, i};
        std::push_heap(candidates, candidates + k);
      }
    }
  }
  std::sort(candidates, candidates + k);
}

}  // namespace

void fill_with_identity(const Reduction& reduction, void* output, int64_t count) {
  with_type(reduction.type, [&]<typename T>(T identity) {
    using Limits = std::numeric_limits<T>;
    const T highest = reduction.type == ScalarType::kBool ? T(1) : Limits::max();
    if (reduction.combine == ElementOp::kMultiply) {
      identity = 1;
    } else if (reduction.combine == ElementOp::kMax) {
      identity = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
    } else if (reduction.combine == ElementOp::kMin) {
      identity = Limits::has_infinity ? Limits::infinity() : highest;
    }
    fill(&identity, sizeof(T), output, count, {});
  });
}

void reduce(const Reduction& reduction, const AxisView& view, const void* input, void* output,
            const Parallel& parallel) {
  if (view.length == 0 || view.inner == 0) {
    return fill_with_identity(reduction, output, view.outer * view.inner);
  }
  constexpr int64_t kShortRow = 12;
  if (view.inner == 1 && view.length <= kShortRow) {
    return reduce_short_rows(reduction, view, input, output, parallel);
  }
  const StripReducer reducer(reduction, view);
  const int64_t bytes = bytes_of(reduction.type);
  for_each_strip(view, parallel, [&](int64_t outer, int64_t column, int64_t width) {
    reducer.run(advance(input, (outer * view.length * view.inner + column) * bytes), width,
                advance(output, (outer * view.inner + column) * bytes));
  });
}

void log_sum_exp(ScalarType type, const AxisView& view, const void* input, void* output,
                 const Parallel& parallel) {
  reduce({type, ElementOp::kMax}, view, input, output, parallel);
  if (view.length == 0) {
    return;
  }
  for_each_strip(view, parallel, [&](int64_t outer, int64_t column, int64_t width) {
    const auto run = [&]<typename T>(T) {
      log_sum_exp_of_strip(type, view, width,
                           static_cast<const T*>(input) + outer * view.length * view.inner + column,
                           static_cast<T*>(output) + outer * view.inner + column);
    };
    type == ScalarType::kFloat32 ? run(float{}) : run(double{});
  });
}

void scan(const Scan& kind, const AxisView& view, const void* input, void* output,
          const Parallel& parallel) {
  if (view.length == 0) {
    return;
  }
  for_each_strip(view, parallel, [&](int64_t outer, int64_t column, int64_t width) {
    const int64_t offset = outer * view.length * view.inner + column;
    with_type(kind.type, [&]<typename T>(T) {
      const auto run = [&](auto combine) {
        scan_strip(kind, view, width, static_cast<const Wrapping<T>*>(input) + offset,
                   static_cast<Wrapping<T>*>(output) + offset, combine);
      };
      kind.multiplies ? run([](auto a, auto b) { return 1U * a * b; }) : run(std::plus());
    });
  });
}

void list_ranks(ScalarType type, const void* input, int64_t count, uint64_t* ranks) {
  with_type(type, [&]<typename T>(T) {
    std::transform(static_cast<const T*>(input), static_cast<const T*>(input) + count, ranks,
                   rank_of<T>);
  });
}

void arg_extremum(const Extremum& kind, const AxisView& view, const void* input, int64_t* output,
                  const Parallel& parallel) {
  for_each_strip(view, parallel, [&](int64_t outer, int64_t column, int64_t width) {
    const int64_t offset = outer * view.length * view.inner + column;
    int64_t* indices = output + outer * view.inner + column;
    if (kind.type == ScalarType::kFloat32 && view.inner == 1) {
      *indices =
          arg_extremum_of_floats(kind, static_cast<const float*>(input) + offset, view.length);
      return;
    }
    with_type(kind.type, [&]<typename T>(T) {
      arg_extremum_of_strip(kind, view, width, static_cast<const T*>(input) + offset, indices);
    });
  });
}

int64_t top_k_workspace_bytes(const AxisView& view, int32_t threads) {
  return view.length * threads * static_cast<int64_t>(sizeof(Candidate));
}

void top_k(const Extremum& kind, const AxisView& view, int64_t k, const void* input, void* values,
           int64_t* indices, void* workspace, const Parallel& parallel) {
  const int64_t bytes = bytes_of(kind.type);
  parallel.for_each(k == 0 ? 0 : view.outer * view.inner, [&](int64_t line, int32_t worker) {
    const int64_t from = line / view.inner * view.length * view.inner + line % view.inner;
    const int64_t to = line / view.inner * k * view.inner + line % view.inner;

    Candidate* candidates = static_cast<Candidate*>(workspace) + worker * view.length;
    with_type(kind.type, [&]<typename T>(T) {
      select_best(static_cast<const T*>(input) + from, view, kind.largest, k, candidates);
    });

    for (int64_t i = 0; i < k; ++i) {
      const int64_t index = candidates[i].index;
      if (indices != nullptr) {
        indices[to + i * view.inner] = index;
      }
      std::memcpy(advance(values, (to + i * view.inner) * bytes),
                  advance(input, (from + index * view.inner) * bytes), bytes);
    }
  });
}

}  // namespace mini_infer::cpu
