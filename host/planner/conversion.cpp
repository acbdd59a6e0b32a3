#include "host/planner/conversion.h"

#include <queue>

namespace mini_infer {
namespace {

ir::Node& make_conversion_node(ir::Graph& graph, const ir::Value& value, DataType from,
                               DataType to) {
  const auto like_value = [&](DataType dtype) {
    ir::Value& copy = graph.add_value(value.name);
    copy.dtype = dtype;
    copy.dims = value.dims;
    return &copy;
  };

  ir::Node& node = graph.add_node();
  node.name = value.name;
  node.inputs = {like_value(from)};
  node.outputs = {like_value(to)};
  return node;
}

std::optional<Conversion> find_converter(const Planning& planning, const ir::Value& value,
                                         const Representation& from, const Representation& to) {
  ir::Node& node = make_conversion_node(planning.graph, value, from.dtype, to.dtype);

  // Only a value that the precision has narrowed saturates. The model's own 16-bit floats overflow.
  node.precision = is_16_bit_float(value.dtype)      ? Precision::kFp32
                   : to.dtype == DataType::kBFloat16 ? Precision::kBf16
                                                     : Precision::kFp16;

  const auto fits = [&](const Format& format) {
    return static_cast<const Representation&>(format.inputs[0]) == from &&
           static_cast<const Representation&>(format.outputs[0]) == to;
  };

  const std::string device = from.on_device ? planning.device_type() : "cpu";
  for (const Creator* creator : planning.registry.converters(device)) {
    node.op = creator->op;
    if (std::optional<Plugin> plugin = Plugin::create(*creator, node)) {
      const std::vector<Format> formats = plugin->formats(node, planning.registry);
      if (std::any_of(formats.begin(), formats.end(), fits)) {
        return Conversion{to, std::move(plugin), &node};
      }
    }
  }
  return std::nullopt;
}

// Where a route may go from here, the likeliest first. Every converter meets the others at float32
// and at the linear layout.
std::vector<Representation> neighbours(const Representation& here, const Representation& goal,
                                       bool has_device) {
  const DataType hub = is_float(goal.dtype) ? DataType::kFloat32 : goal.dtype;

  std::vector<Representation> next;
  for (const DataType dtype : {goal.dtype, here.dtype, hub}) {
    for (const Layout* layout : {goal.layout, here.layout, &Layout::linear()}) {
      const Representation each{dtype, layout, here.on_device};
      if (std::find(next.begin(), next.end(), each) == next.end()) {
        next.push_back(each);
      }
    }
  }

  if (has_device) {
    const Representation copied{here.dtype, here.layout, !here.on_device};
    next.insert(here.on_device ? next.end() : next.begin(), copied);
  }
  return next;
}

}  // namespace

std::vector<Conversion> find_route(const Planning& planning, const ir::Value& value,
                                   const Representation& from, const Representation& to) {
  if (from == to) {
    return {};
  }

  std::vector<Representation> reached{from};
  std::queue<std::vector<Conversion>> routes;

  for (routes.emplace(); !routes.empty(); routes.pop()) {
    const std::vector<Conversion>& route = routes.front();
    const Representation here = route.empty() ? from : route.back().to;

    for (const Representation& next : neighbours(here, to, !planning.config.device.is_cpu())) {
      if (std::find(reached.begin(), reached.end(), next) != reached.end()) {
        continue;
      }
      std::optional<Conversion> conversion = next.on_device != here.on_device
                                                 ? Conversion{next}
                                                 : find_converter(planning, value, here, next);
      if (!conversion) {
        continue;
      }

      std::vector<Conversion> longer = route;
      longer.push_back(std::move(*conversion));
      if (next == to) {
        return longer;
      }
      reached.push_back(next);
      routes.push(std::move(longer));
    }
  }

  fail(StatusCode::kNotImplemented, "no loaded pack converts '{}' from {} to {}\n{}", value.name,
       from.to_string(), to.to_string(), planning.registry.search_report());
}

}  // namespace mini_infer
