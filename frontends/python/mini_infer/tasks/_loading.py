"""From a config to the object for its task."""

from typing import Any

from mini_infer._errors import Error
from mini_infer._extras import naming_missing_extras
from mini_infer.tasks._images import Classifier, Detector
from mini_infer.tasks._model import Target, task_of
from mini_infer.tasks._texts import Embedder, Reranker

_CLASSES = {kind.task: kind for kind in (Classifier, Detector, Embedder, Reranker)}


def load(target: Target, **settings: Any) -> Any:
    """A Classifier, Detector, Embedder, Reranker or Generator, as the `task` says."""
    task = task_of(target, settings)
    if task == "generate":
        with naming_missing_extras():
            from mini_infer import Generator

            return Generator(target, **settings)

    if task not in _CLASSES:
        raise Error(f"{target}: needs a `task`: classify, detect, embed, rerank or generate")
    return _CLASSES[task](target, **settings)
