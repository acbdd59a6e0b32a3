"""Shows how planning grows with the graph: time and peak memory at two sizes, beside ONNX Runtime.

    python bench/planning.py [SHAPE...] [--nodes 5000 50000]

Each figure is from a process of its own, which loads the model and gives its first answer.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

WIDTH = 8
ENGINES = ["mini_infer", "onnxruntime"]


class Builder:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.random = np.random.default_rng(0)

    def constant(self, *shape: int) -> str:
        array = self.random.uniform(-0.5, 0.5, shape).astype(np.float32)
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return str(self.constants[-1].name)

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        output = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [output], **attributes))
        return output

    def model(self, outputs: list[str]) -> onnx.ModelProto:
        x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["batch", WIDTH])
        results = [onnx.ValueInfoProto(name=name) for name in outputs]
        graph = helper.make_graph(self.nodes, "planning", [x], results, self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def chain(graph: Builder, nodes: int) -> list[str]:
    """Additions and activations, one after another. All share one constant."""
    value, shared = "x", graph.constant(WIDTH)
    for _ in range(nodes // 2):
        value = graph.add("Tanh", graph.add("Add", value, shared))
    return [value]


def layers(graph: Builder, nodes: int) -> list[str]:
    """A chain of linear layers, each of which is fused."""
    value = "x"
    for _ in range(nodes // 3):
        product = graph.add("MatMul", value, graph.constant(WIDTH, WIDTH))
        value = graph.add("Relu", graph.add("Add", product, graph.constant(WIDTH)))
    return [value]


def filters(graph: Builder, nodes: int) -> list[str]:
    """A chain that keeps some of the rows, so that the data decides every size."""
    value = "x"
    for _ in range(nodes // 3):
        keep = graph.add(
            "Cast", graph.add("ArgMax", value, axis=1, keepdims=0), to=onnx.TensorProto.BOOL
        )
        value = graph.add("Compress", value, keep, axis=0)
    return [value]


def outputs(graph: Builder, nodes: int) -> list[str]:
    """Branches that all read the input, and are all outputs."""
    return [
        graph.add("Relu", graph.add("MatMul", "x", graph.constant(WIDTH, WIDTH)))
        for _ in range(nodes // 2)
    ]


def wide(graph: Builder, nodes: int) -> list[str]:
    """The same branches, joined by one node."""
    return [graph.add("Concat", *outputs(graph, nodes), axis=1)]


SHAPES: dict[str, Callable[[Builder, int], list[str]]] = {
    shape.__name__: shape for shape in (chain, layers, filters, wide, outputs)
}


@dataclass
class Turn:
    seconds: float
    megabytes: float
    answer: NDArray[Any]


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def take_turn(engine: str, path: Path) -> Turn:
    module = import_module(engine)
    if engine == "onnxruntime":
        module.disable_telemetry_events()
    x = np.linspace(-1, 1, 2 * WIDTH, dtype=np.float32).reshape(2, WIDTH)

    before, start = peak_megabytes(), time.perf_counter()
    answers = module.InferenceSession(str(path)).run(None, {"x": x})
    seconds = time.perf_counter() - start
    return Turn(seconds, peak_megabytes() - before, np.concatenate(answers, axis=1))


def measure(shape: str, nodes: int, engines: list[str]) -> list[Turn]:
    graph = Builder()
    model = graph.model(SHAPES[shape](graph, nodes))

    # The server starts small, and so its children do not inherit this process's peak.
    context = multiprocessing.get_context("forkserver")
    turns = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        onnx.save(model, path)
        for engine in engines:
            with ProcessPoolExecutor(1, context) as process:
                turns.append(process.submit(take_turn, engine, path).result())

    for turn in turns[1:]:
        np.testing.assert_allclose(turns[0].answer, turn.answer, rtol=1e-4, atol=1e-5)
    return turns


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES), help=", ".join(SHAPES))
    parser.add_argument("--nodes", nargs="+", type=int, default=[5_000, 50_000])
    parser.add_argument("--alone", action="store_true", help="without the peer, and so unchecked")
    arguments = parser.parse_args()

    engines = ENGINES[:1] if arguments.alone else ENGINES
    print("| Graph | Nodes |", " | ".join(engines), "|")
    for shape in arguments.shapes:
        for nodes in arguments.nodes:
            turns = measure(shape, nodes, engines)
            cells = [f"{turn.seconds:.2f} s, {turn.megabytes:.0f} MB" for turn in turns]
            print(f"| {shape} | {nodes:,} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
