"""What workers publish about themselves and their model, and the status put together from it."""

from typing import Any

import msgspec
from msgspec import Struct

from streamclf.messages.outcomes import Change
from streamclf.results import Report, spelling_of
from streamclf.settings import Settings
from streamclf.store import registry
from streamclf.store.connection.link import BlockingLink, Link
from streamclf.store.keys import GROUP, STREAMS, Keys, seconds, written_at
from streamclf.store.registry import ALIVE_SECONDS, WorkerState
from streamclf.store.scripts import Script
from streamclf.store.training import log, snapshots
from streamclf.store.training.snapshots import Snapshot

STALLED_SECONDS = 60

_HEARTBEAT = Script("heartbeat", "meta", "workers", "report")
_GROUPS = Script("groups", *STREAMS)
_QUEUED = Script("queued", "train", "predict", "feedback")
_COUNTERS = ("answered", "abstained", "trained", "feedback", "rejected", "audits_dismissed", "summaries")
_LATENCY_BUCKETS = 17  # Bucket N ends at 2**N milliseconds.
_NO_REPORT = Report(0, {}, 0, 0, 0, None, {}, [], [], [])


class Beat(Struct, frozen=True):
    """What a worker says of itself. `applied` counts entries of the log, and `memory` is its peak in bytes."""

    state: WorkerState
    applied: int
    uptime: float
    memory: int


class WorkerStatus(Struct, frozen=True):
    """A live worker. `lag` is how many entries of the training log it has yet to apply."""

    name: str
    state: WorkerState
    lag: int
    uptime: float
    memory: int


class Latency(Struct, frozen=True):
    """Seconds from a request to its answer: cumulative counts by upper bound, as Prometheus takes them."""

    buckets: list[tuple[float, int]]
    count: int
    sum: float


class StalledGroup(Struct, frozen=True):
    """A consumer group that has kept an entry from being trimmed for this many seconds."""

    stream: str
    group: str
    seconds: float


class Status(Report, frozen=True, kw_only=True):
    """A model's report, and the state of the service around it."""

    model: str
    exists: bool
    settings: Settings | None
    workers: list[WorkerStatus]
    backlog: dict[str, int]
    lengths: dict[str, int]
    counters: dict[str, int]
    rejections: dict[str, int]
    latency: Latency
    stalled: list[StalledGroup]
    snapshots: list[Snapshot]
    redis_bytes: int
    time: float
    problem: str | None = None  # What keeps the model from being served or saved.
    appended: int  # Entries that the training log has ever had.
    queued: dict[str, int]  # The backlog in messages, since an entry may be a batch. A long one is estimated.
    unknown_fields: dict[str, int]  # Names that senders used and that mean nothing, with how often.
    requests_since: float | None  # When the oldest request came that a late label can still find.
    jobs: int  # Erasures, rebuilds and the like that are waiting or under way.
    changes: list[Change]  # The latest renames, removals and the like, oldest first.


def beat(link: BlockingLink, name: str, state: Beat, epoch: str, report: Report | None) -> bool:
    """Record a worker's progress. Returns whether the published report is as new as its model."""
    content = _as_json(report) if report else ""
    arguments = (name, msgspec.json.encode(state), ALIVE_SECONDS, epoch, state.applied, content)
    return bool(link.call(*_HEARTBEAT.command(link.keys, *arguments)))


def announce(link: BlockingLink, epoch: str, applied: int, report: Report) -> None:
    """Publish the report of a model that has just replaced the served one, in case no worker is running."""
    link.call("HSET", link.keys["report"], "epoch", epoch, "count", applied, "content", _as_json(report))


def _as_json(report: Report) -> bytes:
    """Labels that are keys are spelt as on the streams. JSON would refuse the booleans of an imported model."""
    labels = {spelling_of(label): count for label, count in report.labels.items()}
    scores = {spelling_of(label): score for label, score in report.per_label.items()}
    texts = {spelling_of(label): text for label, text in report.descriptions.items()}
    return msgspec.json.encode(msgspec.structs.replace(report, labels=labels, per_label=scores, descriptions=texts))


def published(link: BlockingLink, epoch: str) -> tuple[int, Report]:
    """The report that workers last published in this epoch, and how many entries of the log it covers."""
    stored, count, content = link.call("HMGET", link.keys["report"], "epoch", "count", "content")
    return (int(count), msgspec.json.decode(content, type=Report)) if stored == epoch.encode() else (0, _NO_REPORT)


def leave(link: BlockingLink, name: str) -> None:
    link.call("HDEL", link.keys["workers"], name)


async def exists(link: Link) -> bool:
    """Whether there is a model, or messages that will make one."""
    [count] = await link.ask(("EXISTS", *(link.keys[name] for name in ("meta", "train", "predict", "feedback"))))
    return bool(count)


async def has_workers(link: Link) -> bool:
    records, clock = await link.ask(("HGETALL", link.keys["workers"]), ("TIME",))
    return bool(_workers(records, seconds(clock), 0) or registry.serving(await registry.members(link), link.keys.model))


