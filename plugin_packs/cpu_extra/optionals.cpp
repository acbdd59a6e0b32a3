// The operators on optionals, and Identity for any container.
#include "plugin_packs/cpu_extra/containers.h"

namespace mini_infer::cpu_packs {
namespace {

void pass_container_on(const Call& call) {
  const Containers containers(call);
  if (!call.has_input(0) || containers.is_absent(0)) {
    containers.set_absent(0);
  } else {
    containers.append_items(0, 0, 0, containers.count(0));
  }
}

struct Optional : ContainerPlugin<Optional> {
  static void enqueue(const Call& call) { pass_container_on(call); }
};

struct OptionalHasElement : ContainerPlugin<OptionalHasElement> {
  static void enqueue(const Call& call) {
    *call.output().data<bool>() = !Containers(call).is_absent(0);
  }
};

class OptionalGetElement : public ContainerPlugin<OptionalGetElement> {
 public:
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

class ContainerIdentity : public ContainerPlugin<ContainerIdentity> {
 public:
  bool accept(Node node) {
    is_map_ = is_map(node.input(0));
    return kind_of(node.input(0)) != MI_KIND_TENSOR;
  }

  // A map's two items differ in type, so they go one by one.
  void enqueue(const Call& call) const {
    if (is_map_) {
      Containers(call).append_item(0, 0, 0);
      Containers(call).append_item(0, 0, 1);
    } else {
      pass_container_on(call);
    }
  }

 private:
  bool is_map_ = false;
};

REGISTER_PLUGIN(Optional, "", "Optional").accepts(movable_types());
REGISTER_PLUGIN(OptionalHasElement, "", "OptionalHasElement").accepts(movable_types());
REGISTER_PLUGIN(OptionalGetElement, "", "OptionalGetElement").accepts(movable_types());
REGISTER_PLUGIN(ContainerIdentity, "", "Identity").accepts(opt_in_types());

}  // namespace
}  // namespace mini_infer::cpu_packs
