// The blocked layout, and the converter that the planner puts between it and other packs' steps.
#include "kernel.h"
#include "mini_infer/sdk.h"

namespace acme {
namespace {

using namespace mini_infer::sdk;

uint64_t blocked_size(mi_dtype dtype, int32_t rank, const int64_t* dims) {
  uint64_t bytes = size_of(static_cast<DataType>(dtype));
  for (int axis = 0; axis < rank; ++axis) {
    bytes *= axis == 1 ? blocks_of(dims[axis]) * kBlock : dims[axis];
  }
  return bytes;
}

REGISTER_LAYOUT(kBlocked, kBlock * sizeof(float), blocked_size);

struct Converter : SimpleCPUPlugin<Converter> {
  static bool accept(Node node) {
    return node.input(0).rank() == 4 && node.input(0).dtype() == node.output().dtype();
  }

  static void formats(Formats& formats) {
    formats.add().output(0, kBlocked);
    formats.add().input(0, kBlocked);
  }

  static void enqueue(const Call& call) {
    const Tensor input = call.input(0);
    const float* from = input.data<float>();
    float* to = call.output().data<float>();
    const bool to_blocked = input.layout() == kLinear;
    const int64_t channels = input.dim(1);
    const int64_t pixels = input.size(2, 4);

    for (int64_t plane = 0; plane < input.size(0, 2); ++plane) {
      const int64_t channel = plane % channels;
      const int64_t block = plane / channels * blocks_of(channels) + channel / kBlock;

      for (int64_t pixel = 0; pixel < pixels; ++pixel) {
        const int64_t linear = plane * pixels + pixel;
        const int64_t blocked = (block * pixels + pixel) * kBlock + channel % kBlock;
        to[to_blocked ? blocked : linear] = from[to_blocked ? linear : blocked];
      }
    }
  }
};

REGISTER_CONVERTER(Converter, "AcmeConvert");

}  // namespace
}  // namespace acme
