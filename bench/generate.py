"""Generates with SmolLM2-135M in 4 bits, beside llama.cpp and onnxruntime-genai.

    scripts/with-clients pip install -r requirements/llama.txt    builds llama.cpp for this machine
    scripts/with-clients python bench/generate.py

For each length, every engine gets a new process, and they take turns at the same prompts, none of
which repeats. A speed is the median of the turns after the first, and a speed-up the median of the
turns' ratios to the fastest peer. Reading ends with the first new token, and writing is the rest.

The answers are checked against ONNX Runtime on the same ONNX file. llama.cpp has weights of its
own rounding, so it need only mostly agree.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from cpu import ROOT, print_row
from generate_files import genai_folder, gguf_file, manual_tokens
from generate_turn import ENGINES
from numpy.typing import NDArray

import mini_infer

OURS = "Mini-Infer"
Measurement = dict[str, Any]


def log_probabilities(session: Any, tokens: list[int]) -> NDArray[np.float32]:
    """Of what follows each token but the last."""
    ids = np.array([tokens])
    feed = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    for port in session.get_inputs():
        if port.name not in feed:
            feed[port.name] = np.zeros((1, port.shape[1], 0, port.shape[3]), np.float32)

    logits = session.run(["logits"], feed)[0][0, :-1]
    logits -= logits.max(axis=1, keepdims=True)
    return np.asarray(logits - np.log(np.exp(logits).sum(axis=1, keepdims=True)))


def perplexity(session: Any, text: list[int]) -> float:
    parts = [text[start : start + 512] for start in range(0, 2048, 512)]
    scores = [log_probabilities(session, part)[np.arange(511), part[1:]] for part in parts]
    return float(np.exp(-np.mean(scores)))


def check_answer(name: str, oracle: Any, prompt: list[int], tokens: list[int]) -> None:
    """By how much the chosen tokens fall short of the likeliest, in nats a token."""
    scores = log_probabilities(oracle, prompt + tokens)[len(prompt) - 1 :]
    shortfall = np.mean(scores.max(axis=1) - scores[np.arange(len(tokens)), tokens])
    if shortfall > (0.5 if name.startswith("llama.cpp") else 0.05):
        sys.exit(f"{name} chose other tokens than ONNX Runtime, by {shortfall:.2f} nats each")


def take_turns(prompts: list[list[int]], args: argparse.Namespace) -> dict[str, list[Measurement]]:
    results: dict[str, list[Measurement]] = {name: [] for name in args.engines}
    with ExitStack() as cleanup:
        processes = {}
        for name in args.engines:
            model = (
                gguf_file(args.folder) if name.startswith("llama") else genai_folder(args.folder)
            )
            settings = [name, model, args.threads, len(prompts[0]) + args.tokens + 2, args.tokens]
            command = [sys.executable, ROOT / "bench/generate_turn.py", *settings]
            process = subprocess.Popen(
                list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
            )
            processes[name] = cleanup.enter_context(process)

        for prompt in prompts:
            for name, process in processes.items():
                assert process.stdin and process.stdout
                print(json.dumps(prompt), file=process.stdin, flush=True)
                results[name].append(json.loads(process.stdout.readline()))
    return results


def print_rows(length: int, results: dict[str, list[Measurement]]) -> None:
    def series(name: str, key: str) -> list[float]:
        return [turn[key] for turn in results[name][1:]]

    for name in results:
        speeds = [f"{statistics.median(series(name, key)):.0f}" for key in ("reading", "writing")]
        print_row([str(length), name, *speeds, f"{series(name, 'memory')[-1]:.0f}"])

    if peers := [name for name in results if name != OURS]:
        ratios = []
        for key in "reading", "writing":
            best = max(peers, key=lambda name: statistics.median(series(name, key)))
            ratios.append(f"{np.median(np.divide(series(OURS, key), series(best, key))):.2f}")
        print_row([str(length), "Speed-up", *ratios, ""])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--lengths", type=int, nargs="+", default=[32, 512, 2048], help="of prompts"
    )
    parser.add_argument("--tokens", type=int, default=64, help="to write in each turn")
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--engines", nargs="+", choices=list(ENGINES), default=list(ENGINES))
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--folder", type=Path, default=ROOT / "out/generate")
    args = parser.parse_args()

    os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENBLAS_NUM_THREADS="1")
    onnxruntime.disable_telemetry_events()
    folder = genai_folder(args.folder)
    text = manual_tokens(folder)

    # Between its runs it must leave the cores to the contestants.
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    oracle = onnxruntime.InferenceSession(folder / "model.onnx", options)
    ours = perplexity(mini_infer.InferenceSession(folder / "model.onnx"), text)
    theirs = perplexity(oracle, text)
    print(f"Perplexity: {ours:.2f}, and {theirs:.2f} in ONNX Runtime\n")
    if abs(ours / theirs - 1) > 0.01:
        sys.exit("They differ by more than 1%")

    print_row(["Prompt", "Engine", "Reading, tokens/s", "Writing, tokens/s", "Peak RSS, MiB"])
    print_row(["---:", "---", "---:", "---:", "---:"])
    for length in args.lengths:
        prompts = [text[97 * turn :][:length] for turn in range(args.turns + 1)]
        results = take_turns(prompts, args)
        for name, turns in results.items():
            check_answer(name, oracle, prompts[-1], turns[-1]["tokens"])
        print_rows(length, results)


if __name__ == "__main__":
    main()
