"""PyTorch's side of bench/gpu.py: one case, compiled with frozen weights and replayed as a graph.

It writes the inputs and the float32 answer to the folder, compiles, tunes, prints "ready", and
waits for a line before it is timed. So many can compile at once, while they take turns to tune.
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

import gpu_peer_layers
import model_zoo
import numpy as np
import onnx
import torch
from gpu_turns import turn_to_tune
from torch._inductor.async_compile import AsyncCompile
from torch._inductor.runtime.benchmarking import benchmarker

LENET = Path(__file__).resolve().parents[1] / "models/lenet5"
DTYPES = {"fp32": torch.float32, "tf32": torch.float32, "fp16": torch.half, "bf16": torch.bfloat16}
WARMUP_RUNS = 3

# We record the CUDA graph ourselves, which spares the copies that PyTorch's own makes.
INDUCTOR_MODES = {"default": "default", "max-autotune": "max-autotune-no-cudagraphs"}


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
    model = model_zoo.build(variant)
    if args.model == "vit_b16":
        gpu_peer_layers.attend_without_mask(model.model)
    return model, model_zoo.sample_inputs(args.model, args.batch)


def allow_tf32(allowed: bool) -> None:
    torch.backends.cudnn.allow_tf32 = allowed
    torch.backends.cuda.matmul.allow_tf32 = allowed


def tune_in_turns(locks: Path) -> None:
    """Only the timing of a kernel takes a turn."""
    benchmark = benchmarker.benchmark_gpu

    def benchmark_in_turn(kernel: Callable[[], Any], *arguments: Any, **options: Any) -> Any:
        kernel()  # Its first call compiles, which takes far longer than the timing.
        with turn_to_tune(locks):
            return benchmark(kernel, *arguments, **options)

    benchmarker.benchmark_gpu = benchmark_in_turn


def compile_and_tune(
    model: torch.nn.Module, inputs: list[torch.Tensor], mode: str, locks: Path
) -> Any:
    # cuDNN chooses a layer's kernel at its first run, and keeps it for the compiled model.
    with turn_to_tune(locks):
        model(*inputs)
        torch.cuda.synchronize()
    tune_in_turns(locks)

    # Until its processes are up, it compiles on threads. They take the GIL from a turn's holder.
    AsyncCompile.wait_pool_ready()

    # The compiler leaves recurrent layers to cuDNN, and compiles what lies between them.
    is_whole = not any(isinstance(layer, torch.nn.RNNBase) for layer in model.modules())
    compiled = torch.compile(model, mode=INDUCTOR_MODES[mode], fullgraph=is_whole)
    for _ in range(WARMUP_RUNS):
        compiled(*inputs)
    torch.cuda.synchronize()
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
    parser.add_argument("--mode", choices=INDUCTOR_MODES, required=True)
    parser.add_argument("--locks", type=Path, required=True, help="see gpu_turns.py")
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
    torch.cuda.empty_cache()

    allow_tf32(args.precision == "tf32")
    gpu_peer_layers.fold_norms(model)
    gpu_peer_layers.replace_slow_layers(model)
    torch.backends.cudnn.benchmark = True
    torch._inductor.config.freezing = True
    torch._inductor.config.freezing_discard_parameters = True
    dtype = DTYPES[args.precision]
    inputs = [channels_last(x.to(dtype)) if x.is_floating_point() else x for x in inputs]
    for weights in model.to(dtype).parameters():
        weights.data = channels_last(weights.data)
    compiled = compile_and_tune(model, inputs, args.mode, args.locks)

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = compiled(*inputs)
    torch.cuda.empty_cache()

    print("ready", flush=True)
    if not sys.stdin.readline():
        sys.exit("bench/gpu.py has ended")
    milliseconds = median_ms(graph.replay, args.seconds)
    error = model_zoo.relative_error(output.float().cpu().numpy(), expected)
    print(json.dumps({"ms": milliseconds, "error": error}), flush=True)

    # Leaving would disturb the next side's timing.
    sys.stdin.read()


if __name__ == "__main__":
    main()
