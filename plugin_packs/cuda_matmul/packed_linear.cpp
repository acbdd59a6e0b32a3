// PackedLinear and ExpertLinear.
#include "kernels/cuda/products/packed_linear.h"

#include "plugin_packs/common/cuda/workspace.h"
#include "plugin_packs/common/onnx/packed_linear.h"

namespace mini_infer::cuda_packs {
namespace {

cuda::ChosenLinear chosen_linear(const Call& call, int64_t matrices) {
  using enum onnx_ops::ChosenWeights::Input;
  const Tensor x = call.input(kData);
  return {.type = type_of(x),
          .rows = x.size(0, x.rank() - 1),
          .columns = call.output().dim(-1),
          .depth = x.dim(-1),
          .matrices = matrices,
          .x = x.raw(),
          .bias = optional_input(call, kBias),
          .choice = static_cast<const int64_t*>(optional_input(call, kChoice)),
          .y = call.output().raw(),
          .fault = index_fault(call)};
}

struct ExpertLinear : SimpleCUDAPlugin<ExpertLinear> {
  using Types = Floats;

  template <class T>
  void enqueue(const Call& call) const {
    const Tensor weights = call.input(onnx_ops::ChosenWeights::kWeights);
    cuda::expert_linear(chosen_linear(call, weights.dim(0)), weights.raw(), get_cuda_stream(call));
  }
};

class PackedLinear : public CUDAPlugin<PackedLinear, onnx_ops::PackedLinearParam> {
 public:
  using Types = Floats;

  static void formats(Formats& formats) {
    formats.add().packed(Param::kWeights).packed(Param::kScales).packed(Param::kZeroPoints);
  }

  void initialize(const Setup& setup) {
    weights_ = {.bits = static_cast<int>(param().bits),
                .block_size = static_cast<int>(param().block_size),
                .codes = pack_codes(setup),
                .scales = pack_as_floats(setup, Param::kScales),
                .zero_points = pack_as_floats(setup, Param::kZeroPoints)};

    if (const std::vector<float>& levels = param().levels; !levels.empty()) {
      weights_.levels = setup.pack<float>(MI_WHOLE_NODE, "levels", levels.size(),
                                          [&](float* to) { std::ranges::copy(levels, to); });
    }
  }

  template <class T>
  void enqueue(const Call& call) const {
    require_aligned({call.input(Param::kData).raw()});
    cuda::packed_linear(chosen_linear(call, param().matrices), weights_, get_cuda_stream(call));
  }

 private:
  // Cuts or pads each column to the depth.
  const uint8_t* pack_codes(const Setup& setup) const {
    const int64_t columns = param().matrices * param().columns;
    const int64_t given_bytes = setup.input(Param::kWeights).size() / columns;
    const int64_t bytes = setup.input(Param::kData).dim(-1) * param().bits / 8;

    const auto fill = [&](uint8_t* to) {
      const auto* given = setup.original(Param::kWeights).data<uint8_t>();
      for (int64_t column = 0; column < columns; ++column, given += given_bytes, to += bytes) {
        std::fill(std::copy_n(given, std::min(given_bytes, bytes), to), to + bytes, 0);
      }
    };
    return setup.pack<uint8_t>(Param::kWeights, concat("codes ", columns, "x", bytes),
                               columns * bytes, fill);
  }

  static const float* pack_as_floats(const Setup& setup, int input) {
    if (!setup.has_input(input)) {
      return nullptr;
    }
    return setup.pack<float>(input, "float32", setup.input(input).size(), [&](float* to) {
      std::ranges::copy(setup.original(input).to_vector<float>(), to);
    });
  }

  cuda::PackedWeights weights_;
};

REGISTER_PLUGIN(ExpertLinear, onnx_ops::kStockDomain, onnx_ops::kExpertLinear.type);
REGISTER_PLUGIN(PackedLinear, onnx_ops::kStockDomain, onnx_ops::kPackedLinear.type);

}  // namespace
}  // namespace mini_infer::cuda_packs
