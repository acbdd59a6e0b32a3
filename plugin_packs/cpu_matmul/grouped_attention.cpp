// AppendToCache and GroupedAttention.
#include "plugin_packs/common/onnx/grouped_attention.h"
#include "kernels/cpu/attention.h"
#include "plugin_packs/common/cpu/glue.h"
#include "plugin_packs/cpu_matmul/caches.h"

namespace mini_infer::cpu {
namespace {

struct AppendToCache : sdk::CPUPlugin<AppendToCache, onnx_ops::AppendToCacheParam> {
  using Types = sdk::TypeList<float, sdk::Half, sdk::BFloat16>;

  // The precision does not narrow a cache here, since attention would have to widen it again.
  static void formats(sdk::Formats& formats) {
    if (formats.dtype() == formats.node().output().dtype()) {
      formats.add();
    }
  }

  static void configure(const sdk::Setup& setup) { Param::offer_to_keep_buffer(setup); }

  template <class T>
  void enqueue(const sdk::Call& call) const {
    const int64_t heads = call.output().dim(1);
    const int64_t size = call.output().dim(3);
    const int64_t count = call.input(Param::kEntries).dim(1);
    const CacheUpdate<T> cache(call, Param::kPast, 0);
    const int32_t* starts = checked_lengths(
        call, Param::kStarts, std::min(cache.past_room(), call.output().dim(2) - count));
    const T* entries = call.input(Param::kEntries).data<T>();

    const auto append = [&](int64_t head) {
      const int64_t sequence = head / heads;
      T* first_new = cache.make_room(head, starts[sequence], count);
      for (int64_t i = 0; i < count; ++i) {
        const int64_t entry = (sequence * count + i) * heads + head % heads;
        std::copy_n(entries + entry * size, size, first_new + i * size);
      }
    };

    const int64_t grain = kCacheElementsPerTask / (cache.cost(count) + 1);
    parallel_of(call).for_ranges(call.output().size(0, 2), grain, [&](int64_t begin, int64_t end) {
      for (int64_t head = begin; head < end; ++head) {
        append(head);
      }
    });
  }
};

struct GroupedAttention : sdk::CPUPlugin<GroupedAttention, onnx_ops::GroupedAttentionParam> {
  AttentionShape configure(const sdk::Setup& setup) const {
    const sdk::Tensor query = setup.input(Param::kQuery);
    const sdk::Tensor keys = setup.input(Param::kKeys);
    const int64_t size = keys.dim(3);
    AttentionShape shape{.batch = query.dim(0),
                         .heads = query.dim(2) / size,
                         .queries = query.dim(1),
                         .keys = keys.dim(2),
                         .head_size = size,
                         .value_size = size,
                         .query_stride = query.dim(2),
                         .key_stride = size,
                         .value_stride = size,
                         .scale = param().scale,
                         .key_room = keys.dim(2),
                         .value_room = keys.dim(2),
                         .heads_per_key = query.dim(2) / size / keys.dim(1),
                         .is_causal = param().is_causal,
                         .window = param().window,
                         .soft_cap = param().soft_cap};

    if (setup.has_input(Param::kBias)) {
      const sdk::Tensor bias = setup.input(Param::kBias);
      const auto stride = [&](int axis) {
        return bias.dim(axis) == 1 ? 0 : bias.size(axis + 1, 4);
      };
      shape.mask_strides = {stride(0), stride(1), stride(2), 1};
    }
    setup.reserve_workspace(shape.workspace_size(setup.thread_count()) * sizeof(float));
    return shape;
  }

  static void enqueue(const sdk::Call& call, const AttentionShape& shape) {
    const int64_t most = call.has_input(Param::kBias)
                             ? std::min(shape.keys, call.input(Param::kBias).dim(3))
                             : shape.keys;
    attention(shape,
              {.query = call.input(Param::kQuery).data<float>(),
               .key = call.input(Param::kKeys).data<float>(),
               .value = call.input(Param::kValues).data<float>(),
               .mask = optional_floats(call, Param::kBias),
               .output = call.output().data<float>(),
               .workspace = call.workspace<float>(),
               .starts = checked_lengths(call, Param::kStarts, most),
               .ends = checked_lengths(call, Param::kEnds, most),
               .sinks = optional_floats(call, Param::kSinks)},
              parallel_of(call));
  }
};

REGISTER_PLUGIN(AppendToCache, onnx_ops::kStockDomain, onnx_ops::kAppendToCache.type);
REGISTER_PLUGIN(GroupedAttention, onnx_ops::kStockDomain, onnx_ops::kGroupedAttention.type);

}  // namespace
}  // namespace mini_infer::cpu
