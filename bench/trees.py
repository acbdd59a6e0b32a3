"""Times tree ensembles on the CPU, beside ONNX Runtime. See docs/classic-ml.md.

The models are trained here, on made-up data, and converted by their usual converters. The engines
take turns, after their answers have been compared.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import onnxmltools
import skl2onnx
import xgboost
from cpu_peer import open_peer
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import datasets, ensemble

import mini_infer

FEATURES = 30
TRAINING_ROWS = 10_000
TIMED_ROWS = 10_000
CATEGORICAL = [0, 1, 2, 3]
TYPES = [("X", FloatTensorType([None, FEATURES]))]

Table = np.typing.NDArray[Any]


def make_data() -> tuple[Table, Table]:
    """Five classes. The first features are whole numbers, for the model that has categories."""
    x, y = datasets.make_classification(
        TRAINING_ROWS + TIMED_ROWS, FEATURES, n_informative=20, n_classes=5, random_state=0
    )
    x[:, CATEGORICAL] = np.floor(x[:, CATEGORICAL] * 3) * 7 % 40
    return x.astype(np.float32), y


def of_scikit_learn(estimator: Any, x: Table, zipmap: bool = False) -> Any:
    options = {"zipmap": zipmap} if hasattr(estimator, "classes_") else None
    return skl2onnx.to_onnx(estimator, x[:1], options=options)


def of_lightgbm(x: Table, y: Table, zipmap: bool = False, **fitting: Any) -> Any:
    booster = lightgbm.LGBMClassifier(verbose=-1).fit(x, y, **fitting)
    return onnxmltools.convert_lightgbm(booster, initial_types=TYPES, zipmap=zipmap)


def of_xgboost(booster: Any) -> Any:
    return onnxmltools.convert_xgboost(booster, initial_types=TYPES)


def recipes(x: Table, y: Table) -> dict[str, Callable[[], Any]]:
    """Each has its library's default settings, which give 100 rounds of trees."""
    two = y % 2
    return {
        "Random forest, 5 classes": lambda: of_scikit_learn(
            ensemble.RandomForestClassifier(random_state=0).fit(x, y), x
        ),
        "Gradient boosting, regression": lambda: of_scikit_learn(
            ensemble.GradientBoostingRegressor(random_state=0).fit(x, y), x
        ),
        "LightGBM, 2 classes": lambda: of_lightgbm(x, two),
        "LightGBM, 2 classes, with ZipMap": lambda: of_lightgbm(x, two, zipmap=True),
        "LightGBM, 2 classes, categories": lambda: of_lightgbm(
            x, two, categorical_feature=CATEGORICAL
        ),
        "LightGBM, 5 classes": lambda: of_lightgbm(x, y),
        "XGBoost, regression": lambda: of_xgboost(xgboost.XGBRegressor().fit(x, y)),
        "XGBoost, 5 classes": lambda: of_xgboost(xgboost.XGBClassifier().fit(x, y)),
    }


def as_array(output: Any) -> Table:
    return np.array([list(row.values()) for row in output] if isinstance(output, list) else output)


def take_turn(session: Any, feeds: list[dict[str, Table]]) -> list[float]:
    """Runs back to back, once the other engine's threads have stopped spinning."""
    time.sleep(0.1)
    times: list[float] = []
    end = time.perf_counter() + 0.15
    while (start := time.perf_counter()) < end:
        session.run(None, feeds[len(times) % len(feeds)])
        times.append(time.perf_counter() - start)
    return times


def measure(sessions: list[Any], x: Table, rows: int, turns: int) -> list[float]:
    """The median time of each session. Single rows take turns, so that no path is learnt."""
    feeds = [{"X": x[first : first + rows]} for first in range(0, len(x), rows)]
    for feed in feeds[:20]:
        for ours, theirs in zip(*(each.run(None, feed) for each in sessions[:2]), strict=True):
            np.testing.assert_allclose(as_array(ours), as_array(theirs), rtol=1e-4, atol=1e-5)

    times: list[list[float]] = [[] for _ in sessions]
    for _ in range(turns):
        for session, samples in zip(sessions, times, strict=True):
            samples += take_turn(session, feeds)
    return [statistics.median(samples) for samples in times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only models whose name has this")
    parser.add_argument("--folder", type=Path, default=Path("out/trees"), help="keeps the models")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--turns", type=int, default=4)
    arguments = parser.parse_args()

    x, y = make_data()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    print("| Model | Rows | Mini-Infer, µs | ONNX Runtime, µs | Speed-up |")

    for name, train in recipes(x[:TRAINING_ROWS], y[:TRAINING_ROWS]).items():
        if arguments.pattern not in name:
            continue
        if not (path := arguments.folder / f"{name}.onnx").exists():
            path.write_bytes(train().SerializeToString())

        # For one row, threads can cost the peer more than they gain. Its better time counts.
        sessions = [mini_infer.InferenceSession(path, threads=arguments.threads)]
        sessions += [open_peer(path, threads) for threads in {1, arguments.threads}]
        for rows in TIMED_ROWS, 1:
            ours, *peers = measure(sessions, x[TRAINING_ROWS:], rows, arguments.turns)
            times = f"{1e6 * ours:,.1f} | {1e6 * min(peers):,.1f} | {min(peers) / ours:.2f}"
            print(f"| {name} | {rows:,} | {times} |", flush=True)


if __name__ == "__main__":
    main()
