#include "plugin_packs/common/fusion/cached_attention.h"

#include "kernels/cpu/attention.h"
#include "kernels/cpu/rotary.h"
#include "kernels/cpu/sizes.h"
#include "mini_infer/sdk/state.h"
#include "plugin_packs/common/cpu/glue.h"
#include "plugin_packs/common/onnx/attention.h"
#include "plugin_packs/common/onnx/indexing.h"
#include "plugin_packs/cpu_matmul/caches.h"

namespace mini_infer::cpu {
namespace {

using Cached = fusion::CachedAttentionParam;
using fusion::kKey;
using fusion::kMask;
using fusion::kQuery;
using fusion::kValue;

// Copies heads, and turns them by their tokens' angles if the node has any.
class HeadTurner {
 public:
  // `table_rows` has room for each token of the batch.
  HeadTurner(const sdk::Call& call, const Cached& param, int64_t* table_rows)
      : rotation_{param.head_size, 0, param.interleaved}, table_rows_(table_rows) {
    const sdk::Tensor query = call.input(kQuery);
    std::fill_n(table_rows, query.size(0, 2), 0);
    if (!call.has_input(Cached::kCosines)) {
      return;
    }

    const sdk::Tensor cosines = call.input(Cached::kCosines);
    rotation_.pairs = cosines.dim(-1);
    cosines_ = cosines.data<float>();
    sines_ = call.input(Cached::kSines).data<float>();

    const bool has_positions = call.has_input(Cached::kPositions);
    const sdk::Tensor by_token = has_positions ? call.input(Cached::kPositions) : cosines;
    const onnx_ops::RotaryTokens tokens(by_token);
    for (int64_t index = 0; index < query.size(0, 2); ++index) {
      const int64_t row = index / query.dim(1) * tokens.sequence_stride +
                          index % query.dim(1) * tokens.token_stride;
      table_rows[index] =
          has_positions ? onnx_ops::checked_index(by_token.data<int64_t>()[row], cosines.dim(0))
                        : row;
    }
  }

  void turn(int64_t token, const float* head, float* result) const {
    const int64_t angles = table_rows_[token] * rotation_.pairs;
    rotation_.apply(head, cosines_ + angles, sines_ + angles, result);
  }

 private:
  Rotation rotation_;
  const int64_t* table_rows_;
  const float* cosines_ = nullptr;
  const float* sines_ = nullptr;
};

// The workspace, in floats.
struct CacheScratch {
  CacheScratch(const AttentionShape& shape, int32_t threads)
      : queries(round_up(shape.workspace_size(threads), kFloatsPerCacheLine)),
        table_rows(queries + round_up(shape.batch * shape.queries * shape.query_stride, 2)),
        lengths(table_rows + 2 * shape.batch * shape.queries),
        size(lengths + 2 * shape.batch) {}

  int64_t queries;
  int64_t table_rows;
  int64_t lengths;
  int64_t size;
};

struct CachedAttention : sdk::CPUPlugin<CachedAttention, Cached> {
  // Any other type would be converted on its way, the whole cache with it.
  static bool accept(sdk::Node node) { return node.output().dtype() == sdk::DataType::kFloat32; }

  static void initialize(const sdk::Setup& setup) { Cached::offer_growth(setup); }

  AttentionShape configure(const sdk::Setup& setup) const {
    const sdk::Tensor keys = setup.output(Cached::kPresentKeys);
    const sdk::Tensor values = setup.output(Cached::kPresentValues);
    const int64_t size = param().head_size;
    AttentionShape shape{.batch = keys.dim(0),
                         .heads = param().heads,
                         .queries = setup.input(kQuery).dim(1),
                         .keys = std::min(keys.dim(2), values.dim(2)),
                         .head_size = size,
                         .value_size = size,
                         .query_stride = param().heads * size,
                         .key_stride = size,
                         .value_stride = size,
                         .scale = param().scale,
                         .zero_nan_rows = param().zero_nan_rows,
                         .zero_masked_rows = param().zero_masked_rows,
                         .key_room = keys.dim(2),
                         .value_room = values.dim(2),
                         .heads_per_key = param().heads / keys.dim(1),
                         .is_causal = param().is_causal,
                         .window = param().window,
                         .soft_cap = param().soft_cap};
    if (setup.has_input(kMask)) {
      const auto [batch, head, query, key] = fusion::mask_strides(setup.input(kMask));
      shape.mask_strides = {batch, head, query, key};
    }

    Cached::offer_to_keep_buffers(setup);
    setup.reserve_workspace(CacheScratch(shape, setup.thread_count()).size * sizeof(float));
    return shape;
  }

