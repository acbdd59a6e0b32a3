"""PyTorch's side of bench/gpu.py: one case, compiled with frozen weights and replayed as a graph.

It writes the inputs and the float32 answer to the folder, compiles, prints "ready", and waits for a
line before it tunes or times anything. So many can compile at once, and each has the GPU alone.
"""

import argparse
import importlib.util
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import model_zoo
import numpy as np
import onnx
import torch
from torch._inductor.compile_fx import compile_fx

LENET = Path(__file__).resolve().parents[1] / "models/lenet5"
DTYPES = {"fp32": torch.float32, "tf32": torch.float32, "fp16": torch.half, "bf16": torch.bfloat16}
WARMUP_RUNS = 3


def load_lenet() -> torch.nn.Module:
    spec = importlib.util.spec_from_file_location("train", LENET / "train.py")
    assert spec is not None and spec.loader is not None
    training = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(training)

    model = training.LeNet5()
    weights = onnx.load(LENET / "lenet5.onnx").graph.initializer
    model.load_state_dict({w.name: torch.tensor(onnx.numpy_helper.to_array(w)) for w in weights})
    return model.eval()


def load_case(args: argparse.Namespace) -> tuple[torch.nn.Module, dict[str, model_zoo.Array]]:
    if args.model == "lenet5":
        images = np.random.default_rng(0).standard_normal((args.batch, 1, 28, 28), np.float32)
        return load_lenet(), {"input": images}
    variant = model_zoo.Variant(args.model, pretrained=not args.random_weights)
    return model_zoo.build(variant), model_zoo.sample_inputs(args.model, args.batch)


def allow_tf32(allowed: bool) -> None:
    torch.backends.cudnn.allow_tf32 = allowed
    torch.backends.cuda.matmul.allow_tf32 = allowed


def compile_then_wait(graph: Any, example_inputs: Any) -> Any:
    compiled = compile_fx(graph, example_inputs)
    print("ready", flush=True)
    if not sys.stdin.readline():
        sys.exit("bench/gpu.py has ended")
    return compiled


def median_ms(run: Callable[[], None], seconds: float) -> float:
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    times = []
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        start.record()
        run()
        stop.record()
        stop.synchronize()
        times.append(start.elapsed_time(stop))
    return float(statistics.median(times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--batch", type=int, required=True)
    parser.add_argument("--precision", choices=DTYPES, required=True)
    parser.add_argument("--seconds", type=float, required=True)
    parser.add_argument("--random-weights", action="store_true")
    args = parser.parse_args()

    model, arrays = load_case(args)
    for name, array in arrays.items():
        np.save(args.folder / f"input_{name}.npy", array)
    torch.set_grad_enabled(False)
    allow_tf32(False)
    inputs = [torch.from_numpy(array).cuda() for array in arrays.values()]
    expected = model.cuda()(*inputs).cpu().numpy()
    np.save(args.folder / "expected.npy", expected)

    allow_tf32(args.precision == "tf32")
    torch.backends.cudnn.benchmark = True
    torch._inductor.config.freezing = True
    torch._inductor.config.freezing_discard_parameters = True
    form = {"dtype": DTYPES[args.precision], "memory_format": torch.channels_last}
    inputs = [x.to(**form) if x.is_floating_point() else x for x in inputs]
    compiled = torch.compile(model.to(**form), backend=compile_then_wait, fullgraph=True)
    for _ in range(WARMUP_RUNS):
        compiled(*inputs)

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = compiled(*inputs)
    torch.cuda.empty_cache()
    milliseconds = median_ms(graph.replay, args.seconds)
    error = model_zoo.relative_error(output.float().cpu().numpy(), expected)
    print(json.dumps({"ms": milliseconds, "error": error}), flush=True)


if __name__ == "__main__":
    main()
