"""A labelled file in memory, and the ways that the sections cut it."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from streamclf.evaluation.scores import accuracy


@dataclass(frozen=True)
class Corpus:
    name: str
    texts: list[str]
    labels: list[str]

    @classmethod
    def read(cls, path: Path) -> "Corpus":
        with path.open(encoding="utf-8") as lines:
            rows = [json.loads(line) for line in lines if line.strip()]
        return cls(path.stem, [row["text"] for row in rows], [str(row["label"]) for row in rows])

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, rows: slice) -> "Corpus":
        return Corpus(self.name, self.texts[rows], self.labels[rows])

    @property
    def classes(self) -> list[str]:
        """The labels, in order of first appearance."""
        return list(dict.fromkeys(self.labels))

    @property
    def mean_length(self) -> float:
        return sum(map(len, self.texts)) / len(self)

    @property
    def is_english(self) -> bool:
        text = "".join(self.texts)
        return len(text.encode("ascii", "ignore")) > 0.99 * len(text)

    def pick(self, rows: Iterable[int]) -> "Corpus":
        rows = list(rows)
        return Corpus(self.name, [self.texts[row] for row in rows], [self.labels[row] for row in rows])

    def relabelled(self, meanings: Mapping[str, str]) -> "Corpus":
        return Corpus(self.name, self.texts, [meanings.get(label, label) for label in self.labels])

    def split(self) -> tuple["Corpus", "Corpus"]:
        """The first 80% of the rows, and those held out."""
        cut = len(self) * 4 // 5
        return self[:cut], self[cut:]

    def score(self, predicted: Iterable[object]) -> float:
        """Accuracy, in percent."""
        return 100 * accuracy(self.labels, list(predicted))
