#include "plugin_packs/cuda_basic/formula/formats.h"

#include "plugin_packs/common/fusion/target.h"
#include "plugin_packs/cuda_basic/group_moments.h"

namespace mini_infer::cuda_packs::formula {
namespace {

// At any precision. Reading or writing it so saves a conversion.
bool stays_in_float32(Value value) {
  const bool is_given = !value.producer() && !value.is_constant();
  const bool is_only_returned = value.is_graph_output() && value.consumers().empty();
  return is_given || is_only_returned || value.producer().is(kGroupMoments, fusion::kCuda.domain);
}

// In the precision's type, and in the model's.
void add_types(Formats& formats, const Ports& ports, const std::vector<bool>& reads_channels_last,
               bool writes_channels_last, float cost) {
  const Node node = formats.node();
  const DataType narrow = storage_type(node.precision());
  for (const DataType for_float32 : {narrow, DataType::kFloat32}) {
    const auto stored = [&](Value value) {
      return value.dtype() == DataType::kFloat32 && !stays_in_float32(value) ? for_float32
                                                                             : value.dtype();
    };

    Format& format = formats.add().cost(cost).on_host(ports.sizes.value_or(-1));
    for (size_t input = 0; input < ports.inputs.size(); ++input) {
      const Value value = node.input(ports.inputs[input]);
      const bool channels_last = reads_channels_last[input] && value.rank() >= 3;
      for (int port = 0; port < node.input_count(); ++port) {
        if (node.input(port) == value) {
          format.input(port, stored(value)).input(port, channels_last ? kChannelsLast : kLinear);
        }
      }
    }
    for (int index = 0; index < node.output_count(); ++index) {
      format.output(index, stored(node.output(index)))
          .output(index, writes_channels_last ? kChannelsLast : kLinear);
    }
    if (narrow == DataType::kFloat32) {
      break;
    }
  }
}

// The best layouts for this output's. Without rows, reading against an input's layout still
// costs less than converting it first, so those formats follow.
void add_layouts(Formats& formats, const Scheduler& scheduler, const Ports& ports,
                 bool writes_channels_last) {
  constexpr float kCostOfCrossing = 0.4F;
  constexpr size_t kMostCrossedAlone = 3;

  const std::vector<std::optional<bool>> best = scheduler.best_layouts(writes_channels_last);
  std::vector<bool> layouts;
  std::vector<size_t> crossable;
  for (size_t input = 0; input < best.size(); ++input) {
    layouts.push_back(best[input].value_or(writes_channels_last));
    if (best[input] && !scheduler.reduces() &&
        !formats.node().input(ports.inputs[input]).is_constant()) {
      crossable.push_back(input);
    }
  }
  add_types(formats, ports, layouts, writes_channels_last, 0);

  std::vector<bool> all_crossed = layouts;
  for (const size_t input : crossable) {
    all_crossed[input].flip();
    if (crossable.size() > 1 && crossable.size() <= kMostCrossedAlone) {
      std::vector<bool> one_crossed = layouts;
      one_crossed[input].flip();
      add_types(formats, ports, one_crossed, writes_channels_last, kCostOfCrossing / 2);
    }
  }
  if (!crossable.empty()) {
    add_types(formats, ports, all_crossed, writes_channels_last, kCostOfCrossing);
  }
}

}  // namespace

void add_formats(Formats& formats, const Scheduler& scheduler, const Ports& ports) {
  for (const bool channels_last : {false, true}) {
    if (scheduler.can_write(channels_last)) {
      add_layouts(formats, scheduler, ports, channels_last);
    }
  }
}

}  // namespace mini_infer::cuda_packs::formula