async def read(link: Link) -> Status:
    keys: Keys = link.keys
    meta, published, records, counted, listed, clock, streams, reply, jobs, changes = await link.ask(
        ("HMGET", keys["meta"], "format", "settings", "bytes", "failure", "problem"),
        ("HMGET", keys["report"], "epoch", "count", "content"),
        ("HGETALL", keys["workers"]),
        ("HGETALL", keys["counters"]),
        ("HVALS", keys["snapshots"]),
        ("TIME",),
        _GROUPS.command(keys),
        log.EXTENT.command(keys),
        ("XLEN", keys["jobs"]),
        ("XRANGE", keys["changes"], "-", "+"),
    )
    now, extent, settings = seconds(clock), log.Extent.parse(reply), log.parse_settings(*meta[:2])
    reported = published[0] == extent.epoch.encode()
    report = msgspec.json.decode(published[2], type=Report) if reported else _NO_REPORT
    counts = {name: int(value) for name, value in named(counted).items()}
    lengths = {stream: length for stream, (length, _) in zip(STREAMS, streams, strict=True)}
    backlog = {stream: lengths[stream] for stream in ("train", "predict", "feedback")}
    if reported:
        backlog["train"] = max(0, extent.added - int(published[1]))
    stalled = []
    for stream, (_, groups) in zip(STREAMS, streams, strict=True):
        for group, waiting, oldest in groups:
            if group == GROUP.encode() and stream in ("predict", "feedback"):
                backlog[stream] = waiting
            if oldest and (age := now - written_at(oldest.decode())) > STALLED_SECONDS:
                stalled.append(StalledGroup(stream, group.decode(errors="replace"), round(age)))
    [sampled] = await link.ask(_QUEUED.command(keys, *backlog.values()))
    queued = {
        stream: round(waiting * items / max(1, entries))
        for (stream, waiting), (items, entries, _) in zip(backlog.items(), sampled, strict=True)
    }
    # A worker records its progress only while the model is in use. An idle one is as far as any has come.
    workers = {
        each.name: WorkerStatus(
            each.name, each.state, max(0, extent.added - extent.mark_count), each.uptime, each.memory
        )
        for each in registry.serving(await registry.members(link), keys.model)
    } | {worker.name: worker for worker in _workers(records, now, extent.added)}
    return Status(
        **msgspec.structs.asdict(report),
        model=keys.model,
        exists=settings is not None,
        settings=settings,
        workers=sorted(workers.values(), key=lambda worker: worker.name),
        problem=(meta[3] or meta[4] or b"").decode() or None,
        backlog=backlog,
        lengths=lengths,
        counters={name: counts.get(name, 0) for name in _COUNTERS},
        rejections=_breakdown(counts, "rejected:"),
        latency=_latency(counts),
        stalled=stalled,
        snapshots=snapshots.parse_listing(listed),
        redis_bytes=int(meta[2] or 0),
        time=now,
        appended=extent.added,
        queued=queued,
        unknown_fields=_breakdown(counts, "unknown:"),
        requests_since=written_at(sampled[1][2].decode()) if lengths["predict"] else None,
        jobs=jobs,
        changes=[msgspec.msgpack.decode(fields[1], type=Change) for _, fields in changes],
    )


async def oldest_waiting(link: Link) -> dict[str, str]:
    """For `predict` and `feedback`, the oldest entry that the workers have yet to deal with, if there is one."""
    [streams] = await link.ask(_GROUPS.command(link.keys))
    return {
        stream: oldest.decode()
        for stream, (_, groups) in zip(STREAMS, streams, strict=True)
        for group, _, oldest in groups
        if oldest and group == GROUP.encode() and stream in ("predict", "feedback")
    }


def named(flat: list[bytes]) -> dict[str, Any]:
    """Names and values in turn, as a dict of text."""
    parts = [part.decode(errors="replace") for part in flat]
    return dict(zip(parts[::2], parts[1::2], strict=True))


def _workers(records: list[bytes], now: float, added: int) -> list[WorkerStatus]:
    live = []
    for name, record in sorted(named(records).items()):
        expires, content = record.split(" ", 1)
        if float(expires) > now:
            said = msgspec.json.decode(content, type=Beat)
            live.append(WorkerStatus(name, said.state, max(0, added - said.applied), said.uptime, said.memory))
    return live


def _breakdown(counts: dict[str, int], prefix: str) -> dict[str, int]:
    return {name.removeprefix(prefix): count for name, count in counts.items() if name.startswith(prefix)}


def _latency(counts: dict[str, int]) -> Latency:
    buckets, total = [], 0
    for bucket in range(_LATENCY_BUCKETS):
        total += counts.get(f"latency:{bucket}", 0)
        buckets.append((2**bucket / 1000, total))
    return Latency(buckets, counts.get("answered", 0), counts.get("latency_milliseconds", 0) / 1000)
