// A model's graphs, with its local functions inlined.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "mini_infer/graph/graph.h"

namespace mini_infer {
namespace onnx {
class AttributeProto;
class GraphProto;
class ModelProto;
}  // namespace onnx

struct FlatGraph;

struct FlatNode {
  Node node;  // Named, and without fields or bodies.

  // They point into the model. References to a function's attributes are resolved.
  std::map<std::string, const onnx::AttributeProto*> attributes;
  std::map<std::string, std::shared_ptr<const FlatGraph>> bodies;
};

struct FlatGraph {
  const onnx::GraphProto* proto = nullptr;
  std::vector<FlatNode> nodes;
  std::vector<FlatNode> calls;  // As in Graph.

  // Inside a function, the new names of the graph's inputs, initializers and outputs.
  std::map<std::string, std::string> renamed;

  const std::string& name_of(const std::string& written) const {
    const auto found = renamed.find(written);
    return found != renamed.end() ? found->second : written;
  }
};

// ONNX's own domain has two spellings.
inline std::string domain_of(const std::string& written) {
  return written == "ai.onnx" ? "" : written;
}

FlatGraph flatten(const onnx::ModelProto& model);

}  // namespace mini_infer
