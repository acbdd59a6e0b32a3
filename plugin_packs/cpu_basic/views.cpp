// The operators whose output is their input's bytes.
#include "plugin_packs/common/cpu/plugin.h"
#include "plugin_packs/common/onnx/movement_formats.h"

namespace mini_infer::cpu_packs {
namespace {

class View : public MovingPlugin<View> {
 public:
  static void formats(Formats& formats) {
    add_formats(formats, {.first_setting = 1});
    if (formats.dtype() == formats.node().input(0).dtype()) {
      add_pixel_view_format(formats);
    }
  }

  static void configure(const Setup& setup) { setup.offer_view(); }
  static void enqueue(const Call& call) { copy_input_to_output(call); }
};

MINI_INFER_ON_LOAD add_plugins<View>({"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity"},
                                     opt_in_types());

class Dropout : public MovingPlugin<Dropout> {
 public:
  enum Input { kData, kRatio, kTrainingMode };
  static constexpr int kMask = 1;

  static constexpr bool kAnyLayout = true;
  static constexpr int kFirstSetting = kRatio;

  static void configure(const Setup& setup) { setup.offer_in_place(); }

  static void enqueue(const Call& call) {
    const bool trains = call.has_input(kTrainingMode) && *call.input(kTrainingMode).data<bool>();
    if (trains && (!call.has_input(kRatio) || call.input(kRatio).scalar<double>() != 0)) {
      fail(MI_NOT_IMPLEMENTED, "training mode is not supported: export the model in eval mode");
    }

    copy_input_to_output(call);
    if (call.has_output(kMask)) {
      fill(call, call.output(kMask), Element::of(1, scalar_type(call.output(kMask))));
    }
  }
};

REGISTER_PLUGIN(Dropout, "", "Dropout");

}  // namespace
}  // namespace mini_infer::cpu_packs
