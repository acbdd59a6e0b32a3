// Costs are in elements moved. A first pass in the nodes' order lets each follow its inputs; later
// passes move one node at a time to whatever is cheapest beside all of its neighbours.
#include "host/planner/format_search.h"

namespace mini_infer {
namespace {

constexpr int kPasses = 3;

// Only the ratios between sizes matter, so any plausible size will do for those not known yet.
constexpr int64_t kNominalSize = 64;

// A conversion reads and writes its tensor.
constexpr double kConversionPasses = 2;

// Beyond this many, a value's other readers are not asked whether they share a conversion.
constexpr size_t kMaxSiblings = 16;

// The user has asked for the precision, and its gain is in arithmetic, which sizes do not show.
// So a format that honours it always wins.
int count_full_precision_outputs(const ir::Node& node, const Format& format) {
  int count = 0;
  for (size_t index = 0; index < node.outputs.size(); ++index) {
    if (const ir::Value* output = node.outputs[index]) {
      const bool is_float32 = output->dtype == DataType::kFloat32;
      const DataType wanted = is_float32 ? storage_type(node.precision) : output->dtype;
      count += format.outputs[index].dtype != wanted ? 1 : 0;
    }
  }
  return count;
}

bool converts(const Representation& from, const Representation& to) {
  return from.dtype != to.dtype || from.layout != to.layout;
}

class FormatSearch {
 public:
  explicit FormatSearch(const ir::Graph& graph)
      : evaluate_(*graph.dims, [](int) { return kNominalSize; }), chosen_(graph.node_count()) {}

  const Format& chosen(const ir::Node& node) const { return *chosen_[node.id]; }

  void improve(const ir::Node& node, const std::vector<Format>& formats) {
    const Format*& best = chosen_[node.id];
    if (formats.size() == 1) {
      best = formats.data();
      return;
    }

    std::optional<std::pair<int, double>> lowest;
    for (const Format& format : formats) {
      const std::pair price(count_full_precision_outputs(node, format), cost(node, format));
      if (!lowest || price < *lowest) {
        lowest = price;
        best = &format;
      }
    }
  }

 private:
  double size_of(const ir::Value& value) {
    double elements = 1;
    for (const Dim dim : value.dims) {
      const Result<int64_t> size = capture([&] { return evaluate_(dim); });
      elements *= static_cast<double>(size.ok() ? std::max<int64_t>(size.value(), 1) : 1);
    }
    return elements;
  }

  Representation as_produced(const ir::Value& value) const {
    if (value.producer == nullptr || value.producer->control) {
      return {value.dtype};
    }
    const std::vector<ir::Value*>& outputs = value.producer->outputs;
    return chosen(*value.producer)
        .outputs[std::find(outputs.begin(), outputs.end(), &value) - outputs.begin()];
  }

  // The different forms in which the value is wanted, by readers that have chosen already.
  std::vector<Representation> as_wanted(const ir::Value& value, const ir::Node* except) const {
    std::vector<Representation> forms;
    const auto add = [&](Representation form) {
      form.on_device = false;
      if (std::find(forms.begin(), forms.end(), form) == forms.end()) {
        forms.push_back(form);
      }
    };

    if (value.is_graph_output()) {
      add({value.dtype});
    }
    for (size_t each = 0; each < std::min(value.uses.size(), kMaxSiblings); ++each) {
      const auto [reader, port] = value.uses[each];
      if (reader != except && chosen_[reader->id] != nullptr) {
        add(chosen(*reader).inputs[port]);
      }
    }
    return forms;
  }

  double cost(const ir::Node& node, const Format& format) {
    double total = 0;

    for (size_t index = 0; index < node.inputs.size(); ++index) {
      // A constant is converted once, while the plan is built.
      const ir::Value* input = node.inputs[index];
      if (input == nullptr || input->constant) {
        continue;
      }

      std::vector<Representation> available = as_wanted(*input, &node);
      available.push_back(as_produced(*input));
      const bool is_new = std::all_of(available.begin(), available.end(), [&](const auto& form) {
        return converts(form, format.inputs[index]);
      });
      total += size_of(*input) * (format.cost + (is_new ? kConversionPasses : 0));
    }

    for (size_t index = 0; index < node.outputs.size(); ++index) {
      if (const ir::Value* output = node.outputs[index]) {
        double passes = format.cost;
        for (const Representation& form : as_wanted(*output, nullptr)) {
          passes += converts(format.outputs[index], form) ? kConversionPasses : 0;
        }
        total += size_of(*output) * passes;
      }
    }
    return total;
  }

  Evaluator evaluate_;
  std::vector<const Format*> chosen_;
};

}  // namespace

std::vector<Format> choose_formats(const ir::Graph& graph, const std::vector<ir::Node*>& nodes,
                                   const std::vector<Candidate>& candidates) {
  FormatSearch search(graph);
  for (int pass = 0; pass < kPasses; ++pass) {
    for (size_t index = 0; index < nodes.size(); ++index) {
      search.improve(*nodes[index], candidates[index].formats);
    }
  }

  std::vector<Format> formats;
  formats.reserve(nodes.size());
  for (const ir::Node* node : nodes) {
    formats.push_back(search.chosen(*node));
  }
  return formats;
}

}  // namespace mini_infer
