#include "kernels/cpu/rotary.h"

#include "plugin_packs/common/cpu/glue.h"
#include "plugin_packs/common/onnx/attention.h"
#include "plugin_packs/common/onnx/indexing.h"

namespace mini_infer::cpu {
namespace {

struct RotaryEmbedding : sdk::CPUPlugin<RotaryEmbedding, onnx_ops::RotaryEmbeddingParam> {
  static bool accept(sdk::Node node) { return onnx_ops::has_rotary_kernel(node); }

  onnx_ops::HeadSizes<int64_t> configure(const sdk::Setup& setup) const {
    return onnx_ops::head_sizes(setup.output().dims().to_vector(), param().num_heads);
  }

  void enqueue(const sdk::Call& call, const onnx_ops::HeadSizes<int64_t>& sizes) const {
    const sdk::Tensor cosines = call.input(Param::kCosines);
    const int64_t* positions =
        call.has_input(Param::kPositions) ? call.input(Param::kPositions).data<int64_t>() : nullptr;
    const onnx_ops::RotaryTokens tokens(call);
    const Rotation rotation{sizes.head_size, cosines.dim(-1), param().interleaved};

    const bool heads_first = call.output().rank() == 4;
    const int64_t token_stride = sizes.head_size * (heads_first ? 1 : sizes.heads);
    const int64_t head_stride = sizes.head_size * (heads_first ? sizes.length : 1);
    const int64_t sequence_size = sizes.heads * sizes.length * sizes.head_size;
    const auto* x = call.input(Param::kData).data<float>();
    const auto* sines = call.input(Param::kSines).data<float>();
    auto* y = call.output().data<float>();

    const auto rotate_token = [&](int64_t sequence, int64_t token) {
      int64_t row = sequence * tokens.sequence_stride + token * tokens.token_stride;
      if (positions != nullptr) {
        row = onnx_ops::checked_index(positions[row], cosines.dim(0));
      }
      const int64_t angles = row * rotation.pairs;
      for (int64_t head = 0; head < sizes.heads; ++head) {
        const int64_t first = sequence * sequence_size + token * token_stride + head * head_stride;
        rotation.apply(x + first, cosines.data<float>() + angles, sines + angles, y + first);
      }
    };

    constexpr int64_t kElementsPerTask = 8192;
    const int64_t grain = kElementsPerTask / (sizes.heads * sizes.head_size + 1);
    parallel_of(call).for_ranges(sizes.batch * sizes.length, grain,
                                 [&](int64_t begin, int64_t end) {
                                   for (int64_t token = begin; token < end; ++token) {
                                     rotate_token(token / sizes.length, token % sizes.length);
                                   }
                                 });
  }
};

REGISTER_PLUGIN(RotaryEmbedding, "", "RotaryEmbedding");

}  // namespace
}  // namespace mini_infer::cpu
