// Changes of type and layout: those that the planner inserts, and those that the model asks for.
#include "plugin_packs/common/cpu/plugin.h"

namespace mini_infer::cpu_packs {
namespace {

// Changes either the layout or the type. The host chains the two.
class Converter : public MovingPlugin<Converter> {
 public:
  // A 16-bit float that the model itself asks for overflows as ONNX says.
  bool accept(Node node) {
    saturates_ = node.precision() != Precision::kFp32 &&
                 node.input(0).dtype() == DataType::kFloat32 &&
                 is_16_bit_float(node.output().dtype());
    return true;
  }

  static void formats(Formats& formats) {
    const Node node = formats.node();
    if (formats.dtype() != node.input(0).dtype()) {
      return;
    }
    if (node.input(0).dtype() == node.output().dtype()) {
      formats.add().input(0, kChannelsLast);
      formats.add().output(0, kChannelsLast);
    } else {
      formats.add();
      formats.add(kChannelsLast);
    }
  }

  static StridedLoop configure(const Setup& setup) {
    StridedLoop loop = broadcast_loop(setup.output(), {setup.input(0)});
    if (setup.input(0).dtype() == setup.output().dtype() && loop.is_dense(1)) {
      setup.offer_view();
    }
    return loop;
  }

  void enqueue(const Call& call, const StridedLoop& loop) const {
    const Tensor x = call.input(0);
    const OutputTensor y = call.output();
    if (x.dtype() == y.dtype()) {
      cpu::copy_strided(loop, element_bytes(x), x.raw(), y.raw(), parallel_of(call));
    } else if (saturates_) {
      cpu::map_elements(cpu::saturating_cast_kernel(scalar_type(y)), x.size(), x.raw(), y.raw(),
                        parallel_of(call));
    } else {
      cast_elements(call, x, scalar_type(y), y.raw());
    }
  }

 private:
  bool saturates_ = false;
};

REGISTER_CONVERTER(Converter, "Convert");

// The output always has the model's type, so that a cast to a 16-bit float does round.
class Cast : public MovingPlugin<Cast> {
 public:
  static void formats(Formats& formats) {
    if (formats.dtype() == formats.node().input(0).dtype()) {
      formats.add().output(0, formats.node().output().dtype());
      formats.add(kChannelsLast).output(0, formats.node().output().dtype());
    }
  }

  static void configure(const Setup& setup) {
    if (setup.input(0).dtype() == setup.output().dtype()) {
      setup.offer_view();
    }
  }

  static void enqueue(const Call& call) {
    cast_elements(call, call.input(0), scalar_type(call.output()), call.output().raw());
  }
};

MINI_INFER_ON_LOAD add_plugins<Cast>({"Cast", "CastLike"});

class BitCast : public MovingPlugin<BitCast> {
 public:
  static void formats(Formats& formats) { Cast::formats(formats); }

  // Any byte but 0 is true, and the steps that follow expect true to be 1.
  static void enqueue(const Call& call) {
    if (call.output().dtype() == DataType::kBool) {
      cast_elements(call, call.input(0), scalar_type(call.output()), call.output().raw());
    } else {
      copy_input_to_output(call);
    }
  }
};

REGISTER_PLUGIN(BitCast, "", "BitCast");

}  // namespace
}  // namespace mini_infer::cpu_packs
