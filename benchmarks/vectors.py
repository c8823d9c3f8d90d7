"""What an encoder adds to the words, and what it costs."""

import resource
import time
from pathlib import Path

import numpy as np

from benchmarks import peers
from benchmarks.accuracy import fewer_errors
from benchmarks.corpus import Corpus
from benchmarks.tables import MEAN, print_table
from benchmarks.timing import batches, rate
from streamclf.models import Classifier
from streamclf.settings import Settings

EARLY, MOST_ROWS, QUERIES = 1000, 15_000, 2000


def run(corpora: list[Corpus], name: str, cache: Path | None) -> None:
    before, start = _resident_megabytes(), time.perf_counter()
    encoder = Classifier(encoder=name).open_encoder()
    print(f"`{name}` loads in {time.perf_counter() - start:.1f} s and takes {_resident_megabytes() - before:.0f} MB.\n")
    english = [corpus for corpus in corpora if corpus.is_english and len(corpus) <= MOST_ROWS]
    print_table(
        f"Whole English files of up to {MOST_ROWS:,} rows, each row predicted and then learnt. Accuracy is in percent. "
        "Fewer errors are counted against the best online peer.",
        {"file": "", f"first {EARLY:,}: words": ".1f", "with the encoder": ".1f"}
        | {"whole: words": ".1f", "with the encoder, whole": ".1f", "fewer errors": ".1%", "rows a CPU second": ",.0f"},
        (_row(corpus, name, cache) for corpus in english),
        MEAN,
    )
    if english and not encoder.is_slow:
        print_table(
            "Texts a CPU second with a full memory, in which each text is the halves of two others of its label.",
            {"file": "", "remembered": ",d", "learn": ",.0f", "predict": ",.0f"},
            (_full_memory(corpus, name) for corpus in english if corpus.mean_length < 100),
            MEAN,
        )


def _resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def _row(corpus: Corpus, name: str, cache: Path | None) -> list[object]:
    plain, helped, model = Classifier().rehearse(corpus.texts, corpus.labels).labels, [], Classifier(encoder=name)
    speed = rate(len(corpus), lambda: helped.extend(model.rehearse(corpus.texts, corpus.labels).labels))
    early, whole = ([part.score(each[: len(part)]) for each in (plain, helped)] for part in (corpus[:EARLY], corpus))
    best_peer = max(peers.accuracies(corpus, cache)["online"].values())
    return [corpus.name, *early, *whole, fewer_errors(whole[1], best_peer), speed]


def _full_memory(corpus: Corpus, name: str) -> list[object]:
    chance, capacity = np.random.default_rng(0), Settings().capacity
    words, rows_of = [text.split() for text in corpus.texts], {label: [] for label in corpus.classes}
    for row, label in enumerate(corpus.labels):
        rows_of[label].append(row)

    def spliced(row: int) -> str:
        alike = rows_of[corpus.labels[row]]
        first, second = words[row], words[alike[chance.integers(len(alike))]]
        return " ".join(first[: len(first) // 2 + 1] + second[len(second) // 2 :])

    rows = chance.integers(len(corpus), size=capacity + 6 * QUERIES).tolist()
    stream, model = Corpus(corpus.name, list(map(spliced, rows)), corpus.pick(rows).labels), Classifier(encoder=name)
    model.learn_many(stream.texts[:capacity], stream.labels[:capacity])
    later, queries = stream[capacity:-QUERIES], stream.texts[-QUERIES:]
    learning = rate(len(later), lambda: [model.learn_many(part.texts, part.labels) for part in batches(later, 1000)])
    return [corpus.name, model.report().remembered, learning, rate(QUERIES, lambda: model.predict_many(queries))]
