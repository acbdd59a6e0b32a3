"""Models, tensors and test folders in a line or two."""

import zlib

import numpy as np
import onnx
from onnx import helper, numpy_helper

_random = np.random.default_rng(0)


def reseed(name):
    """Makes `randn` repeatable. Every test starts from a seed made of its own name."""
    _random.bit_generator.state = np.random.default_rng(
        zlib.crc32(name.encode())
    ).bit_generator.state


def randn(*shape, dtype=np.float32):
    return np.asarray(_random.standard_normal(shape)).astype(dtype)


def ints(values):
    return np.array(values, dtype=np.int64)


def node(op, inputs, outputs, *, name=None, domain="", **attributes):
    """Names are lists, or strings with spaces between them. `_` leaves an input or output out."""

    def names(given):
        listed = given.split() if isinstance(given, str) else given
        return ["" if item == "_" else item for item in listed]

    attributes = {
        key: numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
        for key, value in attributes.items()
    }
    return helper.make_node(
        op, names(inputs), names(outputs), name=name, domain=domain, **attributes
    )


def _input_info(name, spec):
    if isinstance(spec, np.ndarray | np.generic):
        dtype, shape = spec.dtype, spec.shape
    elif len(spec) == 2 and isinstance(spec[1], list | tuple):
        dtype, shape = spec
    else:
        dtype, shape = np.float32, spec
    element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element_type, list(shape))


def make_model(nodes, inputs, outputs=None, *, constants=None, opset=21, ir_version=10, **more):
    """Builds a ModelProto.

    Each of `inputs` is an example array, a float32 shape such as ["batch", 3], or (dtype, shape).
    `outputs` names the outputs, by default the last node's. Other domains get version 1.
    """
    nodes = [nodes] if isinstance(nodes, onnx.NodeProto) else list(nodes)
    outputs = outputs.split() if isinstance(outputs, str) else outputs
    outputs = outputs or [name for name in nodes[-1].output if name]

    graph = helper.make_graph(
        nodes,
        "test",
        [_input_info(name, spec) for name, spec in inputs.items()],
        [onnx.ValueInfoProto(name=name) for name in outputs],
        [numpy_helper.from_array(np.asarray(v), name) for name, v in (constants or {}).items()],
    )
    domains = sorted({item.domain for item in nodes} - {""})
    opsets = [helper.make_opsetid("", opset), *(helper.make_opsetid(d, 1) for d in domains)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=ir_version, **more)


def write_tensors(folder, prefix, tensors):
    folder.mkdir(parents=True, exist_ok=True)
    for index, (name, array) in enumerate(tensors.items()):
        proto = numpy_helper.from_array(np.asarray(array), name)
        onnx.save_tensor(proto, folder / f"{prefix}_{index}.pb")


def write_case(folder, model, sets):
    """Writes ONNX's test layout for `verify`. Each set is a pair of dicts: inputs and outputs."""
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    for index, (inputs, outputs) in enumerate(sets):
        write_tensors(folder / f"test_data_set_{index}", "input", inputs)
        write_tensors(folder / f"test_data_set_{index}", "output", outputs)
    return folder
