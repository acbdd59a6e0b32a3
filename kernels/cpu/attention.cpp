// A task packs one head's keys and values, then takes its queries a block at a time through both
// products, so the scores never leave the cache. A few queries read them where they lie instead.

#include "kernels/cpu/attention.h"

#include <cmath>

#include "kernels/cpu/attention_rows.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/packing.h"

namespace mini_infer::cpu {
namespace {

constexpr int64_t kBlockQueries = 8 * kTileRows;
constexpr int64_t kTasksPerThread = 3;

bool is_worth_packing(const AttentionShape& shape) {
  constexpr int64_t kFewQueries = 3;
  return shape.queries > kFewQueries;
}

// One thread's memory: a block's scores, the packed keys and the packed values.
struct Scratch {
  explicit Scratch(const AttentionShape& shape)
      : score_stride(round_up(shape.keys, kFloatsPerCacheLine) + kFloatsPerCacheLine),
        keys(std::min(shape.queries, kBlockQueries) * score_stride),
        values(keys + packed_size(shape, shape.head_size, shape.keys)),
        size(values + packed_size(shape, shape.keys, shape.value_size)) {}

  static int64_t packed_size(const AttentionShape& shape, int64_t depth, int64_t columns) {
    const int64_t floats = is_worth_packing(shape) ? PanelLayout(depth, columns).size() : 0;
    return round_up(floats, kFloatsPerCacheLine);
  }

  int64_t score_stride;
  int64_t keys;
  int64_t values;
  int64_t size;
};

class Head {
 public:
  Head(const AttentionShape& shape, const AttentionOperands& operands, int64_t index,
       int32_t worker)
      : shape_(shape),
        operands_(operands),
        batch_(index / shape.heads),
        head_(index % shape.heads),
        scratch_(shape),
        memory_(operands.workspace + worker * scratch_.size) {}

  void attend_directly(int64_t query) const {
    const Range seen = seen_by({query, query + 1});
    score_keys(query_row(query), keys(seen), shape_.scale, memory_);
    const float sum = weigh(query, memory_, seen);
    mix_values(memory_, values(seen), output_row(query));
    scale_row(output_row(query), shape_.value_size, 1 / sum);
  }

  void pack_for(Range queries) {
    packed_ = seen_by(queries);
    const MatrixView rows = keys(packed_);
    pack_matrix({rows.data, rows.columns, rows.rows, 1, rows.row_stride}, shape_.scale,
                memory_ + scratch_.keys);
    pack_matrix(values(packed_), 1, memory_ + scratch_.values);
  }

  void attend(Range queries) const {
    const Range seen = seen_by(queries);
    score_block(queries, seen);

    float sums[kBlockQueries];
    for (int64_t i = 0; i < queries.size(); ++i) {
      sums[i] = weigh(queries.begin + i, scores_from(seen.begin) + i * scratch_.score_stride, seen);
    }

    mix_block(queries, seen);
    for (int64_t i = 0; i < queries.size(); ++i) {
      scale_row(output_row(queries.begin + i), shape_.value_size, 1 / sums[i]);
    }
  }

 private:
  // The keys that any of these queries sees.
  Range seen_by(Range queries) const {
    const int64_t start = operands_.starts != nullptr ? operands_.starts[batch_] : 0;
    const int64_t count = operands_.ends != nullptr ? operands_.ends[batch_] : shape_.keys;
    const int64_t end = shape_.is_causal ? std::min(count, start + queries.end) : count;
    const int64_t begin = shape_.window > 0 ? start + queries.begin + 1 - shape_.window : 0;
    return {std::clamp<int64_t>(begin, 0, end), end};
  }

  MatrixView rows_of(const float* data, int64_t size, int64_t stride, Range rows) const {
    const int64_t key_head = head_ / shape_.heads_per_key;
    const int64_t key_heads = shape_.heads / shape_.heads_per_key;
    const int64_t corner = shape_.reads_caches
                               ? (batch_ * key_heads + key_head) * shape_.keys * stride
                               : batch_ * shape_.keys * stride + key_head * size;
    return {data + corner + rows.begin * stride, rows.size(), size, stride};
  }

  MatrixView keys(Range rows) const {
    return rows_of(operands_.key, shape_.head_size, shape_.key_stride, rows);
  }

  MatrixView values(Range rows) const {
    return rows_of(operands_.value, shape_.value_size, shape_.value_stride, rows);
  }

  const float* query_row(int64_t query) const {
    return operands_.query + (batch_ * shape_.queries + query) * shape_.query_stride +
           head_ * shape_.head_size;
  }

  float* output_row(int64_t query) const {
    const int64_t row = (batch_ * shape_.queries + query) * shape_.heads + head_;
    return operands_.output + row * shape_.value_size;
  }

