"""What other spellings cost a model that learnt clean text."""

from random import Random

from sklearn.metrics import recall_score

from benchmarks import misspellings, peers
from benchmarks.corpus import Corpus
from benchmarks.misspellings import DISGUISES, Change
from benchmarks.tables import MEAN, print_table
from streamclf import Classifier

_TESTED = 2000  # Rows.
_LONGEST_FOR_SVM = 300  # Characters a text, on average. The SVM needs minutes for longer ones.
_BESIDE_SVM = {"typo": misspellings.typo, "polite": misspellings.polite}
_ALONE = {
    "accents added": misspellings.with_accents,
    "accents stripped": misspellings.without_accents,
    "traditional": misspellings.traditional,
}


def run(corpora: list[Corpus]) -> None:
    trials = [_Trial(corpus) for corpus in corpora]
    losses = [name + suffix for name in _BESIDE_SVM for suffix in ("", ": SVM")] + list(_ALONE)
    print_table(
        f"Points of accuracy lost on up to {_TESTED:,} held-out rows, after learning the first 80% as published. "
        "A dash is a change that leaves the file as it is, or an SVM that was not trained.",
        {"file": "", "clean": ".1f"} | dict.fromkeys(losses, ".1f"),
        (trial.losses() for trial in trials),
        MEAN,
    )
    print_table(
        "The share of the clean recall that is kept when every word is disguised. Recall is averaged over the labels.",
        {"file": ""} | dict.fromkeys((f"`{name}`" for name in DISGUISES), ".0%"),
        (trial.recall_kept() for trial in trials),
        MEAN,
    )


class _Trial:
    def __init__(self, corpus: Corpus) -> None:
        self.train, self.test = corpus.split()
        self.test = self.test[:_TESTED]
        self.model = Classifier()
        self.model.learn_many(self.train.texts, self.train.labels)

    def losses(self) -> list[object]:
        svm = peers.trained_svm(self.train) if self.train.mean_length <= _LONGEST_FOR_SVM else None
        clean = self.test.score(self._answers(self.test.texts))
        row: list[object] = [self.test.name, clean]
        for name, change in (_BESIDE_SVM | _ALONE).items():
            texts = self._changed(change)
            row.append(clean - self.test.score(self._answers(texts)) if texts else None)
            if name in _BESIDE_SVM:
                before, after = (svm and texts and svm.predict(each).tolist() for each in (self.test.texts, texts))
                row.append(self.test.score(before) - self.test.score(after) if after else None)
        return row

    def recall_kept(self) -> list[object]:
        clean = self._recall(self.test.texts)
        changed = map(self._changed, DISGUISES.values())
        return [self.test.name, *(self._recall(texts) / clean if texts else None for texts in changed)]

    def _changed(self, change: Change) -> list[str] | None:
        """Nothing, if fewer than a quarter of the texts change."""
        chance = Random(0)
        texts = [change(text, chance) for text in self.test.texts]
        return texts if 4 * sum(map(str.__ne__, texts, self.test.texts)) >= len(texts) else None

    def _answers(self, texts: list[str]) -> list[object]:
        return list(self.model.predict_many(texts).labels)

    def _recall(self, texts: list[str]) -> float:
        return recall_score(
            self.test.labels, list(map(str, self._answers(texts))), labels=self.test.classes, average="macro"
        )
