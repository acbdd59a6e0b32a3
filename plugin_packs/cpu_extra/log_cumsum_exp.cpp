#include <cmath>

#include "plugin_packs/common/cpu/plugin.h"
#include "plugin_packs/common/onnx/indexing.h"

namespace mini_infer::cpu_packs {
namespace {

// log(exp(a) + exp(b)), which neither overflows nor makes a NaN of two equal infinities.
double log_add_exp(double a, double b) {
  const double gap = a == b ? 0 : std::abs(a - b);
  return max(a, b) + std::log1p(std::exp(-gap));
}

struct LogCumSumExp : RealPlugin<LogCumSumExp, GatherParam> {
  static void infer_output_shapes(ShapeContext& node, const GatherParam& param) {
    require_type(node, 0, TypeClass::kFloat);
    normalize_axis(param.axis, node.input(0).rank());
    node.set_output(0, node.input(0));
  }

  template <class T>
  void enqueue(const Call& call) const {
    const AxisSplit split = split_at(call.input(0), param().axis);
    const T* x = call.input(0).data<T>();
    T* y = call.output().data<T>();
    parallel_of(call).for_ranges(split.outer * split.inner, 1, [&](int64_t begin, int64_t end) {
      for (int64_t line = begin; line < end; ++line) {
        int64_t offset = line / split.inner * split.length * split.inner + line % split.inner;
        double running = -std::numeric_limits<double>::infinity();
        for (int64_t step = 0; step < split.length; ++step, offset += split.inner) {
          running = log_add_exp(running, x[offset]);
          y[offset] = static_cast<T>(running);
        }
      }
    });
  }
};

REGISTER_PLUGIN(LogCumSumExp, "", "LogCumSumExp").versions(29);

}  // namespace
}  // namespace mini_infer::cpu_packs
