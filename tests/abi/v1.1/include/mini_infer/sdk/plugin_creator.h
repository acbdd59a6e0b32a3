// IPlugin and IPluginCreator, and the C callbacks over them. Both are compiled into the pack, so
// no C++ type crosses the ABI. Authors derive from plugin_base.h instead.
#pragma once

#include "mini_infer/sdk/call.h"
#include "mini_infer/sdk/schema.h"

namespace mini_infer::sdk {

// Each method is one callback of mi_creator.
class IPlugin {
 public:
  virtual ~IPlugin() = default;

  virtual void on_list_formats(Node node, mi_format_list* list) = 0;
  virtual std::vector<std::string> on_list_tactics(const Call& call) = 0;
  virtual void on_initialize(const Setup& setup) = 0;
  virtual std::unique_ptr<IPlugin> on_clone() const = 0;
  virtual void* on_configure(const Setup& setup) = 0;
  virtual void on_enqueue(const Call& call, void* state) = 0;
  virtual void on_release_state(void* state) noexcept = 0;
  virtual std::string on_serialize() const = 0;
};

// It has a schema's setters. Without a shape rule of its own, only versions() and accepts() matter.
class IPluginCreator : public Schema {
 public:
  enum class Role { kImplementation, kNewOperator, kConverter };

  IPluginCreator(const char* domain, const char* op_type, const char* device, uint32_t flags,
                 Role role)
      : Schema(domain, op_type), device_(device), flags_(flags), role_(role) {}

  // Returns null to decline.
  virtual std::unique_ptr<IPlugin> create(Node node) const = 0;

  void submit(mi_registrar* registrar) final {
    mi_creator creator = callbacks();
    creator.flags = flags_;
    creator.domain = raw().domain;
    creator.op_type = raw().op_type;
    creator.first_version = raw().first_version;
    creator.last_version = raw().last_version;
    creator.device = device_;
    creator.user = this;

    if (role_ == Role::kNewOperator) {
      Schema::submit(registrar);
    }
    const mi_host& host = *detail::host;
    const auto add = role_ == Role::kConverter ? host.register_converter : host.register_creator;
    detail::check(add(registrar, &creator));
  }

 private:
  static IPlugin& self(void* plugin) { return *static_cast<IPlugin*>(plugin); }

  static mi_creator callbacks() {
    using detail::guarded;

    mi_creator table{};
    table.struct_size = sizeof(table);
    table.create = [](void* user, const mi_node* node, void** plugin) -> mi_status {
      const mi_status status = guarded(
          [&] { *plugin = static_cast<IPluginCreator*>(user)->create(Node(node)).release(); });
      return status == MI_OK && *plugin == nullptr ? MI_DECLINED : status;
    };
    table.list_formats = [](void* plugin, const mi_node* node, mi_format_list* list) {
      return guarded([&] { self(plugin).on_list_formats(Node(node), list); });
    };
    table.list_tactics = [](void* plugin, const mi_call* call, mi_tactic_list* list) {
      return guarded([&] {
        for (const std::string& tactic : self(plugin).on_list_tactics(Call(call))) {
          detail::check(detail::host->plugin->add_tactic(list, tactic.c_str()));
        }
      });
    };
    table.initialize = [](void* plugin, const mi_call* call) {
      return guarded([&] { self(plugin).on_initialize(Setup(call)); });
    };
    table.clone = [](const void* plugin, void** clone) {
      return guarded([&] { *clone = static_cast<const IPlugin*>(plugin)->on_clone().release(); });
    };
    table.configure = [](void* plugin, const mi_call* call, void** state) {
      return guarded([&] { *state = self(plugin).on_configure(Setup(call)); });
    };
    table.enqueue = [](void* plugin, void* state, const mi_call* call) {
      return guarded([&] { self(plugin).on_enqueue(Call(call), state); });
    };
    table.release_state = [](void* plugin, void* state) { self(plugin).on_release_state(state); };
    table.terminate = [](void* plugin) { delete &self(plugin); };
    table.serialize = [](const void* plugin, mi_state_writer* writer) {
      return guarded([&] {
        const std::string state = static_cast<const IPlugin*>(plugin)->on_serialize();
        detail::check(detail::host->plugin->write_state(writer, state.data(), state.size()));
      });
    };
    return table;
  }

  const char* device_;
  uint32_t flags_;
  Role role_;
};

}  // namespace mini_infer::sdk
