// A layer in bfloat16 is the float product of half as many channels, whose words are pairs.

#include <cstring>

#include "kernels/cpu/conv/padded_image.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/narrow/layer.h"
#include "kernels/cpu/narrow/weights.h"

namespace mini_infer::cpu {
namespace {

ConvShape in_pairs(ConvShape shape) {
  shape.input_channels /= 2;
  return shape;
}

class BFloat16Product final : public NarrowLayer {
 public:
  explicit BFloat16Product(const ConvShape& shape)
      : shape_(shape), image_(in_pairs(shape), true), packing_(shape, Encoding::kBFloat16Pairs) {}

  int64_t packed_bytes() const override { return packing_.bytes(); }

  void pack(const NarrowWeights& weights, std::byte* packed,
            const Parallel& parallel) const override {
    packing_.pack(weights, packed, parallel);
  }

  int64_t workspace_bytes() const override { return image_.staged_size() * kWordBytes; }

  void run(const NarrowOperands& operands, const Parallel& parallel) const override {
    stage(operands.input, operands.workspace, parallel);
    const NarrowEpilogue& epilogue = operands.epilogue;
    gemm({.a = reinterpret_cast<const float*>(operands.workspace),
          .grid = image_.windows(),
          .packed_b = reinterpret_cast<const float*>(operands.packed_weights),
          .columns = shape_.output_channels / shape_.groups,
          .output = static_cast<float*>(epilogue.output.data),
          .output_stride = shape_.output_channels,
          .epilogue = {epilogue.bias, static_cast<const float*>(epilogue.residual.data),
                       epilogue.activation},
          .groups = shape_.groups,
          .a_group_stride = shape_.input_channels / shape_.groups / 2,
          .words = WordKind::kBFloat16Pairs},
         parallel);
  }

 private:
  void stage(const NarrowInput& input, std::byte* staged, const Parallel& parallel) const {
    const int64_t channels = shape_.input_channels;
    image_.stage(
        parallel,
        [&](Range part) {
          std::memset(staged + part.begin * kWordBytes, 0, part.size() * kWordBytes);
        },
        [&](int64_t image, Range pixels, int64_t first) {
          const int64_t begin = (image * shape_.window.input_pixels() + pixels.begin) * channels;
          encode(Encoding::kBFloat16Pairs, input, {begin, begin + pixels.size() * channels},
                 staged + first * kWordBytes);
        });
  }

  ConvShape shape_;
  PaddedImage image_;
  NarrowPacking packing_;
};

}  // namespace

bool suits_bfloat16(const ConvShape& shape) {
  return shape.input_channels / shape.groups % 2 == 0;
}

std::unique_ptr<NarrowLayer> make_bfloat16_product(const ConvShape& shape) {
  return std::make_unique<BFloat16Product>(shape);
}

}  // namespace mini_infer::cpu
