"""One engine on one model, for cpu.py, which runs this in a process of its own.

It prints the time to its first answer. For each line that it then reads, it takes a turn and prints
the time of a run. At the end it saves its answers, and prints its memory.
"""

import argparse
import functools
import importlib
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
from measuring import Tensors, memory_bytes, time_calls

Session = Callable[[Tensors], list[npt.NDArray[Any]]]


def open_mini_infer(module: Any, args: argparse.Namespace, _: Tensors | None) -> Session:
    session = module.InferenceSession(args.model, threads=args.threads, precision=args.precision)
    return lambda inputs: list(session.run(None, inputs))


def open_onnxruntime(module: Any, args: argparse.Namespace, _: Tensors | None) -> Session:
    module.disable_telemetry_events()
    options = module.SessionOptions()
    options.intra_op_num_threads = args.threads
    options.log_severity_level = 3
    session = module.InferenceSession(args.model, options, providers=["CPUExecutionProvider"])
    return lambda inputs: list(session.run(None, inputs))


def open_openvino(module: Any, args: argparse.Namespace, only_request: Tensors | None) -> Session:
    core = module.Core()
    graph = core.read_model(args.model)
    if only_request is not None:
        # It is at its fastest when it compiles for fixed shapes.
        graph.reshape({name: list(array.shape) for name, array in only_request.items()})
    settings = {
        "INFERENCE_NUM_THREADS": args.threads,
        "INFERENCE_PRECISION_HINT": {"fp32": "f32", "bf16": "bf16"}[args.precision],
        "PERFORMANCE_HINT": "LATENCY",
    }
    request = core.compile_model(graph, "CPU", settings).create_infer_request()
    shares = only_request is not None
    return lambda inputs: list(request.infer(inputs, shares, shares).values())


ENGINES = {
    "mini_infer": open_mini_infer,
    "onnxruntime": open_onnxruntime,
    "openvino": open_openvino,
}


def serve(session: Session, requests: list[Tensors], tokens: int) -> list[npt.NDArray[Any]]:
    """Runs the requests, or decodes from the first. Returns the last run's outputs."""
    if not tokens:
        for request in requests:
            outputs = session(request)
        return outputs

    inputs = dict(requests[0])
    past = [name for name in inputs if name.startswith("past")]
    for token in range(tokens):
        outputs = session(inputs)
        # The tokens are given, so that a near tie cannot send the engines different ways.
        inputs["input_ids"] = np.full_like(inputs["input_ids"], 1000 + token)
        inputs["attention_mask"] = np.pad(inputs["attention_mask"], [(0, 0), (0, 1)], "edge")
        inputs.update(zip(past, outputs[1:], strict=True))
    return outputs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=ENGINES)
    parser.add_argument("model", type=Path)
    parser.add_argument("folder", type=Path, help="holds request*.npz, and receives ENGINE.npz")
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--seconds", type=float, required=True)
    parser.add_argument("--turns", type=int, required=True)
    parser.add_argument("--precision", default="fp32")
    parser.add_argument("--tokens", type=int, default=0)
    args = parser.parse_args()

    requests = [dict(np.load(file)) for file in sorted(args.folder.glob("request*.npz"))]
    is_fixed = len(requests) == 1 and not args.tokens

    # OpenVINO reports usage when it is imported, unless it cannot import this.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    module = importlib.import_module(args.engine)
    memory_before = memory_bytes("VmRSS")

    start = time.perf_counter()
    session = ENGINES[args.engine](module, args, requests[0] if is_fixed else None)
    session(requests[0])
    print((time.perf_counter() - start) * 1000, flush=True)

    # A stream of requests is never repeated, since meeting new shapes is its cost.
    for turn, _ in enumerate(sys.stdin):
        part = requests[turn :: args.turns] if len(requests) > 1 else requests
        one_pass = functools.partial(serve, session, part, args.tokens)
        times = time_calls(one_pass, args.seconds if len(requests) == 1 else 0)
        print(statistics.median(times) / (args.tokens or len(part)) * 1000, flush=True)

    outputs = serve(session, requests[-1:], args.tokens)
    memory = memory_bytes("VmHWM") - memory_before
    np.savez(args.folder / f"{args.engine}.npz", *outputs)
    print(memory)


if __name__ == "__main__":
    main()
