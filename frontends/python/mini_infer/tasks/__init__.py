"""From a config to a result: classes, boxes, vectors and scores.

```python
from mini_infer import tasks

embedder = tasks.Embedder("configs/embed_minilm.yaml")
vectors = embedder.embed(["A sentence.", "Another one."])
```
"""

from mini_infer.tasks._batch_run import run
from mini_infer.tasks._embedder import Embedder
from mini_infer.tasks._images import Box, Classifier, Detector, Prediction
from mini_infer.tasks._loading import load
from mini_infer.tasks._reranker import Reranker
from mini_infer.tasks._texts import TruncationWarning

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
