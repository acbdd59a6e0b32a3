// Shape rules that depend on an input's contents, or that know their output's.
//
// Small integer and bool tensors carry their elements as Dims. A rule that passes them on makes its
// node vanish, which is how a dynamic model's shape arithmetic costs nothing at run time.
#pragma once

#include "plugin_packs/common/onnx/checks.h"

namespace mini_infer::onnx_ops {

using Elements = std::vector<Dim>;

// An integer input's elements, or the field where the node leaves the input out. Where only a run
// can tell, these give nothing, and ask for the contents: the rule must then use late dims.
std::optional<Elements> list_of_dims(const ShapeContext& node, int input,
                                     const Integers& field = {});
std::optional<Integers> list_of_numbers(const ShapeContext& node, int input,
                                        const Integers& field = {});

// The length of an input on which the output's rank depends.
int list_length(const ShapeContext& node, int input);

// The shape that an input spells out, with late dims if only a run can tell.
Shape shape_from_input(ShapeContext& node, int input);

// The integer that an input holds, unless only a run can tell.
std::optional<Dim> known_integer(const ShapeContext& node, int input);

// The same for a size, with a late dim where only a run can tell.
Dim size_from(ShapeContext& node, int input, int64_t smallest = 0);

// The sizes that an input lists, unless only a run can tell.
std::optional<Shape> known_sizes(const ShapeContext& node, int input, Dim count);

// The length of a list on which an output's rank depends.
int fixed_length(Node node, int input, int shortest, int longest);

// Whether a tensor of this type and shape can carry its elements.
bool can_carry(DataType dtype, const Shape& shape);

// Sets an output, with its elements if they are known and the type can hold them.
void set_carrying_output(ShapeContext& node, int index, DataType dtype, const Shape& shape,
                         const std::optional<Elements>& elements);

// Row-major, for a shape made of numbers.
Integers strides_of(const Shape& shape);

// A value's elements at offset + index * strides, for each index of `shape`. Nothing if they are
// unknown, or if the shape cannot carry them.
std::optional<Elements> strided_elements(Value value, const Shape& shape, const Integers& strides,
                                         int64_t offset = 0);

// The same for a value that is broadcast to the shape.
std::optional<Elements> broadcast_elements(Value value, const Shape& shape);

}  // namespace mini_infer::onnx_ops
