"""If and Loop nodes in a line."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from support.models import node


def body(nodes, inputs, outputs, **constants):
    def named(names):
        return [onnx.ValueInfoProto(name=name) for name in names.split()]

    initializers = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    return helper.make_graph(nodes, "body", named(inputs), named(outputs), initializers)


def declare(graph, **types):
    """Gives a graph's inputs and outputs of these names a (dtype, shape). Returns the graph."""
    for value in [*graph.input, *graph.output]:
        if value.name in types:
            dtype, shape = types[value.name]
            code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
            value.type.CopyFrom(helper.make_tensor_type_proto(code, shape))
    return graph


def branch(condition, output, then_nodes, else_nodes):
    bodies = [body(nodes, "", nodes[-1].output[0]) for nodes in (then_nodes, else_nodes)]
    return node("If", condition, output, then_branch=bodies[0], else_branch=bodies[1])


def loop(inputs, outputs, nodes, carried, results, **constants):
    nodes = [node("Identity", "goes_on", "still"), *nodes]
    graph = body(nodes, f"turn goes_on {carried}", f"still {results}", **constants)
    return node("Loop", inputs, outputs, body=graph)


def declaring(loop_node, **types):
    """The Loop, with types declared for its body's values."""
    declare(loop_node.attribute[0].g, **types)
    return loop_node
