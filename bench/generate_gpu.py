"""Times writing on a GPU against compiled PyTorch, for Llama-shaped models with random weights.

python bench/generate_gpu.py 135m 1b 1b:4
"""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

import torch
from llama_folder import write_folder
from llama_peer import Llama, Shape, Writer, places_of
from torch import Tensor

import mini_infer

SHAPES = {
    "135m": Shape(width=576, inner=1536, heads=9, key_heads=3, layers=30, vocabulary=49152),
    "1b": Shape(width=2048, inner=8192, heads=32, key_heads=8, layers=16, vocabulary=128256),
}
NEW_TOKENS = 64
TURNS = 5

# The logits have a deviation of about 1, and the likeliest token's is above 4.
LARGEST_SHORTFALL = 0.05


def our_turn(generator: mini_infer.Generator, prompts: Tensor) -> tuple[float, Tensor]:
    """Gives the seconds for a step, and all new tokens."""
    spare = 2 * len(prompts)
    streams = [generator.stream(p, max_new_tokens=NEW_TOKENS + spare) for p in prompts.tolist()]

    # The last stream joins last. Once it has a token, each of its tokens is a step of them all.
    next(streams[-1])
    start = time.perf_counter()
    for _ in range(NEW_TOKENS):
        next(streams[-1])
    seconds = (time.perf_counter() - start) / NEW_TOKENS

    for stream in streams:
        list(stream)
    return seconds, torch.tensor([stream.tokens for stream in streams], device=prompts.device)


def peer_turn(writer: Writer, prompts: Tensor) -> float:
    writer.read(prompts)
    start = time.perf_counter()
    for _ in range(NEW_TOKENS):
        writer.write()
    return (time.perf_counter() - start) / NEW_TOKENS


def shortfall(model: Llama, prompts: Tensor, written: Tensor) -> float:
    """How far any of our tokens is from the highest of PyTorch's logits after the same text."""
    texts = torch.cat([prompts, written], 1)
    states = model(texts, places_of(texts), model.new_caches(*texts.shape))
    logits = model.logits_of(states[:, prompts.shape[1] - 1 : -1]).float()
    return float((logits.amax(-1) - logits.gather(-1, written[..., None])[..., 0]).max())


def measure(case: str, batches: list[int], prompt_length: int, has_peer: bool) -> None:
    name, _, bits = case.partition(":")
    torch.manual_seed(0)
    with torch.device("cuda"):
        model = Llama(SHAPES[name])
    with tempfile.TemporaryDirectory() as folder:
        write_folder(model, int(bits or 16), Path(folder))
        generator = mini_infer.Generator(folder, device="cuda", cpu_fallback="error")

    for batch in batches:
        writer = Writer(model, prompt_length + NEW_TOKENS) if has_peer and batch == 1 else None
        ours, peers, worst = [], [], 0.0
        for _ in range(1 + TURNS):
            prompts = torch.randint(model.shape.vocabulary, (batch, prompt_length), device="cuda")
            seconds, written = our_turn(generator, prompts)
            ours.append(seconds)
            peers += [peer_turn(writer, prompts)] if writer else []
            worst = max(worst, shortfall(model, prompts, written))
        if not worst <= LARGEST_SHORTFALL:
            sys.exit(f"{case}: one of our tokens is {worst:.3f} below PyTorch's likeliest")

        step = statistics.median(ours[1:])
        report = f"{case}, {batch} at once: {step * 1e3:.3f} ms, {batch / step:.0f} tokens a second"
        if writer:
            peer = statistics.median(peers[1:])
            report += f"; PyTorch in fp16 {peer * 1e3:.3f} ms, a speed-up of {peer / step:.2f}"
        print(f"{report}; shortfall {worst:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", help="135m or 1b, with :4 or :8 for so many bits")
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 16])
    parser.add_argument("--prompt", type=int, default=128, help="its length in tokens")
    parser.add_argument(
        "--no-peer", action="store_true", help="check the answers, but time only us"
    )
    arguments = parser.parse_args()

    torch._dynamo.config.recompile_limit = 64
    with torch.no_grad():
        for case in arguments.cases:
            measure(case, arguments.batches, arguments.prompt, not arguments.no_peer)


if __name__ == "__main__":
    main()
