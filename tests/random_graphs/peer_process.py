"""ONNX Runtime in a process of its own, since some empty tensors crash it."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import numpy as np
import onnx
from onnx import numpy_helper
from onnxruntime.capi import onnxruntime_pybind11_state as errors
from support import assert_close
from support.compare import onnx_runtime


def difference(actual, expected):
    try:
        for index, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
            assert_close(ours, theirs, name=f"output {index}")
    except AssertionError as error:
        return str(error).strip()
    return None


def answers(model, feeds):
    """None for inputs that it refuses, which mostly make an empty tensor that it cannot take."""
    session = onnx_runtime(model)

    def answer(feed):
        try:
            return session.run(None, feed)
        except (errors.Fail, errors.InvalidArgument, errors.RuntimeException):
            return None

    return [answer(feed) for feed in feeds]


def initializers(graph):
    yield from graph.initializer
    for node in graph.node:
        for attribute in node.attribute:
            yield from initializers(attribute.g)


def is_on_an_edge(model, feed):
    """Whether a rounding error changes its own answer, as where a quantiser meets a tie."""
    noise = np.random.default_rng(0)

    def shaken(x):
        factor = noise.normal(1, 1e-6, x.shape)
        return np.asarray(x * factor, x.dtype) if x.dtype.kind == "f" else x

    (expected,) = answers(model, [feed])
    for _ in range(30):
        neighbour = onnx.ModelProto.FromString(model.SerializeToString())
        for tensor in initializers(neighbour.graph):
            tensor.raw_data = shaken(numpy_helper.to_array(tensor)).tobytes()
        (other,) = answers(neighbour, [{name: shaken(x) for name, x in feed.items()}])
        if other is None or difference(other, expected):
            return True
    return False


class Peer:
    def __init__(self):
        self.start()

    def start(self):
        self.process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))

    def call(self, function, *arguments):
        """None if it crashes."""
        try:
            return self.process.submit(function, *arguments).result()
        except BrokenProcessPool:
            self.start()
            return None
