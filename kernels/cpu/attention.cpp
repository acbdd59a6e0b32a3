// A task packs one head's keys and values, then takes its queries a block at a time through both
// products, so the scores never leave the cache.

#include "kernels/cpu/attention.h"

#include "kernels/cpu/attention_head.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/packing.h"

namespace mini_infer::cpu {
namespace {

constexpr int64_t kBlockQueries = 8 * kTileRows;

bool is_worth_packing(const AttentionShape& shape) {
  constexpr int64_t kFewQueries = 3;
  return shape.queries > kFewQueries;
}

// One thread's memory: a block's scores, the packed keys and the packed values.
struct Scratch {
  explicit Scratch(const AttentionShape& shape)
      : score_stride(score_stride_of(shape)),
        keys(std::min(shape.queries, kBlockQueries) * score_stride),
        values(keys + packed_size(shape.head_size, shape.keys)),
        size(values + packed_size(shape.keys, shape.value_size)) {}

  static int64_t packed_size(int64_t depth, int64_t columns) {
    return round_up(PanelLayout(depth, columns).size(), kFloatsPerCacheLine);
  }

  int64_t score_stride;
  int64_t keys;
  int64_t values;
  int64_t size;
};

class PackedHead : AttentionHead {
 public:
  PackedHead(const AttentionShape& shape, const AttentionOperands& operands, int64_t index,
             int32_t worker)
      : AttentionHead(shape, operands, index),
        shape_(shape),
        scratch_(shape),
        memory_(operands.workspace + worker * scratch_.size) {}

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
  Scratch scratch_;
  float* memory_;
  Range packed_;
};

}  // namespace

int64_t AttentionShape::workspace_size(int32_t threads) const {
  return is_worth_packing(*this) ? Scratch(*this).size * threads
                                 : few_queries_workspace_size(*this, threads);
}

int64_t AttentionShape::parts_per_head(int64_t blocks, int32_t threads) const {
  // Packing takes about as long as so many queries. Causal parts are unequal, so they need slack.
  constexpr int64_t kQueriesPerPacking = 32;
  const auto cost = [&](int64_t parts) {
    const int64_t turns = divide_up(batch * heads * parts, threads) + (is_causal ? 1 : 0);
    return turns * (divide_up(blocks, parts) * queries / blocks + kQueriesPerPacking);
  };

  int64_t best = 1;
  for (int64_t parts = 2; threads > 1 && parts <= std::min<int64_t>(blocks, 4 * threads); ++parts) {
    best = cost(parts) < cost(best) ? parts : best;
  }
  return best;
}

void attention(const AttentionShape& shape, const AttentionOperands& operands,
               const Parallel& parallel) {
  const int64_t heads = shape.batch * shape.heads;
  if (!is_worth_packing(shape)) {
    return attend_few_queries(shape, operands, parallel);
  }
  if (heads == 0) {
    return;
  }

  const int64_t blocks = divide_up(shape.queries, kBlockQueries);
  const int64_t parts = shape.parts_per_head(blocks, parallel.threads());
  const auto queries_of = [&](int64_t block) { return part_of(shape.queries, blocks, block); };

  parallel.for_each(heads * parts, [&](int64_t task, int32_t worker) {
    const Range own = part_of(blocks, parts, task % parts);
    PackedHead head(shape, operands, task / parts, worker);
    head.pack_for({queries_of(own.begin).begin, queries_of(own.end - 1).end});
    for (int64_t block = own.begin; block < own.end; ++block) {
      head.attend(queries_of(block));
    }
  });
}

}  // namespace mini_infer::cpu
