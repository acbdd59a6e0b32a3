#include "host/planner/candidates.h"

#include "host/core/text.h"

namespace mini_infer {
namespace {

bool may_store(DataType in_model, DataType stored, Precision precision) {
  return stored == in_model ||
         (in_model == DataType::kFloat32 && stored == storage_type(precision)) ||
         (is_16_bit_float(in_model) && stored == DataType::kFloat32);
}

bool is_allowed(const Format& format, const ir::Node& node, bool on_cpu) {
  // The CPU has no arithmetic on 16-bit floats, so storing them would only add conversions.
  const Precision precision = on_cpu ? Precision::kFp32 : node.precision;

  if (node.has_boxes()) {
    return is_as_in_model(format, node);
  }
  const auto allowed = [&](const ir::Value* value, const Port& port) {
    return value == nullptr || may_store(value->dtype, port.dtype, precision);
  };
  return std::equal(node.inputs.begin(), node.inputs.end(), format.inputs.begin(), allowed) &&
         std::equal(node.outputs.begin(), node.outputs.end(), format.outputs.begin(), allowed);
}

std::string why_missing(const Registry& registry, const ir::Node& node) {
  if (registry.find_schema(node.op, node.version) == nullptr) {
    return "no pack defines it";
  }
  if (!registry.implements(node.op, node.version)) {
    return "no pack implements it";
  }

  const std::string inputs = join(node.inputs, ", ", [](const ir::Value* input) {
    return input ? fmt::format("{} of rank {}", name_of(input->dtype), input->dims.size()) : "none";
  });
  return fmt::format("no pack takes it with these attributes and inputs ({})", inputs);
}

}  // namespace

std::optional<Candidate> ask_creator(const Creator& creator, const Registry& registry,
                                     const ir::Node& node, const FormatFilter& filter) {
  const uint32_t flags = creator.table.flags;
  if ((!node.quantizations.empty() && (flags & MI_CREATOR_QUANTIZED) == 0) ||
      (node.has_containers() &&
       ((flags & MI_CREATOR_CONTAINERS) == 0 || creator.device != "cpu"))) {
    return std::nullopt;
  }

  std::optional<Plugin> plugin = Plugin::create(creator, node);
  if (!plugin) {
    return std::nullopt;
  }

  std::vector<Format> formats = plugin->formats(node, registry);
  std::erase_if(formats, [&](const Format& format) {
    return !is_allowed(format, node, creator.device == "cpu") || (filter && !filter(format));
  });
  if (formats.empty()) {
    return std::nullopt;
  }
  return Candidate{std::move(*plugin), std::move(formats)};
}

bool is_as_in_model(const Format& format, const ir::Node& node) {
  const auto plain = [](const ir::Value* value, const Port& port) {
    return value == nullptr || (port.dtype == value->dtype && port.layout == &Layout::linear());
  };
  return std::equal(node.inputs.begin(), node.inputs.end(), format.inputs.begin(), plain) &&
         std::equal(node.outputs.begin(), node.outputs.end(), format.outputs.begin(), plain);
}

std::optional<Candidate> find_candidate(const Registry& registry, const ir::Node& node,
                                        const std::string& device, const FormatFilter& filter) {
  std::vector<const Creator*> creators = registry.creators(node.op, node.version, device);
  std::stable_partition(creators.begin(), creators.end(), [&](const Creator* creator) {
    return creator->pack->name == node.pinned_pack;
  });

  for (const Creator* creator : creators) {
    auto candidate = with_context([&] { return describe(node, *creator); },
                                  [&] { return ask_creator(*creator, registry, node, filter); });
    if (candidate) {
      return candidate;
    }
  }
  return std::nullopt;
}

void refuse_missing(const Registry& registry, const std::vector<const ir::Node*>& nodes) {
  std::map<OperatorName, std::vector<const ir::Node*>> by_operator;
  for (const ir::Node* node : nodes) {
    by_operator[node->op].push_back(node);
  }

  std::string list;
  for (const auto& [op, users] : by_operator) {
    const ir::Node& first = *users.front();
    const std::string others =
        users.size() > 1 ? fmt::format(" and {} more", users.size() - 1) : "";
    list += fmt::format("  {} (opset {}, node '{}'{}): {}\n", op.to_string(), first.version,
                        first.name, others, why_missing(registry, first));
  }
  fail(StatusCode::kNotImplemented,
       "missing operators; put a pack that has them into a pack folder:\n{}{}", list,
       registry.search_report());
}

}  // namespace mini_infer
