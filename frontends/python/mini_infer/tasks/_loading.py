"""From a config to the object for its task."""

from collections.abc import Callable
from typing import Any

from mini_infer._config import Target
from mini_infer._errors import Error
from mini_infer._generator import Generator
from mini_infer.tasks._embedder import Embedder
from mini_infer.tasks._images import Classifier, Detector
from mini_infer.tasks._model import task_of
from mini_infer.tasks._reranker import Reranker

_CLASSES: dict[str | None, Callable[..., Any]] = {
    "classify": Classifier,
    "detect": Detector,
    "embed": Embedder,
    "rerank": Reranker,
    "generate": Generator,
}


def load(target: Target, **settings: Any) -> Any:
    """A Classifier, Detector, Embedder, Reranker or Generator, as the `task` says."""
    task = task_of(target, settings)
    if task not in _CLASSES:
        raise Error(f"{target}: needs a `task`: classify, detect, embed, rerank or generate")
    return _CLASSES[task](target, **settings)
