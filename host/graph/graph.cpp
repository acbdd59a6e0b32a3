#include "mini_infer/graph/graph.h"

#include <array>

#include "host/core/error.h"
#include "host/core/text.h"

namespace mini_infer {

std::string to_string(const TensorInfo& info) {
  const auto to_text = [](const Extent& extent) {
    if (const auto* name = std::get_if<std::string>(&extent)) {
      return name->empty() ? "?" : *name;
    }
    return std::to_string(std::get<int64_t>(extent));
  };
  if (is_map(info.kind)) {
    return fmt::format("{} from {} to {}", info.shape.size() > 1 ? "sequence of maps" : "map",
                       sdk::name_of(key_type(info.kind)), sdk::name_of(info.dtype));
  }

  const std::string tensor = fmt::format("{}[{}]", sdk::name_of(info.dtype),
                                         info.has_rank ? join(info.shape, ", ", to_text) : "...");

  constexpr std::array kPrefixes = {"", "sequence of ", "optional ", "optional sequence of "};
  return kPrefixes.at(static_cast<size_t>(info.kind)) + tensor;
}

}  // namespace mini_infer
