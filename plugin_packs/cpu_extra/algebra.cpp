// The operators on matrices: Det and GroupedMatMul.
#include "kernels/cpu/extra/determinant.h"
#include "kernels/cpu/extra/products.h"
#include "plugin_packs/common/cpu/plugin.h"
#include "plugin_packs/common/onnx/indexing.h"
#include "plugin_packs/common/onnx/matmul.h"

namespace mini_infer::cpu_packs {
namespace {

struct Det : RealPlugin<Det> {
  static void configure(const Setup& setup) {
    setup.reserve_workspace(setup.input(0).size() * sizeof(double));
  }

  template <class T>
  static void enqueue(const Call& call) {
    auto* matrices = call.workspace<double>();
    cast_elements(call, call.input(0), ScalarType::kFloat64, matrices);
    cpu::determinants(matrices, call.output().size(), call.input(0).dim(-1),
                      call.output().data<T>(), parallel_of(call));
  }
};

struct GroupedMatMul : RealPlugin<GroupedMatMul, GroupedMatMulParam> {
  template <class T>
  void enqueue(const Call& call) const {
    const OutputTensor y = call.output();
    const int64_t groups = call.input(Param::kWeights).dim(0);
    const Integers choices = input_or_field(call, Param::kChoices);
    for (const int64_t choice : choices) {
      require(choice >= 0, "the group ", choice, " is negative");
      checked_index(choice, groups);
    }
    cpu::grouped_matmul<T>({.groups = groups,
                            .depth = call.input(Param::kTokens).dim(1),
                            .columns = y.dim(2),
                            .choices_per_token = y.dim(1),
                            .transpose_weights = param().transpose_b,
                            .choices = choices,
                            .tokens = call.input(Param::kTokens).data<T>(),
                            .weights = call.input(Param::kWeights).data<T>(),
                            .bias = optional_input<T>(call, Param::kBias),
                            .output = y.data<T>()},
                           parallel_of(call));
  }
};

REGISTER_PLUGIN(Det, "", "Det");
REGISTER_PLUGIN(GroupedMatMul, "", "GroupedMatMul");

}  // namespace
}  // namespace mini_infer::cpu_packs
