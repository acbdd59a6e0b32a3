// A model's nodes as one flat list, with its local functions inlined.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "mini_infer/graph/graph.h"

namespace mini_infer {
namespace onnx {
class AttributeProto;
class ModelProto;
}  // namespace onnx

struct FlatNode {
  Node node;  // Named, and without fields.

  // They point into the model. References to a function's attributes are resolved.
  std::map<std::string, const onnx::AttributeProto*> attributes;
};

// A subgraph's nodes come along, before the node that holds it.
std::vector<FlatNode> flatten_nodes(const onnx::ModelProto& model);

}  // namespace mini_infer
