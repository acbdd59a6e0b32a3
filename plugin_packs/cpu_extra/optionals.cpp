// The operators on optionals, and Identity for any container.
#include "plugin_packs/cpu_extra/containers.h"

namespace mini_infer::cpu_packs {
namespace {

bool holds_sequence(int64_t kind) {
  return kind == MI_KIND_SEQUENCE || kind == MI_KIND_OPTIONAL_SEQUENCE;
}

void pass_container_on(const Call& call) {
  const Containers containers(call);
  if (!call.has_input(0) || containers.is_absent(0)) {
    containers.set_absent(0);
  } else {
    append_items(containers, 0, containers.count(0));
  }
}

struct OptionalParam {
  Integers type;  // The kind and the element type, for a node without an input.

  void fields(Fields& field) { field("type", type); }
};

struct Optional : ContainerPlugin<Optional, OptionalParam> {
  static void infer_output_shapes(ShapeContext& node, const OptionalParam& param) {
    const Value x = node.input(0);
    require(x || param.type.size() == 2, "it needs an input or the field 'type'");
    const bool of_sequence = holds_sequence(x ? kind_of(x) : param.type[0]);
    set_container(node, 0, of_sequence ? MI_KIND_OPTIONAL_SEQUENCE : MI_KIND_OPTIONAL,
                  x ? x.dtype() : type_from_code(param.type[1]), x ? item_rank(x) : kLateRank);
  }

  static void enqueue(const Call& call) { pass_container_on(call); }
};

struct OptionalHasElement : ContainerPlugin<OptionalHasElement> {
  static void infer_output_shapes(ShapeContext& node) {
    const Value x = node.input(0);
    if (x && kind_of(x) >= MI_KIND_OPTIONAL) {
      node.set_output(0, DataType::kBool, {});
    } else {
      node.set_output(0, DataType::kBool, {}, {x ? 1 : 0});
    }
  }

  static void enqueue(const Call& call) {
    *call.output().data<bool>() = !Containers(call).is_absent(0);
  }
};

class OptionalGetElement : public ContainerPlugin<OptionalGetElement> {
 public:
  static void infer_output_shapes(ShapeContext& node) {
    const Value x = node.input(0);
    if (holds_sequence(kind_of(x))) {
      set_container(node, 0, MI_KIND_SEQUENCE, x.dtype(), item_rank(x));
    } else if (kind_of(x) == MI_KIND_OPTIONAL) {
      set_late_tensor(node, x.dtype(), item_rank(x));
    } else {
      node.set_output(0, x);
    }
  }

  bool accept(Node node) {
    kind_ = kind_of(node.input(0));
    return true;
  }

  void enqueue(const Call& call) const {
    require(!Containers(call).is_absent(0), "the optional has no value");
    if (holds_sequence(kind_)) {
      pass_container_on(call);
    } else if (kind_ == MI_KIND_OPTIONAL) {
      give_item(call, Containers(call).item(0, 0));
    } else {
      copy_input_to_output(call);
    }
  }

 private:
  mi_kind kind_{};
};

struct ContainerIdentity : ContainerPlugin<ContainerIdentity> {
  static bool accept(Node node) { return kind_of(node.input(0)) != MI_KIND_TENSOR; }
  static void enqueue(const Call& call) { pass_container_on(call); }
};

REGISTER_PLUGIN(Optional, "", "Optional").versions(15).inputs(0, 1).containers();
REGISTER_PLUGIN(OptionalHasElement, "", "OptionalHasElement")
    .versions(15)
    .inputs(0, 1)
    .containers();
REGISTER_PLUGIN(OptionalGetElement, "", "OptionalGetElement").versions(15).containers();
REGISTER_PLUGIN(ContainerIdentity, "", "Identity");

}  // namespace
}  // namespace mini_infer::cpu_packs
