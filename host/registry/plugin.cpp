#include "host/registry/plugin.h"

#include "host/core/alignment.h"
#include "host/core/text.h"
#include "host/graph/type_filter.h"

namespace mini_infer {
namespace {

// Returns nothing if the layout cannot hold the value.
std::optional<Port> read_port(const mi_format& format, size_t index, const ir::Value& value,
                              bool on_device, const Registry& registry) {
  const uint32_t flags = format.flags != nullptr ? format.flags[index] : 0;
  const char* name = format.layouts != nullptr ? format.layouts[index] : nullptr;

  Port port;
  port.dtype = static_cast<DataType>(format.dtypes[index]);
  port.layout = name != nullptr ? registry.find_layout(name) : &Layout::linear();
  port.on_device = on_device && (flags & MI_PORT_HOST) == 0;
  port.packed = (flags & MI_PORT_PACKED) != 0;

  if (port.layout == nullptr) {
    refuse("a format has the layout '{}', which no loaded pack registers", name);
  }
  if (std::ssize(value.dims) < port.layout->min_rank || !port.layout->holds(port.dtype) ||
      (port.packed && !value.constant)) {
    return std::nullopt;
  }
  return port;
}

// Lends a call the node's weights, and perhaps the plugin's traits, for one callback.
class SetupAccess {
 public:
  SetupAccess(Invocation& call, NodeWeights* weights, PluginTraits* traits = nullptr)
      : call_(call) {
    call.weights = weights;
    call.traits = traits;
  }
  SetupAccess(const SetupAccess&) = delete;
  SetupAccess& operator=(const SetupAccess&) = delete;

  ~SetupAccess() {
    call_.weights = nullptr;
    call_.traits = nullptr;
    call_.lent.clear();
  }

 private:
  Invocation& call_;
};

}  // namespace

std::string Format::to_string() const {
  const auto describe = [](const Port& port) {
    return port.to_string() + (port.packed ? " packed" : "") +
           (port.on_device ? " on the device" : "");
  };
  return join(inputs, ", ", describe) + " -> " + join(outputs, ", ", describe);
}

Plugin::Plugin(const Creator& creator, void* handle, std::shared_ptr<NodeWeights> weights)
    : creator_(&creator),
      weights_(std::move(weights)),
      handle_(handle, [terminate = creator.table.terminate](void* plugin) {
        if (terminate != nullptr) {
          terminate(plugin);
        }
      }) {}

std::optional<Plugin> Plugin::create(const Creator& creator, const ir::Node& node) {
  const TypeFilter filter(creator.accepted);
  if (TypeFilter::hides(node)) {
    return std::nullopt;
  }

  void* handle = nullptr;
  const mi_status status = creator.table.create(creator.table.user, &node, &handle);
  if (status == MI_DECLINED) {
    return std::nullopt;
  }
  check(status);
  return Plugin(creator, handle, nullptr);
}

std::vector<Format> Plugin::formats(const ir::Node& node, const Registry& registry) const {
  std::vector<Format> formats;

  mi_format_list list{[&](const mi_format& raw) {
    Format format{.cost = raw.cost};
    size_t index = 0;
    bool usable = true;

    const auto read_ports = [&](const std::vector<ir::Value*>& values, std::vector<Port>& ports) {
      for (const ir::Value* value : values) {
        const auto port = value ? read_port(raw, index, *value, on_device(), registry) : Port();
        usable = usable && port;
        ports.push_back(port.value_or(Port()));
        ++index;
      }
    };
    read_ports(node.inputs, format.inputs);
    read_ports(node.outputs, format.outputs);

    if (usable) {
      formats.push_back(std::move(format));
    }
  }};

  const TypeFilter filter(creator_->accepted);
  check(creator_->table.list_formats(handle_.get(), &node, &list));
  return formats;
}

std::vector<std::string> Plugin::tactics(const Invocation& call) const {
  mi_tactic_list list;
  if (creator_->table.list_tactics != nullptr) {
    check(creator_->table.list_tactics(handle_.get(), &call, &list));
  }
  return list.names;
}

void Plugin::initialize(Invocation& call, const ir::Node& node, WeightStore& store) {
  weights_ = std::make_shared<NodeWeights>(store, node, creator_->pack->name, on_device());
  traits_ = {};

  if (creator_->table.initialize != nullptr) {
    const SetupAccess access(call, weights_.get(), &traits_);
    check(creator_->table.initialize(handle_.get(), &call));
  }
  if ((creator_->table.flags & MI_CREATOR_PACKS_LATE) == 0) {
    weights_->forget_originals();
  } else {
    weights_->own_originals();
  }
}

std::string Plugin::serialize() const {
  mi_state_writer writer;
  if (creator_->table.serialize != nullptr) {
    check(creator_->table.serialize(handle_.get(), &writer));
  }
  return writer.bytes;
}

Plugin Plugin::clone() const {
  if (creator_->table.clone == nullptr) {
    return *this;
  }
  void* handle = nullptr;
  check(creator_->table.clone(handle_.get(), &handle));

  Plugin copy(*creator_, handle, weights_);
  copy.traits_ = traits_;
  return copy;
}

Plugin::Configuration Plugin::configure(Invocation& call) const {
  if (creator_->table.configure == nullptr) {
    return nullptr;
  }

  void* state = nullptr;
  const SetupAccess access(call, weights_.get());
  check(creator_->table.configure(handle_.get(), &call, &state));

  // A run without a state gives the plugin zeros in the workspace instead.
  if (call.state_bytes > 0) {
    call.workspace_bytes = round_up_to_alignment(call.workspace_bytes) + call.state_bytes;
  }

  if (state == nullptr) {
    return nullptr;
  }
  return {state, [plugin = handle_, release = creator_->table.release_state](void* owned) {
            if (release != nullptr) {
              release(plugin.get(), owned);
            }
          }};
}

}  // namespace mini_infer
