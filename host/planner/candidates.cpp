#include "host/planner/candidates.h"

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

}  // namespace mini_infer
