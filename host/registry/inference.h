// Holds one node to its schema, and runs the schema's rule for types and shapes.
#pragma once

#include "host/registry/pack.h"

namespace mini_infer {

extern const mi_inference_api kInferenceApi;

// Fills in the node's default fields and its outputs' types and dims, and returns what the rule
// requires of each run. Outputs whose elements the rule knows are cut off from the node.
std::vector<Guard> infer(ir::Node& node, const Schema& schema, DimPool& dims);

// For mi_containers_api.set_output.
void set_boxed_output(mi_inference& inference, int index, DataType dtype, ir::BoxedType boxed_type);

// Gives a value elements, and no producer. If all of them are numbers, it becomes a constant.
void set_elements(ir::Value& value, std::vector<Dim> elements);

}  // namespace mini_infer
