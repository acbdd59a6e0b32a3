"""From a config to a result: classes, boxes, vectors and scores.

embedder = mini_infer.tasks.Embedder("configs/minilm.yaml")
vectors = embedder.embed(["A sentence.", "Another one."])
"""

from mini_infer.tasks._batch_run import run
from mini_infer.tasks._images import Box, Classifier, Detector, Prediction
from mini_infer.tasks._loading import load
from mini_infer.tasks._texts import Embedder, Reranker, TruncationWarning

__all__ = [
    "Box",
    "Classifier",
    "Detector",
    "Embedder",
    "Prediction",
    "Reranker",
    "TruncationWarning",
    "load",
    "run",
]
