"""Rates and round trips through a real Redis, beside a worker made of Vowpal Wabbit."""

from statistics import median

from benchmarks import sides
from benchmarks.corpus import Corpus
from benchmarks.peers import cleaned
from benchmarks.sides import Side
from benchmarks.tables import print_table, spread
from benchmarks.timing import batches
from streamclf import Client

SHORT_TEXT = 100  # Characters, on average.
REQUESTS = 30_000
ROUND_TRIPS, SPACED_TRIPS, PAUSE = 400, 20, 0.02
REPEATS = 3

MEASURES = (
    "train, thousands a second",
    "train in msgpack batches",
    "predict, thousands a second",
    "predict in msgpack batches",
    "median round trip, ms",
    f"the same, {1000 * PAUSE:.0f} ms apart",
)


def run(corpora: list[Corpus]) -> None:
    print_table(
        f"Plain entries from a waiting backlog, by the wall clock, and one request on an idle worker. Each figure is "
        f"the median of {REPEATS} runs, with their range. The peer gets cleaned text, always as plain entries.",
        dict.fromkeys(["file", "measure", "peer", "ours", "ours / peer"], ""),
        (row for corpus in short(corpora) for row in _rows(corpus)),
    )


def short(corpora: list[Corpus]) -> list[Corpus]:
    return [corpus for corpus in corpora if corpus.mean_length <= SHORT_TEXT] or corpora


def _rows(corpus: Corpus) -> list[list[str]]:
    clean = cleaned(corpus)
    with sides.empty_redis() as server, sides.our_worker(server) as ours:
        runs = [_compare(ours, corpus, clean) for _ in range(REPEATS)]
    return [
        [corpus.name, measure, *map(spread, zip(*pairs, strict=True)), spread([ours / peer for peer, ours in pairs])]
        for measure, *pairs in zip(MEASURES, *runs, strict=True)
    ]


def _compare(ours: Side, corpus: Corpus, clean: Corpus) -> list[tuple[float, float]]:
    """The peer's figure and ours, for each of the measures."""
    _empty(ours)
    packed = _rates(ours, corpus, batch=500)
    _empty(ours)
    with sides.peer(len(corpus.classes)) as peer:
        theirs, plain = _rates(peer, clean), _rates(ours, corpus)
        rates = [(theirs[job], each[job]) for job in (0, 1) for each in (plain, packed)]
        return [*rates, *(_trips(peer, clean, ours, corpus, *how) for how in [(ROUND_TRIPS, 0), (SPACED_TRIPS, PAUSE)])]


def _empty(ours: Side) -> None:
    with Client(ours.server.url) as client:
        client.delete_model()
        client.predict("This makes a new model.")


def _rates(side: Side, corpus: Corpus, batch: int = 0) -> tuple[float, float]:
    training = side.drain("train", sides.lessons(corpus), batch)
    return training / 1000, side.drain("predict", sides.requests(sides.repeated(corpus, REQUESTS)), batch) / 1000


def _trips(peer: Side, clean: Corpus, ours: Side, corpus: Corpus, count: int, pause: float) -> tuple[float, float]:
    """The two take turns, so that both meet the same noise."""
    theirs, own = [], []
    for rows in batches(range(count), count // 4):
        theirs += peer.round_trips(clean.pick(rows).texts, pause)
        own += ours.round_trips(corpus.pick(rows).texts, pause)
    return median(theirs), median(own)
