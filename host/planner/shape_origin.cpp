#include "host/planner/shape_origin.h"

#include <unordered_set>

#include "host/core/text.h"

namespace mini_infer {

const ir::Value* nearest_foreign_shape(const std::vector<ir::Value*>& values) {
  std::vector<const ir::Value*> queue(values.begin(), values.end());
  std::unordered_set<const ir::Node*> seen;

  for (size_t next = 0; next < queue.size(); ++next) {
    const ir::Node* producer = queue[next] != nullptr ? queue[next]->producer : nullptr;
    if (producer == nullptr || !seen.insert(producer).second) {
      continue;
    }
    if (producer->schema != nullptr && producer->schema->pack->manifest.rank != MI_RANK_STOCK) {
      return queue[next];
    }
    queue.insert(queue.end(), producer->inputs.begin(), producer->inputs.end());
  }
  return nullptr;
}

std::string type_and_shape(const ir::Value& value) {
  const std::string dims = join(value.dims, ", ", [](Dim dim) { return to_string(dim); });
  return std::string(name_of(value.dtype)) + "[" + dims + "]";
}

}  // namespace mini_infer
