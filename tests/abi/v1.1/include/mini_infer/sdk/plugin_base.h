// The bases that a plugin derives from. A whole operator:
//
//   struct Twice : SimpleCPUPlugin<Twice> {
//     using Types = TypeList<float, Half>;
//
//     static void infer_output_shapes(ShapeContext& node) { node.set_output(0, node.input(0)); }
//
//     template <class T>
//     void enqueue(const Call& call) const {
//       const T* x = call.input(0).data<T>();
//       T* y = call.output(0).data<T>();
//       for (int64_t i = 0; i < call.output(0).size(); ++i) {
//         y[i] = 2 * x[i];
//       }
//     }
//   };
//   REGISTER_PLUGIN(Twice, "custom", "Twice");
//
// Leave infer_output_shapes out to implement an operator that already has a schema.
#pragma once

#include "mini_infer/sdk/format.h"
#include "mini_infer/sdk/plugin_creator.h"

namespace mini_infer::sdk {

// In place of a TypeList, for a plugin that only moves elements or dispatches for itself. It
// includes an opt-in type only if the plugin's registration accepts that.
struct AnyType {
  static constexpr bool contains(DataType /*type*/) { return true; }
};

namespace detail {

template <class Void, class Derived, class... Arguments>
inline constexpr bool kHasTypedEnqueue = false;

template <class Derived, class... Arguments>
inline constexpr bool
    kHasTypedEnqueue<std::void_t<decltype(std::declval<Derived&>().template enqueue<float>(
                         std::declval<Arguments>()...))>,
                     Derived, Arguments...> = true;

template <class Derived, class = void>
inline constexpr bool kHasShapeRule = false;

template <class Derived>
inline constexpr bool kHasShapeRule<Derived, std::void_t<decltype(&Derived::infer_output_shapes)>> =
    true;

// Lists the formats for each type in which the typed value can be stored: its own, the precision's
// in place of float32, and float32 in place of a 16-bit float.
template <class Describe>
void list_formats(Node node, Value typed, mi_format_list* list, bool (*supports)(DataType),
                  const Describe& describe) {
  const auto offer = [&](DataType dtype) {
    if (supports(dtype)) {
      Formats formats(node, typed, dtype);
      describe(formats);
      formats.submit(list);
    }
  };

  const DataType narrow = storage_type(node.precision());
  if (typed.dtype() == DataType::kFloat32 && narrow != DataType::kFloat32) {
    offer(narrow);
  }
  offer(typed.dtype());
  if (is_16_bit_float(typed.dtype())) {
    offer(DataType::kFloat32);
  }
}

}  // namespace detail

// Derived must be copyable, since that is its clone. It hides whichever of the public members
// below it wants to change, and writes enqueue.
template <class Derived, class ParamType>
class PluginBase : public IPlugin {
 public:
  using Param = ParamType;

  // Both the formats and the dispatch come from this list. With several types in it, enqueue is a
  // template on the type.
  using Types = TypeList<float>;

  // The input whose type is looked up in Types. With -1, or without that input, the first output.
  static constexpr int kTypedInput = 0;

  // See MI_CREATOR_RECORDABLE and its fellows.
  static constexpr bool kRecordable = false;
  static constexpr bool kPacksLate = false;
  static constexpr bool kQuantized = false;
  static constexpr bool kContainers = false;
  static constexpr bool kConcurrent = false;

  // Notes what it needs of the node, or returns false to leave it to the next pack.
  bool accept(Node /*node*/) { return true; }

  // For accept to return in place of false. If no pack takes the node, the user reads the reason.
  template <class... Parts>
  static bool decline(const Parts&... reason) {
    detail::host->fail(MI_DECLINED, concat(reason...).c_str());
    return false;
  }

  // Called for each of Types that the node can run in.
  void formats(Formats& formats) const { formats.add(); }

  std::vector<std::string> tactics(const Call& /*call*/) const { return {}; }

  void initialize(const Setup& /*setup*/) {}

  // What a plan file is to keep for initialize, which finds it in Setup::saved_state.
  std::string serialize() const { return {}; }

  // If it returns a state for these shapes, enqueue takes that as its second argument.
  void configure(const Setup& /*setup*/) const {}

  const Param& param() const { return param_; }

  static std::unique_ptr<IPlugin> create(Node node) {
    auto plugin = std::make_unique<Derived>();
    static_cast<PluginBase&>(*plugin).param_ = node.param<Param>();
    if (!plugin->accept(node)) {
      return nullptr;
    }
    return plugin;
  }

 private:
  Derived& self() { return static_cast<Derived&>(*this); }

  template <class Self = Derived>
  using StateOf = decltype(std::declval<Self&>().configure(std::declval<const Setup&>()));

