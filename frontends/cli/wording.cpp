#include "frontends/cli/wording.h"

#include <fmt/core.h>

#include "host/core/text.h"

namespace mini_infer::cli {

std::string size_text(size_t bytes) {
  const auto size = static_cast<double>(bytes);
  return size < 0x1p20 ? fmt::format("{:.1f} KiB", size / 0x1p10)
                       : fmt::format("{:.1f} MiB", size / 0x1p20);
}

std::string dims_text(const DimSizes& dims) {
  const auto to_text = [](const auto& dim) { return fmt::format("{}={}", dim.first, dim.second); };
  return dims.empty() ? "fixed shapes" : join(dims, ",", to_text);
}

std::string rate_text(double amount, double milliseconds) {
  return amount > 0 && milliseconds > 0 ? fmt::format("{:.1f}", amount / milliseconds / 1e6) : "";
}

std::string calls_text(const ProfiledStep& step) {
  return step.calls > 1 ? fmt::format(" x{}", step.calls) : "";
}

std::string op_text(const StepInfo& step) {
  if (step.kind == StepInfo::Kind::kOperator || !step.op.empty()) {
    return step.op;
  }
  return step.kind == StepInfo::Kind::kCopy ? "(copy)" : "(conversion)";
}

std::string result_text(const StepInfo& step) {
  return join(step.outputs, ", ", [](const PortInfo& port) {
    return to_string(port.tensor) + (port.layout == MI_LAYOUT_LINEAR ? "" : " " + port.layout);
  });
}

std::string sources_text(const StepInfo& step, size_t most) {
  std::vector<std::string> nodes = step.source_nodes;
  if (nodes.size() > most) {
    nodes.resize(most);
    return fmt::format("{} and {} more", join(nodes), step.source_nodes.size() - most);
  }
  return join(nodes);
}

}  // namespace mini_infer::cli
