#include "host/planner/expected_sizes.h"

#include <array>
#include <set>

namespace mini_infer {
namespace {

struct Guess {
  int64_t batch;   // For an input's first axis.
  int64_t extent;  // For any other, such as a length or a width.
};

// Each costs as much to time as a model with fixed sizes does, so they are as far apart as a tactic
// can serve: the work about triples from one to the next.
constexpr std::array<Guess, 7> kGuesses = {
    {{1, 1}, {1, 16}, {1, 48}, {1, 128}, {3, 128}, {8, 128}, {24, 128}}};

// For each of the inputs' symbols, what the config expects, or 0.
std::vector<int64_t> configured_sizes(const Planning& planning) {
  const ir::Graph& graph = planning.graph;
  int count = 0;
  for (const ir::Value* input : graph.inputs) {
    for (const Dim dim : input->dims) {
      count = std::max(count, last_symbol(dim) + 1);
    }
  }

  std::vector<int64_t> sizes;
  for (int symbol = 0; symbol < count; ++symbol) {
    const auto range = planning.config.dims.find(graph.dims->symbol_name(symbol));
    sizes.push_back(range == planning.config.dims.end() ? 0 : range->second.opt);
  }
  return sizes;
}

std::vector<int64_t> guess_sizes(const ir::Graph& graph, std::vector<int64_t> sizes,
                                 const Guess& guess) {
  for (const ir::Value* input : graph.inputs) {
    for (size_t axis = 0; axis < input->dims.size(); ++axis) {
      if (const int symbol = last_symbol(input->dims[axis]); symbol >= 0 && sizes[symbol] == 0) {
        sizes[symbol] = axis == 0 ? guess.batch : guess.extent;
      }
    }
  }
  return sizes;
}

}  // namespace

ExpectedSizes::ExpectedSizes(const Planning& planning) {
  // Some of the inputs' sizes are no use without the others: the guards could not be checked.
  if (const std::vector<int64_t> sizes = configured_sizes(planning);
      std::ranges::count(sizes, 0) == 0) {
    *this =
        with_context([] { return "dims"; }, [&] { return ExpectedSizes(planning.graph, sizes); });
  }
}

ExpectedSizes::ExpectedSizes(const ir::Graph& graph, std::vector<int64_t> symbols)
    : input_symbols_(static_cast<int>(symbols.size())) {
  evaluate_.emplace(*graph.dims,
                    [values = std::move(symbols)](int symbol) { return values[symbol]; });
  for (const Guard& guard : graph.guards) {
    if (std::max(last_symbol(guard.a), last_symbol(guard.b)) < input_symbols_) {
      guard.check(*evaluate_);
    }
  }
}

std::vector<ExpectedSizes> ExpectedSizes::likely(const Planning& planning) {
  const std::vector<int64_t> configured = configured_sizes(planning);
  std::set<std::vector<int64_t>> seen = {configured};

  std::vector<ExpectedSizes> ladder;
  for (const Guess& guess : kGuesses) {
    const std::vector<int64_t> sizes = guess_sizes(planning.graph, configured, guess);
    if (!seen.insert(sizes).second) {
      continue;
    }
    if (auto rung = capture([&] { return ExpectedSizes(planning.graph, sizes); }); rung.ok()) {
      ladder.push_back(std::move(rung).value());
    }
  }
  return ladder;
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
