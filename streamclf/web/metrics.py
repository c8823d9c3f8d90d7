"""The status of every model, in Prometheus' text format. The figures live in Redis, so any server gives the same."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from streamclf.client import Status

Family = type[CounterMetricFamily] | type[GaugeMetricFamily]
Counter, Gauge = CounterMetricFamily, GaugeMetricFamily

# Name, type, help, and the value in a status. None leaves the sample out.
_TOTALS: list[tuple[str, Family, str, Callable[[Status], float | None]]] = [
    ("answered", Counter, "Requests answered.", lambda s: s.counters["answered"]),
    ("abstained", Counter, "Requests answered with no label.", lambda s: s.counters["abstained"]),
    ("trained", Counter, "Training messages read.", lambda s: s.counters["trained"]),
    ("feedback", Counter, "Late labels taken.", lambda s: s.counters["feedback"]),
    ("accuracy", Gauge, "The share that is predicted right, by the best evidence.", lambda s: s.accuracy),
    ("accuracy_low", Gauge, "Where its 95% interval begins.", lambda s: s.accuracy_interval and s.accuracy_interval[0]),
    ("accuracy_high", Gauge, "Where that ends.", lambda s: s.accuracy_interval and s.accuracy_interval[1]),
    ("audits", Gauge, "Audits that the figures rest on.", lambda s: s.basis.audits),
    ("traffic_changed", Gauge, "Whether requests are unlike those that were measured.", lambda s: s.traffic.changed),
    ("precision_promised", Gauge, "Whether the target is borne out.", lambda s: getattr(s.routing, "promised", None)),
    ("learned", Gauge, "Training messages in the model.", lambda s: s.learned),
    ("labels", Gauge, "Labels that the model knows.", lambda s: len(s.labels)),
    ("features", Gauge, "Features in the vocabulary.", lambda s: s.features),
    ("remembered", Gauge, "Examples in the memory.", lambda s: s.remembered),
    ("drifts", Gauge, "Changes of meaning on record.", lambda s: len(s.drifts)),
    ("accuracy_stale", Gauge, "Whether the accuracy is old, for want of samples.", lambda s: s.stale),
    ("held", Gauge, "Labels that are remembered but not taught.", lambda s: s.held),
    ("problem", Gauge, "Whether the model cannot be served or saved.", lambda s: bool(s.problem)),
    ("jobs", Gauge, "Erasures, rebuilds and the like that are not finished.", lambda s: s.jobs),
    ("workers", Gauge, "Live workers.", lambda s: len(s.workers)),
    ("stalled_groups", Gauge, "Consumer groups that hold up trimming.", lambda s: len(s.stalled)),
    ("redis_bytes", Gauge, "The model's memory in Redis.", lambda s: s.redis_bytes),
    ("snapshot_bytes", Gauge, "The newest snapshot's size.", lambda s: s.snapshots[-1].size if s.snapshots else None),
    ("snapshot_time_seconds", Gauge, "When it was taken.", lambda s: s.snapshots[-1].time if s.snapshots else None),
]

# The same with one more label, whose name comes second.
_BREAKDOWNS: list[tuple[str, str, Family, str, Callable[[Status], Mapping[Any, float | None]]]] = [
    ("rejected", "code", Counter, "Items that the workers rejected.", lambda s: s.rejections),
    ("backlog", "stream", Gauge, "Entries that wait for a worker.", lambda s: s.backlog),
    ("stream_entries", "stream", Gauge, "Entries held.", lambda s: s.lengths),
    ("worker_lag", "worker", Gauge, "Training entries to apply.", lambda s: {w.name: w.lag for w in s.workers}),
    ("worker_memory_bytes", "worker", Gauge, "Peak memory.", lambda s: {w.name: w.memory or None for w in s.workers}),
    ("label_examples", "label", Gauge, "Examples learnt.", lambda s: s.labels),
    (
        "label_precision",
        "label",
        Gauge,
        "Recent precision.",
        lambda s: {k: v.precision for k, v in s.per_label.items()},
    ),
    ("label_recall", "label", Gauge, "Recent recall.", lambda s: {k: v.recall for k, v in s.per_label.items()}),
]


def exposition(statuses: list[Status] | None) -> bytes:
    """`statuses` is None when Redis cannot be reached."""
    return generate_latest(_Scrape(statuses))


@dataclass
class _Scrape(Collector):
    statuses: list[Status] | None

    def collect(self) -> Iterator[Metric]:
        yield Gauge("streamclf_redis_up", "Whether Redis answered this scrape.", self.statuses is not None)
        statuses = self.statuses or []
        for name, kind, about, read in _TOTALS:
            family = kind(f"streamclf_{name}", about, labels=["model"])
            for status in statuses:
                if (value := read(status)) is not None:
                    family.add_metric([status.model], value)
            yield family
        for name, by, kind, about, read_each in _BREAKDOWNS:
            family = kind(f"streamclf_{name}", about, labels=["model", by])
            for status in statuses:
                for key, value in read_each(status).items():
                    if value is not None:
                        family.add_metric([status.model, str(key)], value)
            yield family
        latency = HistogramMetricFamily("streamclf_latency_seconds", "From request to answer.", labels=["model"])
        for status in statuses:
            buckets = [(str(bound), count) for bound, count in status.latency.buckets]
            latency.add_metric([status.model], [*buckets, ("+Inf", status.latency.count)], status.latency.sum)
        yield latency
