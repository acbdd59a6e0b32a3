// The operators that work along axes.
#include "plugin_packs/common/onnx/reduction.h"

#include "kernels/cpu/basic/reduce.h"
#include "plugin_packs/common/cpu/plugin.h"

namespace mini_infer::cpu_packs {
namespace {

// finish(combine(prepare(x)...))
struct ReduceOperator {
  const char* op_type;
  ElementOp combine;
  std::optional<ElementOp> prepare;
  std::optional<ElementOp> finish;
};

constexpr ReduceOperator kReduceOperators[] = {
    {"ReduceL1", ElementOp::kAdd, ElementOp::kAbs},
    {"ReduceL2", ElementOp::kAdd, ElementOp::kSquare, ElementOp::kSqrt},
    {"ReduceLogSum", ElementOp::kAdd, std::nullopt, ElementOp::kLog},
    {"ReduceLogSumExp", ElementOp::kAdd},
    {"ReduceMax", ElementOp::kMax},
    {"ReduceMean", ElementOp::kAdd},
    {"ReduceMin", ElementOp::kMin},
    {"ReduceProd", ElementOp::kMultiply},
    {"ReduceSum", ElementOp::kAdd},
    {"ReduceSumSquare", ElementOp::kAdd, ElementOp::kSquare},
};

// A pass for each run of reduced axes in memory, the outermost first. There is at least one.
std::vector<AxisView> reduction_passes(const Tensor& x, const std::vector<bool>& reduced) {
  const std::vector<int> order = memory_order(x);
  std::vector<AxisView> passes;
  int64_t kept = 1;
  for (const int axis : order) {
    const int64_t size = x.dim(axis);
    if (size == 1) {
      continue;
    }
    if (reduced[axis] && (passes.empty() || passes.back().inner != 1)) {
      passes.push_back({kept, 1, 1});
    }
    for (AxisView& pass : passes) {
      (reduced[axis] && &pass == &passes.back() ? pass.length : pass.inner) *= size;
    }
    kept *= reduced[axis] ? 1 : size;
  }
  return passes.empty() ? std::vector<AxisView>{{1, 1, x.size()}} : passes;
}

class Reduce : public ComputingPlugin<Reduce, ReduceParam> {
 public:
  bool accept(Node node) {
    operator_ = *std::find_if(std::begin(kReduceOperators), std::end(kReduceOperators),
                              [&](const ReduceOperator& entry) { return node.is(entry.op_type); });
    averages_ = node.is("ReduceMean");
    of_exponentials_ = node.is("ReduceLogSumExp");
    fixed_by_shapes_ = fixed_by_shapes(node, 1);

    const bool takes_logarithm = of_exponentials_ || operator_.finish == ElementOp::kLog;
    return !takes_logarithm || is_float(node.input(0).dtype());
  }

  void formats(Formats& formats) const {
    add_formats(formats, {.computes = true, .any_layout = param().keepdims, .first_setting = 1});
  }

  std::vector<AxisView> configure(const Setup& setup) const {
    const Tensor x = setup.input(0);
    if (!fixed_by_shapes_) {
      setup.reserve_workspace(x.bytes());
      return {};
    }

    std::vector<AxisView> passes = reduction_passes(x, param().reduced(setup));
    int64_t between = 0;
    for (size_t i = 0; i + 1 < passes.size(); ++i) {
      between += passes[i].outer * passes[i].inner;
    }
    setup.reserve_workspace(between * element_bytes(x));
    return passes;
  }

  void enqueue(const Call& call, std::vector<AxisView>& passes) const {
    const Tensor x = call.input(0);
    const OutputTensor y = call.output();
    if (x.size() == 0) {
      passes.assign(1, {1, 0, y.size()});
    } else if (!fixed_by_shapes_) {
      passes = reduction_passes(x, param().reduced(call));
    }

    run_passes(call, passes);
    if (operator_.finish) {
      cpu::map_elements(cpu::find_kernel(*operator_.finish, scalar_type(y)), y.size(), y.raw(),
                        y.raw(), parallel_of(call));
    }
    if (averages_) {
      cpu::divide_elements(scalar_type(y), y.raw(), y.size(), x.size() / y.size(),
                           parallel_of(call));
    }
  }

 private:
  // Each pass at least halves the size, so all that lies between them fits in the input's.
  void run_passes(const Call& call, const std::vector<AxisView>& passes) const {
    cpu::Reduction reduction{scalar_type(call.output()), operator_.combine, operator_.prepare};
    const void* source = call.input(0).raw();
    void* spare = call.workspace();

    for (const AxisView& pass : passes) {
      void* target = &pass == &passes.back() ? call.output().raw() : spare;
      if (of_exponentials_) {
        cpu::log_sum_exp(reduction.type, pass, source, target, parallel_of(call));
      } else {
        cpu::reduce(reduction, pass, source, target, parallel_of(call));
      }
      reduction.prepare.reset();
      source = target;
      spare = advance(target, pass.outer * pass.inner * cpu::bytes_of(reduction.type));
    }
  }

  ReduceOperator operator_{};
  bool averages_ = false;
  bool of_exponentials_ = false;
  bool fixed_by_shapes_ = false;
};

bool add_reductions() {
  for (const ReduceOperator& entry : kReduceOperators) {
    add_plugin<Reduce>("", entry.op_type);
  }
  return true;
}

MINI_INFER_ON_LOAD add_reductions();

class ArgExtremum : public ComputingPlugin<ArgExtremum, ArgExtremumParam> {
 public:
  bool accept(Node node) {
    kind_ = {computed_type(node.input(0)), node.is("ArgMax"), param().select_last_index};
    return true;
  }

  void enqueue(const Call& call) const {
    cpu::arg_extremum(kind_, view_along(call.input(0), param().axis), call.input(0).raw(),
                      call.output().data<int64_t>(), parallel_of(call));
  }

 private:
  cpu::Extremum kind_;
};

MINI_INFER_ON_LOAD add_plugins<ArgExtremum>({"ArgMax", "ArgMin"});

class Cumulative : public ComputingPlugin<Cumulative, CumulativeParam> {
 public:
  static constexpr bool kAnyLayout = true;
  static constexpr int kFirstSetting = 1;

  bool accept(Node node) {
    kind_ = {computed_type(node.input(0)), node.is("CumProd"), param().exclusive, param().reverse};
    return true;
  }

  void enqueue(const Call& call) const {
    const Tensor x = call.input(0);
    cpu::scan(kind_, view_along(x, call.input(1).scalar<int64_t>()), x.raw(), call.output().raw(),
              parallel_of(call));
  }

 private:
  cpu::Scan kind_;
};

MINI_INFER_ON_LOAD add_plugins<Cumulative>({"CumSum", "CumProd"});

struct TopK : ComputingPlugin<TopK, TopKParam> {
  static constexpr int kFirstSetting = 1;

  void configure(const Setup& setup) const {
    setup.reserve_workspace(
        cpu::top_k_workspace_bytes(view_along(setup.input(0), param().axis), setup.thread_count()));
  }

  void enqueue(const Call& call) const {
    const Tensor x = call.input(0);
    cpu::top_k({scalar_type(x), param().largest}, view_along(x, param().axis),
               view_along(call.output(), param().axis).length, x.raw(), call.output().raw(),
               optional_output<int64_t>(call, 1), call.workspace(), parallel_of(call));
  }
};

REGISTER_PLUGIN(TopK, "", "TopK");

}  // namespace
}  // namespace mini_infer::cpu_packs
