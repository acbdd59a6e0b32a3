#include "host/graph/type_filter.h"

#include <utility>

namespace mini_infer {
namespace {

thread_local TypeSet visible_types;

// It has an input and an output, since packs take those for granted.
struct StandIn {
  ir::Value port;
  ir::Node node;

  StandIn() {
    port.dtype = DataType::kFloat32;
    node.op = {MI_HIDDEN_DOMAIN, "Hidden"};
    node.inputs = node.outputs = {&port};
  }
};

// Never destroyed, since a thread may still plan while the process ends.
const StandIn& the_stand_in = *new StandIn;

}  // namespace

TypeFilter::TypeFilter(TypeSet accepted) : outer_(std::exchange(visible_types, accepted)) {}

TypeFilter::~TypeFilter() {
  visible_types = outer_;
}

bool TypeFilter::hides(const ir::Node& node) {
  return !visible_types.allows(node.opt_in_types());
}

const ir::Node& TypeFilter::stand_in() {
  return the_stand_in.node;
}

bool TypeFilter::belongs_to_stand_in(const ir::Value* value) {
  return value == &the_stand_in.port;
}

}  // namespace mini_infer