  const float* mask_from(int64_t query, int64_t key) const {
    const AttentionShape::MaskStrides& strides = shape_.mask_strides;
    const int64_t offset =
        batch_ * strides.batch + head_ * strides.head + query * strides.query + key * strides.key;
    return operands_.mask != nullptr ? operands_.mask + offset : nullptr;
  }

  float* scores_from(int64_t key) const { return memory_ + (key - packed_.begin); }

  // Scores whole panels of keys, so a few more than are seen.
  void score_block(Range queries, Range seen) const {
    const PanelLayout layout(shape_.head_size, packed_.size());
    const int64_t width = tile_widths().panel;
    const Range panels{(seen.begin - packed_.begin) / width,
                       divide_up(seen.end - packed_.begin, width)};
    const Range columns = layout.columns_of(panels);

    gemm({.a = query_row(queries.begin),
          .grid = RowGrid::matrix(queries.size(), shape_.head_size, shape_.query_stride),
          .packed_b = memory_ + scratch_.keys + columns.begin * shape_.head_size,
          .columns = columns.size(),
          .output = memory_ + columns.begin,
          .output_stride = scratch_.score_stride});
  }

  // Turns a query's scores for the keys `scored` into weights, and returns their sum.
  float weigh(int64_t query, float* scores, Range scored) const {
    const Range seen = seen_by({query, query + 1});
    const float* mask = mask_from(query, seen.begin);
    float* first = scores + (seen.begin - scored.begin);

    const float sum = exponentiate_scores(
        first, seen.size(),
        {.mask = mask,
         .mask_stride = shape_.mask_strides.key,
         .soft_cap = shape_.soft_cap,
         .sink = operands_.sinks != nullptr ? operands_.sinks + head_ : nullptr});
    std::fill(scores, first, 0.0F);
    std::fill(first + seen.size(), scores + scored.size(), 0.0F);

    const bool gives_zeros =
        std::isnan(sum) &&
        (shape_.zero_nan_rows || (shape_.zero_masked_rows && hides_all(mask, seen.size())));
    if (gives_zeros || seen.size() == 0) {
      std::fill_n(first, seen.size(), 0.0F);
      return 1;
    }
    return sum;
  }

  bool hides_all(const float* mask, int64_t keys) const {
    const int64_t count = shape_.mask_strides.key == 0 ? 1 : keys;
    return mask != nullptr && std::count(mask, mask + count, -INFINITY) == count;
  }

  // Parts of panels do not follow each other, so each is then a product of its own.
  void mix_block(Range queries, Range seen) const {
    const PanelLayout layout(packed_.size(), shape_.value_size);
    const int64_t step = seen.size() == packed_.size() ? layout.panels() : 1;

    for (int64_t panel = 0; panel < layout.panels(); panel += step) {
      const Range columns = layout.columns_of({panel, panel + step});
      gemm(
          {.a = scores_from(seen.begin),
           .grid = RowGrid::matrix(queries.size(), seen.size(), scratch_.score_stride),
           .packed_b = memory_ + scratch_.values + layout.offset(panel, seen.begin - packed_.begin),
           .columns = columns.size(),
           .output = output_row(queries.begin) + columns.begin,
           .output_stride = shape_.heads * shape_.value_size});
    }
  }

  const AttentionShape& shape_;
  const AttentionOperands& operands_;
  int64_t batch_;
  int64_t head_;
  Scratch scratch_;
  float* memory_;
  Range packed_;
};

}  // namespace

int64_t AttentionShape::workspace_size(int32_t threads) const {
  return Scratch(*this).size * threads;
}

void attention(const AttentionShape& shape, const AttentionOperands& operands,
               const Parallel& parallel) {
  const int64_t heads = shape.batch * shape.heads;
  if (!is_worth_packing(shape)) {
    return parallel.for_each(heads * shape.queries, [&](int64_t task, int32_t worker) {
      Head(shape, operands, task / shape.queries, worker).attend_directly(task % shape.queries);
    });
  }
  if (heads == 0) {
    return;
  }

  // Each part of a head packs it again, so heads are cut only when there are too few.
  const int64_t blocks = divide_up(shape.queries, kBlockQueries);
  const int64_t wanted = parallel.threads() == 1 ? 1 : parallel.threads() * kTasksPerThread;
  const int64_t parts = std::min(divide_up(wanted, heads), blocks);
  const auto queries_of = [&](int64_t block) { return part_of(shape.queries, blocks, block); };

  parallel.for_each(heads * parts, [&](int64_t task, int32_t worker) {
    const Range own = part_of(blocks, parts, task % parts);
    Head head(shape, operands, task / parts, worker);
    head.pack_for({queries_of(own.begin).begin, queries_of(own.end - 1).end});
    for (int64_t block = own.begin; block < own.end; ++block) {
      head.attend(queries_of(block));
    }
  });
}

}  // namespace mini_infer::cpu
