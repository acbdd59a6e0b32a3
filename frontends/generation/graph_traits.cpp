#include "frontends/generation/graph_traits.h"

#include <set>

namespace mini_infer::generation {
namespace {

// Inputs of GroupQueryAttention.
constexpr int kPastKeys = 3;
constexpr int kPastValues = 4;
constexpr int kLastPositions = 5;
constexpr int kLongest = 6;

struct Reader {
  const Node* node;
  int port;

  bool is_grouped_attention(int first_port, int second_port) const {
    return node->op_type == "GroupQueryAttention" && (port == first_port || port == second_port);
  }
};

using Readers = std::map<std::string, std::vector<Reader>>;

void add_readers(const Graph& graph, Readers& readers) {
  for (const Node& node : graph.nodes) {
    for (int port = 0; port < std::ssize(node.inputs); ++port) {
      readers[node.inputs[port]].push_back({&node, port});
    }
    for (const auto& [role, body] : node.bodies) {
      add_readers(*body, readers);
    }
  }
}

bool has_any_node(const Graph& graph, const std::set<std::string>& types) {
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    return types.contains(node.op_type) || std::ranges::any_of(node.bodies, [&](const auto& body) {
             return has_any_node(*body.second, types);
           });
  });
}

enum class MaskUse { kLengths, kLengthsAndBranch, kOther };

// Follows the mask through the few operators that turn it into lengths.
MaskUse find_mask_use(const std::string& mask, Readers& readers) {
  static const std::set<std::string> kCounting = {
      "Add",      "Cast",      "Gather",    "Greater", "GreaterOrEqual",
      "Identity", "ReduceMax", "ReduceSum", "Reshape", "Shape",
      "Squeeze",  "Sub",       "Unsqueeze"};

  MaskUse use = MaskUse::kLengths;
  std::set<std::string> seen;
  for (std::vector<std::string> open = {mask}; !open.empty();) {
    const std::string name = std::move(open.back());
    open.pop_back();
    if (name.empty() || !seen.insert(name).second) {
      continue;
    }

    for (const Reader& reader : readers[name]) {
      if (reader.node->op_type == "If") {
        use = MaskUse::kLengthsAndBranch;
      } else if (kCounting.contains(reader.node->op_type)) {
        open.insert(open.end(), reader.node->outputs.begin(), reader.node->outputs.end());
      } else if (!reader.is_grouped_attention(kLastPositions, kLongest)) {
        return MaskUse::kOther;
      }
    }
  }
  return use;
}

bool is_buffer(const CacheTensor& cache, Readers& readers) {
  const std::vector<Reader>& of_past = readers[cache.past];
  return of_past.size() == 1 && of_past[0].is_grouped_attention(kPastKeys, kPastValues) &&
         std::ranges::count(of_past[0].node->outputs, cache.present) == 1;
}

}  // namespace

const TensorInfo* find_input(const Graph& graph, const std::string& name) {
  const auto found = std::ranges::find(graph.inputs, name, &TensorInfo::name);
  return found == graph.inputs.end() ? nullptr : &*found;
}

void find_traits(const Graph& graph, DecoderTraits& traits) {
  Readers readers;
  add_readers(graph, readers);

  const PortNames& names = traits.names;
  const bool has_mask = find_input(graph, names.mask) != nullptr;
  const MaskUse mask_use = has_mask ? find_mask_use(names.mask, readers) : MaskUse::kOther;
  traits.has_buffers = mask_use != MaskUse::kOther && traits.encoder_caches.empty() &&
                       std::ranges::all_of(traits.caches, [&](const CacheTensor& cache) {
                         return is_buffer(cache, readers);
                       });
  traits.depends_on_length = mask_use == MaskUse::kLengthsAndBranch;

  // Without buffers, shorter rows are padded on the left, which the model must be told.
  const bool takes_padding = has_mask && find_input(graph, names.positions) != nullptr &&
                             find_input(graph, "cache_position") == nullptr &&
                             !has_any_node(graph, {"GroupQueryAttention"});

  // These find one scale for a whole tensor, and so for all rows.
  const bool mixes_rows = has_any_node(graph, {"DynamicQuantizeLinear", "DynamicQuantizeMatMul"});

  const bool has_open_batch =
      std::holds_alternative<std::string>(find_input(graph, names.tokens)->shape[0]);
  traits.can_batch = (traits.has_buffers || takes_padding) && has_open_batch && !mixes_rows &&
                     !traits.depends_on_length && traits.encoder_caches.empty();
}

}  // namespace mini_infer::generation
