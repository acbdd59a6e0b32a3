// Pack and Unpack.
#include "plugin_packs/common/onnx/packing.h"
#include "kernels/cpu/extra/digits.h"
#include "plugin_packs/common/cpu/plugin.h"

namespace mini_infer::cpu_packs {
namespace {

cpu::DigitPacking packing_of(const PackingParam& param, const Tensor& digits, const Tensor& words) {
  const DigitCode code = param.code();
  return {.digits = view_of(split_at(digits, param.axis)),
          .words = split_at(words, param.axis).length,
          .word_bytes = element_bytes(words),
          .radix = code.radix,
          .group_size = code.digits,
          .code_count = code.limit};
}

struct Pack : MovingPlugin<Pack, PackingParam> {
  void enqueue(const Call& call) const {
    const cpu::DigitPacking packing = packing_of(param(), call.input(0), call.output());
    fill(call, call.output(), {});
    const auto invalid = cpu::pack_digits(packing, call.input(0).data<uint8_t>(),
                                          static_cast<uint8_t*>(call.output().raw()));
    require(!invalid, "the digit ", invalid.value_or(0), " does not exist in radix ",
            packing.radix);
  }
};

struct Unpack : MovingPlugin<Unpack, PackingParam> {
  void enqueue(const Call& call) const {
    const auto invalid = cpu::unpack_digits(packing_of(param(), call.output(), call.input(0)),
                                            static_cast<const uint8_t*>(call.input(0).raw()),
                                            call.output().data<uint8_t>());
    require(!invalid, "the code ", invalid.value_or(0), " stands for no group of digits");
  }
};

REGISTER_PLUGIN(Pack, "", "Pack");
REGISTER_PLUGIN(Unpack, "", "Unpack");

}  // namespace
}  // namespace mini_infer::cpu_packs
