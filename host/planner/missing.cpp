#include "host/planner/missing.h"

#include <boost/algorithm/string/predicate.hpp>
#include <set>

#include "host/core/text.h"

namespace mini_infer {
namespace {

std::string opsets_of(const mi_schema& schema) {
  return schema.last_version == MI_UNBOUNDED
             ? fmt::format("from opset {}", schema.first_version)
             : fmt::format("in opsets {} to {}", schema.first_version, schema.last_version);
}

// Operators of the same name in another domain, another case or other opsets.
std::vector<std::string> near_misses(const Registry& registry, const OperatorName& op) {
  std::set<std::string> misses;
  for (const auto& pack : registry.loaded().packs) {
    for (const Schema& schema : pack->schemas) {
      const OperatorName& other = schema.op;
      if (other == op) {
        misses.insert(fmt::format("the pack {} has it {}", pack->name, opsets_of(schema.table)));
      } else if (boost::iequals(other.type, op.type)) {
        misses.insert(fmt::format("the pack {} has {} in the domain '{}'", pack->name, other.type,
                                  other.domain.empty() ? "ai.onnx" : other.domain));
      }
    }
  }
  return {misses.begin(), misses.end()};
}

std::string objection_of(const Planning& planning, const Creator& creator, const ir::Node& node) {
  if (creator.device != "cpu" && creator.device != planning.device_type()) {
    return "runs it only on " + creator.device;
  }

  set_last_error(MI_OK, "");
  if (Plugin::create(creator, node)) {
    return "has no format for these types";
  }
  const std::string reason = last_error();
  return reason.empty() ? "declines it" : "declines it: " + reason;
}

std::string with_details(std::string summary, const std::vector<std::string>& details) {
  for (const std::string& detail : details) {
    summary += "\n    " + detail;
  }
  return summary;
}

std::string why_missing(const Planning& planning, const ir::Node& node) {
  const Registry& registry = planning.registry;
  if (registry.find_schema(node.op, node.version) == nullptr) {
    return with_details("no pack defines it", near_misses(registry, node.op));
  }
  if (!registry.implements(node.op, node.version)) {
    return "no pack implements it";
  }

  const std::string inputs = join(node.inputs, ", ", [](const ir::Value* input) {
    return input ? fmt::format("{} of rank {}", name_of(input->dtype), input->dims.size()) : "none";
  });
  return with_details(fmt::format("no pack takes it with these attributes and inputs ({})", inputs),
                      objections_to(planning, node));
}

}  // namespace

std::vector<std::string> objections_to(const Planning& planning, const ir::Node& node) {
  std::vector<std::string> objections;
  for (const auto& pack : planning.registry.loaded().packs) {
    for (const Creator& creator : pack->creators) {
      if (creator.op != node.op || node.version < creator.table.first_version ||
          node.version > creator.table.last_version) {
        continue;
      }
      std::string objection =
          fmt::format("the pack {} {}", pack->name, objection_of(planning, creator, node));
      if (std::ranges::count(objections, objection) == 0) {
        objections.push_back(std::move(objection));
      }
    }
  }
  return objections;
}

void refuse_missing(const Planning& planning, const std::vector<const ir::Node*>& nodes) {
  std::map<OperatorName, std::vector<const ir::Node*>> by_operator;
  for (const ir::Node* node : nodes) {
    by_operator[node->op].push_back(node);
  }

  std::string list;
  bool lacks_a_pack = false;
  for (const auto& [op, users] : by_operator) {
    const ir::Node& first = *users.front();
    const std::string others =
        users.size() > 1 ? fmt::format(" and {} more", users.size() - 1) : "";
    list += fmt::format("  {} (opset {}, node '{}'{}): {}\n", op.to_string(), first.version,
                        first.name, others, why_missing(planning, first));
    lacks_a_pack = lacks_a_pack || planning.registry.find_schema(op, first.version) == nullptr ||
                   !planning.registry.implements(op, first.version);
  }

  fail(StatusCode::kNotImplemented, "{}:\n{}{}",
       lacks_a_pack ? "missing operators; put a pack that has them into a pack folder"
                    : "the packs that have these operators decline the nodes",
       list, planning.registry.search_report());
}

}  // namespace mini_infer
