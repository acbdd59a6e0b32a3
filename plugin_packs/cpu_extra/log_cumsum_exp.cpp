// LogCumSumExp.
#include "kernels/cpu/extra/log_cumsum_exp.h"
#include "plugin_packs/common/cpu/plugin.h"
#include "plugin_packs/common/onnx/indexing.h"

namespace mini_infer::cpu_packs {
namespace {

struct LogCumSumExp : RealPlugin<LogCumSumExp, GatherParam> {
  template <class T>
  void enqueue(const Call& call) const {
    cpu::log_cumsum_exp(view_of(split_at(call.input(0), param().axis)), call.input(0).data<T>(),
                        call.output().data<T>(), parallel_of(call));
  }
};

REGISTER_PLUGIN(LogCumSumExp, "", "LogCumSumExp");

}  // namespace
}  // namespace mini_infer::cpu_packs
