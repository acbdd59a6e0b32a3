#include "host/planner/selection.h"

#include "host/planner/format_search.h"
#include "host/planner/missing.h"

namespace mini_infer {
namespace {

bool has_16_bit_storage(Precision precision) {
  return storage_type(precision) != DataType::kFloat32;
}

// A result that needs float32's range passes the need on through plain arithmetic, until it is
// combined with an ordinary value: a spelled-out variance stays wide up to the division by it.
void widen_where_range_matters(const std::vector<ir::Node*>& nodes, size_t value_count) {
  std::vector<bool> is_wide(value_count);

  for (ir::Node* node : nodes) {
    bool reads_wide = false;
    bool reads_ordinary = false;
    for (const ir::Value* input : node->inputs) {
      if (input != nullptr && is_float(input->dtype) && !input->constant) {
        (is_wide[input->id] ? reads_wide : reads_ordinary) = true;
      }
    }

    const bool carries = reads_wide && (node->schema->table.flags & MI_SCHEMA_CARRIES_RANGE) != 0;
    if ((node->keeps_range || carries) && has_16_bit_storage(node->precision)) {
      node->precision = Precision::kFp32;
    }
    for (const ir::Value* output : node->outputs) {
      if (output != nullptr) {
        is_wide[output->id] = node->keeps_range || (carries && !reads_ordinary);
      }
    }
  }
}

bool is_pinned_to_cpu(const Registry& registry, const ir::Node& node) {
  const auto creators = registry.creators(node.op, node.version, "cpu");
  return std::any_of(creators.begin(), creators.end(), [&](const Creator* creator) {
    return creator->pack->name == node.pinned_pack;
  });
}

void report_fallbacks(const EngineConfig& config, const std::vector<const ir::Node*>& nodes) {
  std::string list;
  for (const ir::Node* node : nodes) {
    list += "\n  " + node->describe();
  }

  const std::string device = config.device.to_string();
  if (config.cpu_fallback == CpuFallback::kError) {
    fail(StatusCode::kNotImplemented,
         "cpu_fallback is error, and no pack takes these nodes on {}:{}", device, list);
  }
  log(LogLevel::kWarning,
      fmt::format("no pack takes these nodes on {}, so they run on the CPU:{}", device, list));
}

std::vector<Candidate> find_candidates(const Planning& planning,
                                       const std::vector<ir::Node*>& nodes) {
  const Registry& registry = planning.registry;
  std::vector<Candidate> candidates;
  std::vector<const ir::Node*> fallbacks;
  std::vector<const ir::Node*> missing;

  for (ir::Node* node : nodes) {
    const bool tries_device =
        !planning.config.device.is_cpu() && !is_pinned_to_cpu(registry, *node);

    std::optional<Candidate> candidate;
    if (tries_device) {
      candidate = find_candidate(registry, *node, planning.device_type());
    }
    if (!candidate) {
      if (!planning.config.device.is_cpu()) {
        node->precision = Precision::kFp32;
      }
      candidate = find_candidate(registry, *node, "cpu");
      if (candidate && tries_device && !node->has_containers()) {
        fallbacks.push_back(node);
      }
    }

    if (candidate) {
      candidates.push_back(std::move(*candidate));
    } else {
      missing.push_back(node);
    }
  }

  if (!missing.empty()) {
    refuse_missing(planning, missing);
  }
  if (!fallbacks.empty()) {
    report_fallbacks(planning.config, fallbacks);
  }
  return candidates;
}

}  // namespace

std::vector<Choice> select_plugins(const Planning& planning) {
  std::vector<ir::Node*> nodes = planning.graph.nodes();
  std::erase_if(nodes, [](const ir::Node* node) { return node->control != nullptr; });
  widen_where_range_matters(nodes, planning.graph.value_count());

  std::vector<Candidate> candidates = find_candidates(planning, nodes);
  std::vector<Format> formats = choose_formats(planning.graph, nodes, candidates);

  std::vector<Choice> choices;
  choices.reserve(nodes.size());
  for (size_t index = 0; index < nodes.size(); ++index) {
    choices.push_back(
        {nodes[index], std::move(candidates[index].plugin), std::move(formats[index])});
  }
  return choices;
}

}  // namespace mini_infer
