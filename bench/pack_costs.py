"""What a step through the ABI costs, and what the gated-tanh example's rewrite gains.

Every answer is checked before its time counts. See docs/packs.md.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
from cpu_peer import open_peer
from measuring import relative_error, time_calls
from onnx import helper

ROOT = Path(__file__).resolve().parents[1]

CHAIN_LENGTH = 1000
GATED_SIZES = (2**16, 2**20, 2**23)
TOLERANCES = {"fp32": 1e-4, "fp16": 1e-2}

Array = npt.NDArray[Any]


@dataclass
class Workload:
    model: onnx.ModelProto
    inputs: dict[str, Array]
    expected: Array

    def require_right(self, actual: Array, who: str, precision: str = "fp32") -> None:
        error = relative_error(actual, self.expected)
        if not error <= TOLERANCES[precision]:
            sys.exit(f"{who} is wrong by {error:.1e}")


def make_model(nodes: list[onnx.NodeProto], inputs: dict[str, Array]) -> onnx.ModelProto:
    infos = [helper.make_tensor_value_info(name, 1, x.shape) for name, x in inputs.items()]
    graph = helper.make_graph(nodes, "bench", infos, [helper.make_tensor_value_info("y", 1, None)])
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("custom", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def chain(length: int, op: str, gain_per_step: float = 0, **attributes: Any) -> Workload:
    names = ["x", *(f"v{index}" for index in range(length - 1)), "y"]
    nodes = [
        helper.make_node(op, [names[index]], [names[index + 1]], **attributes)
        for index in range(length)
    ]
    inputs = {"x": np.array([3], np.float32)}
    return Workload(make_model(nodes, inputs), inputs, inputs["x"] + length * gain_per_step)


def spelled_out_gate(size: int) -> Workload:
    x, g = np.random.default_rng(0).standard_normal((2, size), np.float32)
    nodes = [
        helper.make_node("Constant", [], ["a"], value_float=2.0),
        helper.make_node("Constant", [], ["b"], value_float=1.5),
        helper.make_node("Mul", ["x", "a"], ["p"]),
        helper.make_node("Tanh", ["p"], ["t"]),
        helper.make_node("Mul", ["g", "b"], ["q"]),
        helper.make_node("Sigmoid", ["q"], ["s"]),
        helper.make_node("Mul", ["t", "s"], ["y"]),
    ]
    inputs = {"x": x, "g": g}
    return Workload(make_model(nodes, inputs), inputs, np.tanh(2 * x) / (1 + np.exp(-1.5 * g)))


@dataclass
class Bench:
    prefix: Path
    device: str
    precision: str
    threads: int
    seconds: float

    def example(self, name: str) -> Path:
        return self.prefix / "examples/packs" / name

    def ours(self, workload: Workload, packs: Path | None = None, optimize: bool = True) -> float:
        """The median of a run, in seconds. Off the CPU, by the device's clock."""
        with tempfile.TemporaryDirectory() as scratch:
            onnx.save(workload.model, f"{scratch}/model.onnx")
            command = [f"{self.prefix}/bin/mini-infer", "bench", f"{scratch}/model.onnx", "--json"]
            command += [f"--device={self.device}", f"--precision={self.precision}"]
            command += [f"--threads={self.threads}", f"--seconds={self.seconds}"]
            command += [f"--output-dir={scratch}", f"--set=optimize={str(optimize).lower()}"]
            command += [f"--pack-dir={packs}"] if packs else []
            for name, array in workload.inputs.items():
                np.save(f"{scratch}/{name}.npy", array)
                command.append(f"--input={name}={scratch}/{name}.npy")

            (case,) = json.loads(subprocess.check_output(command))["cases"]
            workload.require_right(np.load(f"{scratch}/y.npy"), "Mini-Infer", self.precision)
        return float(case.get("device_latency_ms", case["latency_ms"])["p50"]) / 1e3

    def peer(self, workload: Workload, optimize: bool = True) -> float:
        session = open_peer(workload.model.SerializeToString(), self.threads, optimize)
        workload.require_right(session.run(None, workload.inputs)[0], "ONNX Runtime")
        times = time_calls(lambda: session.run(None, workload.inputs), self.seconds)
        return statistics.median(times)


def report_steps(bench: Bench) -> None:
    """The peer's figure leaves out the cost of a call from Python. Ours is the whole run's."""
    long, short = (bench.peer(chain(n, "Abs"), optimize=False) for n in (CHAIN_LENGTH, 1))
    peer = (long - short) / (CHAIN_LENGTH - 1)
    print(f"A step in a chain of {CHAIN_LENGTH} one-element nodes, with fusion off")
    print(f"  {'ONNX Runtime, Abs':32}{peer * 1e9:7.1f} ns")

    link = partial(chain, CHAIN_LENGTH, domain="custom")
    chains = [
        ("plain C, HardShrink", bench.example("plain_c"), link("HardShrink")),
        ("the SDK, AddPlugin", bench.example("add"), link("AddPlugin", 1, valueToAdd=1.0)),
        ("cpu_basic, Abs", None, chain(CHAIN_LENGTH, "Abs")),
        ("Python, returning its input", ROOT / "bench", link("Same")),
    ]
    for label, packs, workload in chains:
        step = bench.ours(workload, packs, optimize=False) / CHAIN_LENGTH
        print(f"  {label:32}{step * 1e9:7.1f} ns, {step / peer:.3f} of ONNX Runtime's")


def report_fusion(bench: Bench) -> None:
    print(f"tanh(2x) * sigmoid(1.5g), spelled out, on {bench.device} in {bench.precision}")
    for size in GATED_SIZES:
        workload = spelled_out_gate(size)
        plain, fused = bench.ours(workload), bench.ours(workload, bench.example("gated_tanh"))
        line = f"  {size:8} elements: {plain * 1e6:.1f} us, with the pack {fused * 1e6:.1f} us"
        line += f" ({plain / fused:.2f}x as fast)"
        if bench.device == "cpu":
            line += f", {fused / bench.peer(workload):.2f} of ONNX Runtime's time"
        print(line)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prefix", type=Path, default=ROOT / "build/release")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", choices=TOLERANCES, default="fp32")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=0.5, help="for each measurement")
    bench = Bench(**vars(parser.parse_args()))

    if bench.device == "cpu":
        report_steps(bench)
    report_fusion(bench)


if __name__ == "__main__":
    main()
