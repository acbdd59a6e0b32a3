"""Any worker may get a scrape, so each leaves its metrics in a private folder for the others."""

import pickle
from collections.abc import Iterable
from pathlib import Path

from prometheus_client import Metric

from mini_infer.server._metrics import Metrics
from mini_infer.server._responses import log


class SharedMetrics:
    """Makes a worker expose the metrics of all, each with the label `worker`."""

    def __init__(self, metrics: Metrics, folder: Path, worker: int) -> None:
        self._own, metrics.exposed = metrics.exposed, self
        self._folder, self._worker = folder, str(worker)
        self.publish()

    def publish(self) -> None:
        families = list(self._own.collect())
        for family in families:
            family.samples = [
                sample._replace(labels=sample.labels | {"worker": self._worker})
                for sample in family.samples
            ]

        draft = self._folder / self._worker
        try:
            draft.write_bytes(pickle.dumps(families))
            draft.replace(draft.with_suffix(".metrics"))
        except OSError as error:
            log.warning("cannot share the metrics: %s", error)

    def collect(self) -> Iterable[Metric]:
        self.publish()
        merged: dict[str, Metric] = {}
        for file in sorted(self._folder.glob("*.metrics")):
            for family in pickle.loads(file.read_bytes()):
                if merged.setdefault(family.name, family) is not family:
                    merged[family.name].samples += family.samples
        return merged.values()