  void on_list_formats(Node node, mi_format_list* list) final {
    const Value input = node.input(Derived::kTypedInput);
    const Value typed = input ? input : node.output(0);
    const std::function<void(Formats&)> describe = [&](Formats& each) { self().formats(each); };
    detail::list_formats(node, typed, list, &Derived::Types::contains, describe);
  }

  std::vector<std::string> on_list_tactics(const Call& call) final { return self().tactics(call); }

  void on_initialize(const Setup& setup) final { self().initialize(setup); }

  std::string on_serialize() const final { return static_cast<const Derived&>(*this).serialize(); }

  std::unique_ptr<IPlugin> on_clone() const final {
    return std::make_unique<Derived>(static_cast<const Derived&>(*this));
  }

  void* on_configure(const Setup& setup) final {
    if constexpr (std::is_void_v<StateOf<>>) {
      self().configure(setup);
      return nullptr;
    } else {
      return new StateOf<>(self().configure(setup));
    }
  }

  void on_enqueue(const Call& call, [[maybe_unused]] void* state) final {
    if constexpr (std::is_void_v<StateOf<>>) {
      dispatch(call);
    } else {
      dispatch(call, *static_cast<StateOf<>*>(state));
    }
  }

  void on_release_state([[maybe_unused]] void* state) noexcept final {
    if constexpr (!std::is_void_v<StateOf<>>) {
      delete static_cast<StateOf<>*>(state);
    }
  }

  template <class... State>
  void dispatch(const Call& call, State&... state) {
    using List = typename Derived::Types;

    if constexpr (std::is_same_v<List, AnyType>) {
      self().enqueue(call, state...);
    } else if constexpr (detail::kHasTypedEnqueue<void, Derived, const Call&, State&...>) {
      const bool has_input = call.has_input(Derived::kTypedInput);
      const DataType dtype = (has_input ? call.input(Derived::kTypedInput) : call.output()).dtype();
      const bool found = List::visit(dtype, [&](auto tag) {
        self().template enqueue<typename decltype(tag)::Type>(call, state...);
      });
      require(found, "a format has the type ", dtype, ", which is not among the plugin's Types");
    } else {
      static_assert(List::kSize == 1, "With several Types, enqueue must be a template");
      self().enqueue(call, state...);
    }
  }

  Param param_{};
};

// A plugin whose tensors are in host memory, and whose enqueue has finished when it returns.
template <class Derived, class Param>
class CPUPlugin : public PluginBase<Derived, Param> {
 public:
  static constexpr const char* kDevice = "cpu";
};

template <class Derived>
using SimpleCPUPlugin = CPUPlugin<Derived, NoParam>;

// Makes a class's plugins. REGISTER_PLUGIN makes one.
template <class Plugin>
class PluginCreator : public IPluginCreator {
 public:
  PluginCreator(const char* domain, const char* op_type, Role role)
      : IPluginCreator(domain, op_type, Plugin::kDevice, kFlags, role) {}

  std::unique_ptr<IPlugin> create(Node node) const override { return Plugin::create(node); }

 private:
  static constexpr uint32_t kFlags = (Plugin::kRecordable ? MI_CREATOR_RECORDABLE : 0) |
                                     (Plugin::kPacksLate ? MI_CREATOR_PACKS_LATE : 0) |
                                     (Plugin::kQuantized ? MI_CREATOR_QUANTIZED : 0) |
                                     (Plugin::kContainers ? MI_CREATOR_CONTAINERS : 0) |
                                     (Plugin::kConcurrent ? MI_CREATOR_CONCURRENT : 0);
};

// Registers a creator, and a schema too if the class has infer_output_shapes.
template <class Plugin>
Schema& add_plugin(const char* domain, const char* op_type) {
  using Role = IPluginCreator::Role;

  if constexpr (detail::kHasShapeRule<Plugin>) {
    return detail::add_registration<PluginCreator<Plugin>>(domain, op_type, Role::kNewOperator)
        .rule(&Plugin::infer_output_shapes)
        .template fields<typename Plugin::Param>();
  } else {
    return detail::add_registration<PluginCreator<Plugin>>(domain, op_type, Role::kImplementation);
  }
}

// See mi_host.register_converter.
template <class Plugin>
Schema& add_converter(const char* label) {
  return detail::add_registration<PluginCreator<Plugin>>("", label,
                                                         IPluginCreator::Role::kConverter);
}

}  // namespace mini_infer::sdk

// REGISTER_PLUGIN(GatedTanh, "custom", "GatedTanh").inputs(2);
#define REGISTER_PLUGIN(Plugin, domain, op_type) \
  MINI_INFER_ON_LOAD ::mini_infer::sdk::add_plugin<Plugin>(domain, op_type)

#define REGISTER_CONVERTER(Plugin, label) \
  MINI_INFER_ON_LOAD ::mini_infer::sdk::add_converter<Plugin>(label)
