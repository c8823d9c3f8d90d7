"""Named fields, beside the two ways to do without them."""

import json
from pathlib import Path

from benchmarks.corpus import Corpus
from benchmarks.tables import MEAN, print_table
from streamclf import Classifier
from streamclf.evaluation.scores import accuracy


def run(_: list[Corpus], folder: Path) -> None:
    print_table(
        'Online accuracy in percent, on the files of `fields/`, which hold one {"fields", "label"} a line.',
        {"file": "", "named fields": ".2f", "longest field alone": ".2f", "all fields joined": ".2f"},
        map(_row, sorted(folder.glob("fields/*.jsonl"))),
        MEAN,
    )


def _row(path: Path) -> list[object]:
    with path.open(encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines if line.strip()]
    items, labels = [row["fields"] for row in rows], [row["label"] for row in rows]
    longest = max(items[0], key=lambda name: sum(len(str(item.get(name) or "")) for item in items))
    alone = [str(item.get(longest) or "").strip() or "." for item in items]
    joined = [" ".join(str(value) for value in item.values() if value is not None) for item in items]
    scores = (accuracy(labels, Classifier().rehearse(each, labels).labels) for each in (items, alone, joined))
    return [path.stem, *(100 * score for score in scores)]
