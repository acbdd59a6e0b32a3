#include "host/runtime/configured_step.h"

namespace mini_infer {

ConfiguredStep::ConfiguredStep(SegmentContext& context, int index,
                               std::shared_ptr<const Shapes> shapes)
    : context_(context),
      index_(index),
      shapes_(std::move(shapes)),
      call_(context.frame.invocation(context.segment.first_step + index, describe_ports())) {
  if (has_work_ && context.step(index).plugin) {
    configure();
  }
}

std::vector<const mi_tensor*> ConfiguredStep::describe_ports() {
  const Step& step = context_.step(index_);
  const std::vector<int>& uses = context_.segment.ports[index_];
  tensors_.resize(uses.size());

  std::vector<const mi_tensor*> ports(uses.size());
  for (size_t port = 0; port < uses.size(); ++port) {
    if (uses[port] == kNoSlot) {
      continue;
    }
    const TensorView& view = context_.shapes.of_use(*shapes_, uses[port]).view;
    has_work_ = has_work_ || (port >= step.inputs.size() && !view.is_empty());

    tensors_[port] = *view.get();
    tensors_[port].data = context_.data.fixed_address(uses[port]);
    tensors_[port].quantization = step.quantizations.at_port(port);
    ports[port] = &tensors_[port];
  }
  return ports;
}

void ConfiguredStep::configure() {
  const Plugin& plugin = context_.frame.plugin(context_.segment.first_step + index_);

  if (!plugin.traits().growths.empty()) {
    const auto& growths = context_.shapes.growths();
    for (size_t growth = 0; growth < growths.size(); ++growth) {
      if (growths[growth].step == index_ && shapes_->sizes[growths[growth].capacity] > 0) {
        call_.live_lengths.push_back(
            {growths[growth].offer.input, context_.data.live_length(growth)});
      }
    }
  }
  configuration_ = plugin.configure(call_);

  // A packed constant has no bytes to share.
  const std::vector<int>& uses = context_.segment.ports[index_];
  std::erase_if(call_.aliases, [&](const AliasOffer& offer) {
    return context_.slot_of(uses[offer.input]).kind == Slot::Kind::kPacked;
  });
}

bool ConfiguredStep::suits(const Shapes& shapes) const {
  return context_.shapes.are_equal_for_step(index_, *shapes_, shapes);
}

void ConfiguredStep::enqueue(std::span<void* const> addresses, void* workspace, void* state_data) {
  const std::vector<int>& uses = context_.segment.ports[index_];
  for (size_t port = 0; port < uses.size(); ++port) {
    if (uses[port] != kNoSlot) {
      tensors_[port].data = addresses[uses[port]];
    }
  }
  call_.workspace = workspace;
  call_.state_data = state_data;

  Frame& frame = context_.frame;
  if (context_.step(index_).plugin) {
    frame.plugin(context_.segment.first_step + index_).enqueue(configuration_, call_);
    return;
  }

  const bool from_device = context_.slot_of(uses[0]).representation.on_device;
  frame.resources.stream().copy(tensors_[1].data, tensors_[0].data,
                                context_.shapes.of_use(*shapes_, uses[0]).bytes,
                                direction_between(from_device, !from_device));
}

}  // namespace mini_infer
