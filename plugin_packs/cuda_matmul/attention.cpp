#include "plugin_packs/common/fusion/attention.h"

#include "kernels/cuda/attention/attention.h"
#include "plugin_packs/common/cuda/tensors.h"

namespace mini_infer::cuda_packs {
namespace {

class FusedAttention : public CUDAPlugin<FusedAttention, fusion::FusedAttentionParam> {
 public:
  using Types = Floats;

  bool accept(Node node) const {
    return param().head_size <= cuda::kLargestHeadSize && !node.input(fusion::kHidden);
  }

  template <class T>
  void enqueue(const Call& call) const {
    const auto rows = [&](int index) -> cuda::HeadRows {
      const Tensor input = call.input(index);
      return {input.data<T>() + param().offsets[index], input.size(1, 3), param().head_size,
              input.dim(2)};
    };
    const OutputTensor y = call.output();
    cuda::attention({.type = kType<T>,
                     .batch = y.dim(0),
                     .heads = param().heads,
                     .queries = y.dim(1),
                     .keys = call.input(fusion::kKey).dim(1),
                     .head_size = param().head_size,
                     .scale = param().scale,
                     .zero_nan_rows = param().zero_nan_rows,
                     .zero_masked_rows = param().zero_masked_rows,
                     .q = rows(fusion::kQuery),
                     .k = rows(fusion::kKey),
                     .v = rows(fusion::kValue),
                     .mask = mask(call),
                     .output = {y.raw(), y.size(1, 3), param().head_size, y.dim(2)}},
                    get_cuda_stream(call));
  }

 private:
  static cuda::AttentionMask mask(const Call& call) {
    if (!call.has_input(fusion::kMask)) {
      return {};
    }
    const Tensor mask = call.input(fusion::kMask);
    const auto [batch, head, query, key] = fusion::mask_strides(mask);
    return {mask.raw(), batch, head, query, key};
  }
};

MINI_INFER_ON_LOAD fusion::register_fused_attention(fusion::kCuda);
REGISTER_PLUGIN(FusedAttention, fusion::kCuda.domain, fusion::kFusedAttention);

}  // namespace
}  // namespace mini_infer::cuda_packs
