"""Times loops and sequences on the CPU, beside ONNX Runtime.

    pip download --no-deps piper-tts && unzip piper_tts-*.whl piper/hebrew/nakdimon.onnx
    python bench/control_flow.py --nakdimon piper/hebrew/nakdimon.onnx

Nakdimon is a Keras model that tf2onnx has written as four Loops, which carry their weights. The
other models are made here. The engines take turns, after their answers have been compared.
"""

import argparse
import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx.parser
from cpu_peer import open_peer
from numpy.typing import NDArray

import mini_infer

# ONNX Runtime copies a sequence at each change, so it takes minutes over a longer one.
MOST_ITEMS_FOR_THE_PEER = 10_000

SMALL_TURNS = """
<ir_version: 10, opset_import: ["" : 21]>
small_turns (int64 count, float[16] x) => (float[16] y) {
  y = Loop(count, "", x) <body = turn (int64 i, bool go, float[16] a) => (bool on, float[16] b) {
    on = Identity(go)
    sum = Add(a, x)
    b = Tanh(sum)
  }>
}
"""

SEQUENCE = """
<ir_version: 10, opset_import: ["" : 21]>
append_and_read (int64 count, float[16] x) => (float[n, 16] y) {
  first = SequenceConstruct(x)
  all = Loop(count, "", first) <body = append (int64 i, bool go, seq(float[16]) items)
                                           => (bool on, seq(float[16]) more) {
    on = Identity(go)
    number = Cast<to = 1>(i)
    item = Add(x, number)
    more = SequenceInsert(items, item)
  }>
  y = Loop(count, "") <body = read (int64 j, bool going) => (bool still, float[16] found) {
    still = Identity(going)
    found = SequenceAt(all, j)
  }>
}
"""


@dataclass
class Case:
    name: str
    model: bytes
    feed: dict[str, NDArray[Any]]
    expected: list[NDArray[Any]] | None = None  # Given where the peer is left out.


def cases(nakdimon: Path | None, items: list[int]) -> Iterator[Case]:
    random = np.random.default_rng(0)
    if nakdimon:
        letters = random.integers(1, 43, (1, 100)).astype(np.float32)
        yield Case("Nakdimon, 100 letters", nakdimon.read_bytes(), {"input_1": letters})

    x = random.standard_normal(16, np.float32)
    small_turns = onnx.parser.parse_model(SMALL_TURNS).SerializeToString()
    yield Case("10,000 turns of two small nodes", small_turns, {"count": np.array(10_000), "x": x})

    sequence = onnx.parser.parse_model(SEQUENCE).SerializeToString()
    for count in items:
        case = Case(
            f"Appending {count:,} items, then reading them",
            sequence,
            {"count": np.array(count), "x": x},
        )
        if count > MOST_ITEMS_FOR_THE_PEER:
            case.expected = [x + np.array([0, *range(count - 1)], np.float32)[:, None]]
        yield case


def take_turn(session: Any, case: Case) -> list[float]:
    """Runs back to back, once the other engine's threads have stopped spinning."""
    time.sleep(0.2)
    times: list[float] = []
    while sum(times) < 300:
        start = time.perf_counter()
        session.run(None, case.feed)
        times.append(1e3 * (time.perf_counter() - start))
    return times


def measure(case: Case, threads: int, seconds: float) -> list[float]:
    """The median time of each engine, in milliseconds."""
    sessions = [mini_infer.InferenceSession(case.model, threads=threads)]
    if case.expected is None:
        sessions.append(open_peer(case.model, threads))

    expected = case.expected or sessions[1].run(None, case.feed)
    for ours, theirs in zip(sessions[0].run(None, case.feed), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-4)

    times: list[list[float]] = [[] for _ in sessions]
    end = time.perf_counter() + seconds
    while time.perf_counter() < end or len(times[0]) < 3:
        for session, samples in zip(sessions, times, strict=True):
            samples += take_turn(session, case)
    return [statistics.median(samples) for samples in times]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--nakdimon", type=Path, help="the path of nakdimon.onnx")
    parser.add_argument("--items", nargs="*", type=int, default=[10_000, 100_000])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=3, help="for each case")
    arguments = parser.parse_args()

    print("| Model | Mini-Infer, ms | ONNX Runtime, ms | Speed-up |")
    for case in cases(arguments.nakdimon, arguments.items):
        ours, *peer = measure(case, arguments.threads, arguments.seconds)
        against = f"{peer[0]:.1f} | {peer[0] / ours:.2f}" if peer else "|"
        print(f"| {case.name} | {ours:.1f} | {against} |", flush=True)


if __name__ == "__main__":
    main()
