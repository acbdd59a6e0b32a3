// With a few queries, the time goes to reading the keys and values. So they are read once, where
// they lie, for a whole group: all the queries of all the heads that share them.

#include <numeric>

#include "kernels/cpu/attention_head.h"

namespace mini_infer::cpu {
namespace {

// So many keys stay in the first cache while all of a group's rows meet them.
constexpr int64_t kBlockKeys = 16;

// A shorter part would not pay for the threads' waiting for each other.
constexpr int64_t kFewestKeysInPart = 128;

int64_t count_groups(const AttentionShape& shape) {
  return shape.batch * shape.heads / shape.heads_per_key;
}

// A few groups are cut along their keys, so that every thread gets as many parts.
int64_t most_parts(const AttentionShape& shape, int32_t threads) {
  const int64_t groups = count_groups(shape);
  return groups >= 4 * int64_t{threads} ? 1 : threads / std::gcd(groups, int64_t{threads});
}

// What a group keeps in the workspace, in floats: its scores, their sums and each part's results.
struct GroupMemory {
  GroupMemory(const AttentionShape& shape, int64_t parts)
      : rows(shape.heads_per_key * shape.queries),
        sums(rows * score_stride_of(shape)),
        results(sums + round_up(rows, kFloatsPerCacheLine)),
        part_size(round_up(rows * shape.value_size, kFloatsPerCacheLine)),
        size(results + parts * part_size) {}

  int64_t rows;
  int64_t sums;
  int64_t results;
  int64_t part_size;
  int64_t size;
};

class Group {
 public:
  Group(const AttentionShape& shape, const AttentionOperands& operands, int64_t index,
        int64_t parts)
      : shape_(shape),
        operands_(operands),
        first_head_(index * shape.heads_per_key),
        parts_(parts),
        layout_(shape, parts),
        memory_(operands.workspace + index * layout_.size),
        shared_(shape, operands, first_head_),
        seen_(shared_.seen_by({0, shape.queries})) {}

  void score(int64_t part) const {
    for (Range tile = first_tile(); tile.size() > 0; tile = next_tile(tile)) {
      const float* queries[kRowsTogether];
      for (int64_t row = tile.begin; row < tile.end; ++row) {
        queries[row - tile.begin] = head_of(row).query_row(row % shape_.queries);
      }
      const Range keys = keys_of(part);
      score_keys({queries, static_cast<size_t>(tile.size())}, shared_.keys(keys), shape_.scale,
                 scores_from(tile.begin, keys.begin), score_stride_of(shape_));
    }
  }

  void weigh(int64_t row) const {
    memory_[layout_.sums + row] =
        head_of(row).weigh(row % shape_.queries, scores_from(row, seen_.begin), seen_);
  }

  void mix(int64_t part) const {
    float* results = results_of(part);
    std::fill_n(results, layout_.rows * shape_.value_size, 0.0F);

    const Range keys = keys_of(part);
    for (int64_t key = keys.begin; key < keys.end; key += kBlockKeys) {
      const MatrixView values = shared_.values({key, std::min(key + kBlockKeys, keys.end)});
      for (Range tile = first_tile(); tile.size() > 0; tile = next_tile(tile)) {
        mix_values(
            {scores_from(tile.begin, key), tile.size(), values.rows, score_stride_of(shape_)},
            values, results + tile.begin * shape_.value_size);
      }
    }
  }

  void finish() const {
    for (int64_t row = 0; row < layout_.rows; ++row) {
      float* output = head_of(row).output_row(row % shape_.queries);
      std::copy_n(results_of(0) + row * shape_.value_size, shape_.value_size, output);
      for (int64_t part = 1; part < parts_; ++part) {
        const float* more = results_of(part) + row * shape_.value_size;
        std::transform(more, more + shape_.value_size, output, output, std::plus());
      }
      scale_row(output, shape_.value_size, 1 / memory_[layout_.sums + row]);
    }
  }

 private:
  AttentionHead head_of(int64_t row) const {
    return {shape_, operands_, first_head_ + row / shape_.queries};
  }

  Range first_tile() const { return next_tile({0, 0}); }
  Range next_tile(Range tile) const {
    return {tile.end, std::min(tile.end + kRowsTogether, layout_.rows)};
  }

  Range keys_of(int64_t part) const {
    const Range own = part_of(seen_.size(), parts_, part);
    return {seen_.begin + own.begin, seen_.begin + own.end};
  }

  float* scores_from(int64_t row, int64_t key) const {
    return memory_ + row * score_stride_of(shape_) + (key - seen_.begin);
  }

  float* results_of(int64_t part) const {
    return memory_ + layout_.results + part * layout_.part_size;
  }

  const AttentionShape& shape_;
  const AttentionOperands& operands_;
  int64_t first_head_;
  int64_t parts_;
  GroupMemory layout_;
  float* memory_;
  AttentionHead shared_;
  Range seen_;
};

}  // namespace

int64_t few_queries_workspace_size(const AttentionShape& shape, int32_t threads) {
  return count_groups(shape) * GroupMemory(shape, most_parts(shape, threads)).size;
}

void attend_few_queries(const AttentionShape& shape, const AttentionOperands& operands,
                        const Parallel& parallel) {
  const int64_t groups = count_groups(shape);
  const int64_t rows = shape.heads_per_key * shape.queries;
  if (groups * rows == 0) {
    return;
  }

  const int64_t keys = AttentionHead(shape, operands, 0).seen_by({0, shape.queries}).size();
  const int64_t parts =
      std::clamp<int64_t>(keys / kFewestKeysInPart, 1, most_parts(shape, parallel.threads()));
  const auto group = [&](int64_t index) { return Group(shape, operands, index, parts); };

  if (parts == 1) {
    return parallel.for_each(groups, [&](int64_t index, int32_t /*worker*/) {
      const Group whole = group(index);
      whole.score(0);
      for (int64_t row = 0; row < rows; ++row) {
        whole.weigh(row);
      }
      whole.mix(0);
      whole.finish();
    });
  }

  parallel.for_each(groups * parts,
                    [&](int64_t task, int32_t) { group(task / parts).score(task % parts); });
  parallel.for_each(groups * rows,
                    [&](int64_t task, int32_t) { group(task / rows).weigh(task % rows); });
  parallel.for_each(groups * parts,
                    [&](int64_t task, int32_t) { group(task / parts).mix(task % parts); });
  for (int64_t index = 0; index < groups; ++index) {
    group(index).finish();
  }
}

}  // namespace mini_infer::cpu