  void enqueue(const sdk::Call& call, const AttentionShape& shape) const {
    const CacheScratch scratch(shape, call.thread_count());
    auto* workspace = call.workspace<float>();
    const auto [starts, ends] =
        find_lengths(call, shape, reinterpret_cast<int32_t*>(workspace + scratch.lengths));

    const HeadTurner turner(call, param(),
                            reinterpret_cast<int64_t*>(workspace + scratch.table_rows));
    append(call, shape, turner, starts, workspace + scratch.queries);

    attention(shape,
              {.query = workspace + scratch.queries,
               .key = call.output(Cached::kPresentKeys).data<float>(),
               .value = call.output(Cached::kPresentValues).data<float>(),
               .mask = optional_floats(call, kMask),
               .output = call.output().data<float>(),
               .workspace = workspace,
               .starts = starts,
               .ends = ends,
               .sinks = optional_floats(call, Cached::kSinks)},
              parallel_of(call));
  }

 private:
  static std::pair<const int32_t*, const int32_t*> find_lengths(const sdk::Call& call,
                                                                const AttentionShape& shape,
                                                                int32_t* scratch) {
    const int64_t past_room = call.input(Cached::kPastKeys).dim(2);
    if (call.has_input(Cached::kStarts)) {
      const int64_t most =
          call.has_input(kMask) ? std::min(shape.keys, call.input(kMask).dim(3)) : shape.keys;
      return {checked_lengths(call, Cached::kStarts,
                              std::min({most, past_room, shape.keys - shape.queries})),
              checked_lengths(call, Cached::kEnds, most)};
    }

    const int64_t* live = sdk::live_length(call, Cached::kPastKeys);
    const int64_t past = live != nullptr ? *live : past_room;
    sdk::require(past + shape.queries <= INT32_MAX, "the cache is too long");
    std::fill_n(scratch, shape.batch, past);
    std::fill_n(scratch + shape.batch, shape.batch, past + shape.queries);
    return {scratch, scratch + shape.batch};
  }

  // Fills the caches, and writes the queries as dense rows.
  void append(const sdk::Call& call, const AttentionShape& shape, const HeadTurner& turner,
              const int32_t* starts, float* queries) const {
    const CacheUpdate<float> keys(call, Cached::kPastKeys, Cached::kPresentKeys);
    const CacheUpdate<float> values(call, Cached::kPastValues, Cached::kPresentValues);
    const int64_t key_heads = shape.heads / shape.heads_per_key;
    const int64_t size = shape.head_size;

    const std::array operands = {call.input(kQuery), call.input(kKey), call.input(kValue)};
    const auto head_of = [&](int operand, int64_t token, int64_t head) {
      return operands[operand].data<float>() + token * operands[operand].dim(2) +
             param().offsets[operand] + head * size;
    };

    const auto append_group = [&](int64_t group) {
      const int64_t sequence = group / key_heads;
      const int64_t key_head = group % key_heads;
      float* key = keys.make_room(group, starts[sequence], shape.queries);
      float* value = values.make_room(group, starts[sequence], shape.queries);

      for (int64_t i = 0; i < shape.queries; ++i) {
        const int64_t token = sequence * shape.queries + i;
        turner.turn(token, head_of(kKey, token, key_head), key + i * size);
        std::copy_n(head_of(kValue, token, key_head), size, value + i * size);

        const int64_t first = key_head * shape.heads_per_key;
        for (int64_t head = first; head < first + shape.heads_per_key; ++head) {
          turner.turn(token, head_of(kQuery, token, head),
                      queries + token * shape.query_stride + head * size);
        }
      }
    };

    const int64_t grain = kCacheElementsPerTask / (keys.cost(shape.queries) + 1);
    parallel_of(call).for_ranges(shape.batch * key_heads, grain, [&](int64_t begin, int64_t end) {
      for (int64_t group = begin; group < end; ++group) {
        append_group(group);
      }
    });
  }
};

MINI_INFER_ON_LOAD fusion::register_cached_attention(fusion::kCpu);
REGISTER_PLUGIN(CachedAttention, fusion::kCpu.domain, fusion::kCachedAttention);

}  // namespace
}  // namespace mini_infer::cpu
