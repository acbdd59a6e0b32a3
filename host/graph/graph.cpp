#include "mini_infer/graph/graph.h"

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
  return fmt::format("{}[{}]", sdk::name_of(info.dtype), join(info.shape, ", ", to_text));
}

}  // namespace mini_infer
