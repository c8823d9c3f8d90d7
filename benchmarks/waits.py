"""How long the slowest answers take at half load, with a full model, beside a worker made of Vowpal Wabbit."""

import time
from collections.abc import Iterator

from benchmarks import sides, traffic
from benchmarks.corpus import Corpus
from benchmarks.peers import cleaned
from benchmarks.service import REPEATS, REQUESTS, short
from benchmarks.sides import Side
from benchmarks.tables import print_table, spread
from streamclf import Classifier, Client
from streamclf.worker.edits import admin
from tests.servers import RedisServer
from tests.service import link

SECONDS = 3
TRICKLE, FLOOD = 10, 4000  # Labels a second. The flood sets off a pruning in its first run.


def run(corpora: list[Corpus]) -> None:
    corpus, source = short(corpora)[0], traffic.endless()
    with sides.empty_redis() as server:
        size = _import_a_full_model(server, corpus, source)
        print_table(
            f"Requests from {corpus.name}, at half of the rate at which each worker takes a backlog. The snapshot has "
            f"{size:.0f} MB. Times are in ms: the median of {REPEATS} runs of {SECONDS} s, with their range.",
            dict.fromkeys(["case", "peer: 99th percentile", "ours", "ours / peer", "peer: longest", "ours "], ""),
            _rows(server, corpus, source),
        )


def _import_a_full_model(server: RedisServer, corpus: Corpus, source: Iterator[tuple[str, str]]) -> float:
    model = Classifier()
    model.learn_many(corpus.texts, corpus.labels)
    while model.report().features < 0.95 * model.settings.max_features and model.learned < 10**6:
        model.learn_many(*traffic.take(source, 2000))
    admin.import_model(link(server.url), model)
    return Client(server.url).status().snapshots[-1].size / 1e6


def _rows(server: RedisServer, corpus: Corpus, source: Iterator[tuple[str, str]]) -> Iterator[list[str]]:
    trickle, flood = (Corpus("", *traffic.take(source, rate * SECONDS * REPEATS)) for rate in (TRICKLE, FLOOD))
    texts, labels = corpus.texts + trickle.texts + flood.texts, corpus.labels + trickle.labels + flood.labels
    whole = cleaned(Corpus("", texts, labels))
    clean, clean_trickle, clean_flood = whole[: len(corpus)], whole[len(corpus) : -len(flood)], whole[-len(flood) :]
    with sides.peer(len(whole.classes)) as peer:
        peer.drain("train", sides.lessons(clean))
        peer_rate, started = _half_load(peer, clean), time.perf_counter()

        def row(case: str, ours: Side, rate: float, labels: Corpus, clean_labels: Corpus) -> list[str]:
            runs = [
                (*_waits(peer, clean, peer_rate, clean_labels, run), *_waits(ours, corpus, rate, labels, run))
                for run in range(REPEATS)
            ]
            theirs, their_longest, own, longest = zip(*runs, strict=True)
            ratios = [each / max(other, 1) for other, each in zip(theirs, own, strict=True)]
            return [case, *map(spread, (theirs, own, ratios, their_longest, longest))]

        with sides.our_worker(server) as ours:
            start, rate = time.perf_counter() - started, _half_load(ours, corpus)
            yield row(f"{TRICKLE} labels a second", ours, rate, trickle, clean_trickle)
            yield row(f"pruning, with {FLOOD:,} labels a second", ours, rate, flood, clean_flood)
        with sides.our_worker(server, "--snapshot-every", "0.01") as ours:
            yield row(f"{TRICKLE} labels a second, and snapshots back to back", ours, rate, trickle, clean_trickle)
    print(f"\nHalf load: {peer_rate:,.0f} a second for the peer and {rate:,.0f} for us. We start in {start:.1f} s.")


def _half_load(side: Side, corpus: Corpus) -> float:
    return max(side.drain("predict", sides.requests(sides.repeated(corpus, REQUESTS))) for _ in range(2)) / 2


def _waits(side: Side, corpus: Corpus, rate: float, labels: Corpus, run: int) -> tuple[float, float]:
    share = labels[len(labels) * run // REPEATS : len(labels) * (run + 1) // REPEATS]
    waits = side.waits(sides.repeated(corpus, rate * SECONDS), SECONDS, sides.lessons(share))
    return sides.percentile_99(waits), max(waits)
