// DFT and STFT, window functions and mel filters.
#include "plugin_packs/common/onnx/signals.h"
#include "kernels/cpu/extra/signal_tables.h"
#include "kernels/cpu/extra/spectra.h"
#include "plugin_packs/common/cpu/plugin.h"

namespace mini_infer::cpu_packs {
namespace {

class Dft : public RealPlugin<Dft, DftParam> {
 public:
  bool accept(Node node) {
    default_axis_ = default_dft_axis(node);
    return true;
  }

  static cpu::SpectrumAnalyzer configure(const Setup& /*setup*/) { return {}; }

  template <class T>
  void enqueue(const Call& call, cpu::SpectrumAnalyzer& analyzer) const {
    const Tensor x = call.input(Param::kSignal);
    const OutputTensor y = call.output();
    const int axis = normalize_axis(
        call.has_input(Param::kAxis) ? call.input(Param::kAxis).scalar<int64_t>() : default_axis_,
        x.rank());
    const int64_t length = call.has_input(Param::kLength)
                               ? call.input(Param::kLength).scalar<int64_t>()
                           : param().unfolds() ? y.dim(axis)
                                               : x.dim(axis);
    analyzer.dft({.outer = x.size(0, axis),
                  .inner = x.size(axis + 1, x.rank() - 1),
                  .length = length,
                  .input_length = x.dim(axis),
                  .output_length = y.dim(axis),
                  .input_parts = x.dim(-1),
                  .output_parts = y.dim(-1),
                  .inverse = param().inverse,
                  .unfolds = param().unfolds()},
                 x.data<T>(), y.data<T>(), parallel_of(call));
  }

 private:
  int64_t default_axis_ = 0;
};

struct Stft : RealPlugin<Stft, StftParam> {
  static cpu::SpectrumAnalyzer configure(const Setup& /*setup*/) { return {}; }

  template <class T>
  static void enqueue(const Call& call, cpu::SpectrumAnalyzer& analyzer) {
    const Tensor x = call.input(Param::kSignal);
    const OutputTensor y = call.output();
    const int64_t length = call.has_input(Param::kLength)
                               ? call.input(Param::kLength).scalar<int64_t>()
                           : call.has_input(Param::kWindow) ? call.input(Param::kWindow).size()
                                                            : x.dim(1);
    analyzer.stft({.batch = x.dim(0),
                   .samples = x.dim(1),
                   .parts = x.size(2, x.rank()),
                   .frames = y.dim(1),
                   .step = call.input(Param::kStep).scalar<int64_t>(),
                   .length = length,
                   .bins = y.dim(2)},
                  x.data<T>(), optional_input<T>(call, Param::kWindow), y.data<T>(),
                  parallel_of(call));
  }
};

void store_table(const Call& call, const std::vector<double>& table) {
  cpu::cast_kernel(ScalarType::kFloat64, scalar_type(call.output()))(
      call.output().raw(), std::ssize(table), table.data());
}

class CosineWindow : public MovingPlugin<CosineWindow, CosineWindowParam> {
 public:
  bool accept(Node node) {
    if (node.is("HannWindow")) {
      terms_ = {0.5, 0.5};
    } else if (node.is("BlackmanWindow")) {
      terms_ = {0.42, 0.5, 0.08};
    } else if (node.version() < 29) {
      terms_ = {25.0 / 46, 21.0 / 46};
    } else {
      terms_ = {param().alpha, param().beta};
    }
    return true;
  }

  void enqueue(const Call& call) const {
    store_table(call, cpu::cosine_window(terms_, call.output().size(), param().periodic));
  }

 private:
  std::array<double, 3> terms_{};
};

struct MelWeightMatrix : MovingPlugin<MelWeightMatrix, MelWeightParam> {
  static constexpr int kFirstSetting = 0;

  static void enqueue(const Call& call) {
    store_table(call,
                cpu::mel_weights({.count = call.input(Param::kFilters).scalar<int64_t>(),
                                  .dft_length = call.input(Param::kDftLength).scalar<int64_t>(),
                                  .sample_rate = call.input(Param::kSampleRate).scalar<double>(),
                                  .lowest = call.input(Param::kLowest).scalar<double>(),
                                  .highest = call.input(Param::kHighest).scalar<double>()}));
  }
};

REGISTER_PLUGIN(Dft, "", "DFT");
REGISTER_PLUGIN(Stft, "", "STFT");
MINI_INFER_ON_LOAD add_plugins<CosineWindow>({"BlackmanWindow", "HammingWindow", "HannWindow"});
REGISTER_PLUGIN(MelWeightMatrix, "", "MelWeightMatrix");

}  // namespace
}  // namespace mini_infer::cpu_packs
