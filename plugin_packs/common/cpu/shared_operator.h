// For operators that turn their fields into tables, which all contexts then share:
//
//   struct Scaler {
//     using Param = ScalerParam;
//     static void infer(ShapeContext& node);  // Left out if the operator has a schema already.
//     Scaler(Node node, Param param);
//     void run(const Call& call) const;
//   };
#pragma once

#include "plugin_packs/common/cpu/plugin.h"

namespace mini_infer::cpu_packs {

template <class Operator>
class SharingPlugin : public ComputingPlugin<SharingPlugin<Operator>> {
 public:
  static constexpr bool kContainers = requires { Operator::kHasMaps; };

  bool accept(Node node) {
    operator_ = std::make_shared<const Operator>(node, node.param<typename Operator::Param>());
    return true;
  }

  void enqueue(const Call& call) const { operator_->run(call); }

 private:
  std::shared_ptr<const Operator> operator_;
};

template <class Operator>
Schema& add_shared_operator(const char* domain, const char* op_type) {
  using Plugin = SharingPlugin<Operator>;

  if constexpr (requires { &Operator::infer; }) {
    struct Defining : Plugin {
      static void infer_output_shapes(ShapeContext& node) { Operator::infer(node); }
    };
    return add_plugin<Defining>(domain, op_type).template fields<typename Operator::Param>();
  } else {
    return add_plugin<Plugin>(domain, op_type);
  }
}

}  // namespace mini_infer::cpu_packs

#define REGISTER_SHARED_OPERATOR(Operator, domain, op_type) \
  MINI_INFER_ON_LOAD ::mini_infer::cpu_packs::add_shared_operator<Operator>(domain, op_type)
