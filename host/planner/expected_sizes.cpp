#include "host/planner/expected_sizes.h"

namespace mini_infer {

ExpectedSizes::ExpectedSizes(const Planning& planning) {
  const ir::Graph& graph = planning.graph;
  for (const ir::Value* input : graph.inputs) {
    for (const Dim dim : input->dims) {
      input_symbols_ = std::max(input_symbols_, last_symbol(dim) + 1);
    }
  }

  // Some of the inputs' sizes are no use without the others: the guards could not be checked.
  std::vector<int64_t> symbols;
  for (int symbol = 0; symbol < input_symbols_; ++symbol) {
    const auto range = planning.config.dims.find(graph.dims->symbol_name(symbol));
    if (range == planning.config.dims.end() || range->second.opt == 0) {
      return;
    }
    symbols.push_back(range->second.opt);
  }

  evaluate_.emplace(*graph.dims, [symbols](int symbol) { return symbols[symbol]; });
  for (const Guard& guard : graph.guards) {
    if (std::max(last_symbol(guard.a), last_symbol(guard.b)) < input_symbols_) {
      with_context([] { return "dims"; }, [&] { guard.check(*evaluate_); });
    }
  }
}

Shape ExpectedSizes::operator()(const std::vector<Dim>& dims) {
  Shape shape;
  for (const Dim dim : dims) {
    if (is_number(dim)) {
      shape.push_back(dim.number);
    } else {
      shape.push_back(evaluate_ && last_symbol(dim) < input_symbols_ ? (*evaluate_)(dim) : -1);
    }
  }
  return shape;
}

}  // namespace mini_infer
