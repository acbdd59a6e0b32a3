"""What the server counts, for Prometheus and for its own page."""

from collections import defaultdict, deque
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from mini_infer.server._repository import Repository
from mini_infer.server._responses import as_text

_BUCKETS = [float(f"{step}e{power}") for power in range(-3, 2) for step in (1, 2.5, 5)]
RECENT_REQUESTS = 1000


class Metrics:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._recent: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=RECENT_REQUESTS))

        registry = prometheus.CollectorRegistry()
        self.exposed: Collector = registry
        prometheus.ProcessCollector(registry=registry)
        registry.register(self)
        requests = prometheus.Counter(
            "mini_infer_requests",
            "Requests to a model. The status 499 stands for a client that left",
            ["model", "endpoint", "status"],
            registry=registry,
        )
        seconds = prometheus.Histogram(
            "mini_infer_request_seconds",
            "From the start of a successful request to the end of its answer",
            ["model"],
            buckets=_BUCKETS,
            registry=registry,
        )
        tokens = prometheus.Counter(
            "mini_infer_tokens", "Tokens read and generated", ["model", "kind"], registry=registry
        )

        # Looking the labels up would take longer than counting.
        self._requests, self._seconds = cache(requests.labels), cache(seconds.labels)
        self.tokens = cache(tokens.labels)

    def count(self, model: str, endpoint: str, status: int, seconds: float) -> None:
        """The model is empty unless it exists, so that no client can make up labels."""
        self._requests(model, endpoint, int(status)).inc()
        if status == 200:
            self._seconds(model).observe(seconds)
            self._recent[model].append(seconds)

    def latencies(self, model: str) -> dict[int, float]:
        """Percentiles of the recent requests, in milliseconds."""
        recent = self._recent.get(model)
        return (
            {rank: 1e3 * float(np.percentile(recent, rank)) for rank in (50, 90, 99)}
            if recent
            else {}
        )

    def collect(self) -> Iterator[Any]:
        def family(kind: Any, name: str, meaning: str) -> Any:
            return kind(f"mini_infer_{name}", meaning, labels=["model"])

        loads = family(CounterMetricFamily, "loads", "Versions that were loaded")
        failures = family(CounterMetricFamily, "failed_loads", "Versions that did not load")
        active = family(GaugeMetricFamily, "active_requests", "Accepted, and not yet answered")
        runs = family(CounterMetricFamily, "runs", "Runs of the present version")
        jobs = family(CounterMetricFamily, "jobs", "Requests, or their parts, in those runs")

        # Of two configs with one name, the one that is served counts.
        entries = sorted(self._repository.entries.values(), key=lambda entry: bool(entry.served))
        for name, entry in {as_text(entry.name): entry for entry in entries}.items():
            loads.add_metric([name], entry.loads)
            failures.add_metric([name], entry.failed_loads)
            if served := entry.served:
                active.add_metric([name], served.requests)
                if served.queue:
                    runs.add_metric([name], served.queue.batcher.counts.runs)
                    jobs.add_metric([name], served.queue.batcher.counts.requests)
        yield from (loads, failures, active, runs, jobs)

    def exposition(self) -> bytes:
        return prometheus.generate_latest(self.exposed)
