"""Runs a config over a Ray dataset, or serves it. It needs `pip install mini-infer[ray]`.

Each worker opens the config by its path. Ray's `working_dir` brings a folder with the config, the
model and its packs to every machine.
"""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import ray.data
from numpy.typing import NDArray

from mini_infer import _core
from mini_infer._config import make_config
from mini_infer._errors import Error
from mini_infer._session import InferenceSession
from mini_infer._values import from_engine, to_engine

if TYPE_CHECKING:
    from mini_infer.server import Access, Limits

__all__ = ["application", "classify", "predict"]

_Columns = Mapping[str, NDArray[Any]]
_TOP = pa.list_(pa.struct({"index": pa.int64(), "label": pa.string(), "score": pa.float32()}))


class _Predictor:
    def __init__(self, config: str, settings: Mapping[str, Any]) -> None:
        self.session = InferenceSession(config, **settings)
        self.inputs = self.session.get_inputs()
        self.outputs = [output.name for output in self.session.get_outputs()]

    def run(self, columns: _Columns) -> dict[str, NDArray[Any]]:
        """A model with a fixed batch size gets the last row repeated to fill it."""
        for each in self.inputs:
            if each.name not in columns:
                raise Error(f"the dataset has no column '{each.name}', only: {', '.join(columns)}")

        rows = len(columns[self.inputs[0].name])
        fixed = self.inputs[0].shape[0]
        size = fixed if isinstance(fixed, int) else rows

        parts = []
        for first in range(0, rows, size):
            taken = np.minimum(np.arange(first, first + size), rows - 1)
            parts.append(
                self.session.run(
                    None, {each.name: columns[each.name][taken] for each in self.inputs}
                )
            )
        joined = [np.concatenate(pieces)[:rows] for pieces in zip(*parts, strict=True)]
        return dict(zip(self.outputs, joined, strict=True))

    def __call__(self, columns: _Columns) -> Any:
        consumed = {each.name for each in self.inputs}
        kept = {name: column for name, column in columns.items() if name not in consumed}
        return kept | self.run(columns)


class _Classifier(_Predictor):
    def __init__(self, config: str, settings: Mapping[str, Any]) -> None:
        super().__init__(config, settings)
        if len(self.inputs) != 1:
            raise Error(f"{config}: classify needs a model with one input, not {len(self.inputs)}")

        parsed = make_config(config, settings)
        self.info = self.session._sess.inputs[self.inputs[0].name]
        self.reader = _core.ImageReader(parsed, self.info, 0)
        self.skips_bad_images = parsed.skips_bad_images
        self.output = _core.rank_an_output(parsed, self.outputs)
        self.ranking = _core.Ranking(parsed, self.output)

    def __call__(self, columns: _Columns) -> Any:
        images, errors = [], []
        for path, file in zip(columns["path"], columns["bytes"], strict=True):
            try:
                images.append(from_engine(self.reader.place(bytes(file))[0], as_numpy=True))
                errors.append("")
            except Error as error:
                if not self.skips_bad_images:
                    raise Error(f"{path}: {error}", error.code) from None
                errors.append(str(error))

        rankings = iter(self.rank(np.concatenate(images)) if images else [])
        top = [[] if error else next(rankings) for error in errors]
        return pa.table(
            {
                "path": pa.array(columns["path"], pa.string()),
                "top": pa.array(top, _TOP),
                "error": errors,
            }
        )

    def rank(self, images: NDArray[Any]) -> list[list[dict[str, Any]]]:
        scores = to_engine(self.run({self.info.name: images})[self.output], self.info)
        assert isinstance(scores, _core.Tensor)
        return [
            [{"index": each.index, "label": each.label, "score": each.score} for each in row]
            for row in self.ranking.rank(scores)
        ]


def _resources(settings: dict[str, Any]) -> dict[str, int]:
    return {
        "num_cpus": settings.setdefault("threads", 1),
        "num_gpus": int(str(settings.get("device")).lower().startswith("cuda")),
    }


def _map(
    worker: type[_Predictor],
    dataset: Any,
    config: str | os.PathLike[str],
    replicas: int,
    batch: int,
    settings: dict[str, Any],
) -> Any:
    resources = _resources(settings)
    return dataset.map_batches(
        worker,
        fn_constructor_args=(os.fspath(config), settings),
        batch_size=batch,
        compute=ray.data.ActorPoolStrategy(size=replicas),
        **resources,
    )


def predict(
    dataset: Any,
    config: str | os.PathLike[str],
    *,
    replicas: int = 1,
    batch: int = 32,
    **settings: Any,
) -> Any:
    """Replaces the columns that are named after the model's inputs with one for each output.

    Other keywords are the config's keys. Ray reserves `threads` cores for a replica, by default
    one, and with `device="cuda"` a GPU.
    """
    return _map(_Predictor, dataset, config, replicas, batch, settings)


def classify(
    files: Any,
    config: str | os.PathLike[str],
    *,
    replicas: int = 1,
    batch: int = 32,
    **settings: Any,
) -> Any:
    """From `ray.data.read_binary_files(..., include_paths=True)` to `path`, `top` and `error`.

    The config says how to prepare the images and rank the classes. Keywords are as for `predict`.
    """
    return _map(_Classifier, files, config, replicas, batch, settings)


def application(
    targets: Sequence[str | os.PathLike[str]],
    *,
    access: "Access",
    replicas: int = 1,
    limits: "Limits | None" = None,
    **settings: Any,
) -> Any:
    """What `mini-infer serve` does, for `ray.serve.run`. It also needs the extra `serve`.

    Ray decides where it listens, so `access` has no default. Keywords are as for `predict`.
    """
    from ray import serve

    from mini_infer.server import Limits, create_app

    resources = _resources(settings)
    queue = (limits or Limits()).queue

    def build_on_the_replica() -> Any:
        return create_app(targets, access=access, limits=limits, **settings)

    deployment = serve.deployment(
        name="MiniInfer",
        num_replicas=replicas,
        ray_actor_options=resources,
        max_ongoing_requests=queue,  # Ray's own default of 5 would leave little to batch.
        max_queued_requests=queue,
    )
    return deployment(serve.ingress(build_on_the_replica)()).bind()
