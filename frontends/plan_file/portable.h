// The portable part of a plan file: a model as an importer gives it, and the settings.
#pragma once

#include "frontends/plan_file/archive.h"
#include "mini_infer/core/engine_config.h"
#include "mini_infer/graph/graph.h"

namespace mini_infer {

saved::Tensor write_constant(const Constant& constant, ArchiveWriter& archive);
saved::Node write_node(const Node& node, ArchiveWriter& archive);
saved::Graph write_graph(const Graph& graph, ArchiveWriter& archive);
saved::Settings write_settings(const EngineConfig& config);

// Constants stay in the file until they are loaded.
Constant read_constant(const saved::Tensor& tensor, const ArchiveReader& archive);
Node read_node(const saved::Node& node, const ArchiveReader& archive);
Graph read_graph(const saved::Graph& graph, const ArchiveReader& archive);
void read_settings(const saved::Settings& settings, EngineConfig& config);

template <class Repeated, class Range>
void assign(Repeated* repeated, const Range& items) {
  repeated->Assign(items.begin(), items.end());
}

template <class Item, class Repeated>
std::vector<Item> list_of(const Repeated& repeated) {
  return {repeated.begin(), repeated.end()};
}

// Refuses a number that is no value of the enum.
template <class Enum>
Enum checked_enum(int number, Enum last) {
  if (number < 0 || number > static_cast<int>(last)) {
    throw Error(Status(StatusCode::kInvalidArgument, "the plan file has an unknown kind of entry"));
  }
  return static_cast<Enum>(number);
}

}  // namespace mini_infer
