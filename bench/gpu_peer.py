"""PyTorch's side of bench/gpu.py: one case, compiled with frozen weights and replayed as a graph.

It writes the inputs and the float32 answer to the folder, compiles, prints "ready", and waits for a
line before it is timed. So many can compile at once. Whatever times kernels in order to choose
among them has the GPU alone.
"""

import argparse
import fcntl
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
from torch._inductor.runtime.benchmarking import benchmarker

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


def attend_without_mask(model: Any) -> None:
    """While it is compiled, Transformers gives even an image a mask, which hides nothing but rules
    out flash attention. It makes none for an attention function of the user's own."""
    from transformers import AttentionInterface
    from transformers.integrations.sdpa_attention import sdpa_attention_forward

    AttentionInterface.register("unmasked", sdpa_attention_forward)
    model.set_attn_implementation("unmasked")


def load_case(args: argparse.Namespace) -> tuple[torch.nn.Module, dict[str, model_zoo.Array]]:
    if args.model == "lenet5":
        images = np.random.default_rng(0).standard_normal((args.batch, 1, 28, 28), np.float32)
        return load_lenet(), {"input": images}
    variant = model_zoo.Variant(args.model, pretrained=not args.random_weights)
    model = model_zoo.build(variant)
    if args.model == "vit_b16":
        attend_without_mask(model.model)
    return model, model_zoo.sample_inputs(args.model, args.batch)


def allow_tf32(allowed: bool) -> None:
    torch.backends.cudnn.allow_tf32 = allowed
    torch.backends.cuda.matmul.allow_tf32 = allowed


def wait_for_turn() -> None:
    print("ready", flush=True)
    if not sys.stdin.readline():
        sys.exit("bench/gpu.py has ended")


def compile_then_wait(graph: Any, example_inputs: Any) -> Any:
    """By default nothing is tuned before the first run."""
    compiled = compile_fx(graph, example_inputs)
    wait_for_turn()
    return compiled


def tune_in_turns(lock: Path) -> None:
    """max-autotune times kernels while it compiles, so the peers take turns at that."""
    benchmark = benchmarker.benchmark_gpu

    def benchmark_alone(*arguments: Any, **options: Any) -> Any:
        with lock.open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            return benchmark(*arguments, **options)

    benchmarker.benchmark_gpu = benchmark_alone


def compile_model(model: torch.nn.Module, inputs: list[torch.Tensor], mode: str, lock: Path) -> Any:
    # The compiler leaves recurrent layers to cuDNN, and compiles what lies between them.
    is_whole = not any(isinstance(layer, torch.nn.RNNBase) for layer in model.modules())
    if mode == "default" and is_whole:
        return torch.compile(model, backend=compile_then_wait, fullgraph=True)

    tune_in_turns(lock)
    mode = {"max-autotune": "max-autotune-no-cudagraphs"}.get(mode, mode)
    compiled = torch.compile(model, mode=mode, fullgraph=is_whole)
    compiled(*inputs)
    wait_for_turn()
    return compiled


def channels_last(tensor: torch.Tensor) -> torch.Tensor:
    layouts = {4: torch.channels_last, 5: torch.channels_last_3d}
    return tensor.to(memory_format=layouts.get(tensor.ndim, torch.preserve_format))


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
    parser.add_argument("--mode", choices=["default", "max-autotune"], required=True)
    parser.add_argument("--lock", type=Path, required=True, help="a file that all peers share")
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
    dtype = DTYPES[args.precision]
    inputs = [channels_last(x.to(dtype)) if x.is_floating_point() else x for x in inputs]
    for weights in model.to(dtype).parameters():
        weights.data = channels_last(weights.data)
    compiled = compile_model(model, inputs, args.mode, args.lock)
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
