// The two ways in which a plugin uses a state: data of its own, and a tensor that grows in place.
#include "cached_attention.h"

using namespace mini_infer::sdk;

MINI_INFER_PACK("1.0.0", "cpu", "");

// The sum of all the inputs that this state has seen.
struct RunningSum : SimpleCPUPlugin<RunningSum> {
  static void infer_output_shapes(ShapeContext& node) { node.set_output(0, node.input(0)); }

  static void configure(const Setup& setup) { reserve_state_data(setup, setup.input(0).bytes()); }

  static void enqueue(const Call& call) {
    const auto* x = call.input(0).data<float>();
    auto* y = call.output().data<float>();
    auto* sums = state_data<float>(call);
    for (int64_t i = 0; i < call.output().size(); ++i) {
      sums[i] += x[i];
      y[i] = sums[i];
    }
  }
};

REGISTER_PLUGIN(RunningSum, "custom", "RunningSum").random();

struct CachedAttention : SimpleCPUPlugin<CachedAttention> {
  using Work = CachedAttentionWork;

  static void infer_output_shapes(ShapeContext& node) {
    const Value query = node.input(Work::kQuery);
    const Shape added = query.shape();
    node.require(added.size() == 4, "q must be [batch, heads, tokens, size]");
    node.require_same_shape(node.input(Work::kKey).shape(), added, "k must have q's shape");
    node.require_same_shape(node.input(Work::kValue).shape(), added, "v must have q's shape");

    Shape past = added;
    past[Work::kTokenAxis] = node.input(Work::kPastKey).dim(Work::kTokenAxis);
    node.require_same_shape(node.input(Work::kPastKey).shape(), past, "past_k must suit k");
    node.require_same_shape(node.input(Work::kPastValue).shape(), past, "past_v must suit past_k");

    Shape present = added;
    present[Work::kTokenAxis] = past[Work::kTokenAxis] + added[Work::kTokenAxis];
    node.set_output(Work::kResult, query);
    node.set_output(Work::kPresentKey, query.dtype(), present);
    node.set_output(Work::kPresentValue, query.dtype(), present);
  }

  static void initialize(const Setup& setup) { Work::offer_to_grow_caches(setup); }

  static void enqueue(const Call& call) {
    const Work work(call);
    for (int64_t column = 0; column < work.heads * work.size; ++column) {
      work.append(column);
    }
    call.parallel_for(work.heads * work.tokens, [&](int64_t row, int) { work.attend(row); });
  }
};

REGISTER_PLUGIN(CachedAttention, "custom", "CachedAttention").inputs(5).outputs(3);
