"""The labels of one file, and the different spellings among them."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from shlex import quote
from typing import Any

from streamclf.errors import InputError
from streamclf.files import joined
from streamclf.files.cells import as_text, is_number, several_labels
from streamclf.files.table import Layout, Place, Table, excerpt, listing
from streamclf.results import NONE, fold_label


class Spellings:
    """Counts each spelling of a label, and settles on the commonest once all are known."""

    def __init__(self, table: Table, layout: Layout) -> None:
        self._table, self._layout = table, layout
        self._counts: Counter[str] = Counter()
        self._first_places: dict[str, Place] = {}
        self._several = False  # Whether any row has several tags.

    def add(self, labels: Sequence[Any], places: Sequence[Place]) -> None:
        """Take each row's label, or its list of tags."""
        tags, known = self._layout.tags, len(self._counts)
        self._several = self._several or (tags and any(len(row) > 1 for row in labels))
        self._counts.update(chain.from_iterable(labels) if tags else labels)
        if len(self._counts) > known:
            for row, place in zip(labels, places, strict=True):
                for label in row if tags else (row,):
                    self._first_places.setdefault(label, place)

    def settle(self) -> tuple[dict[str, list[str]], Counter[str]]:
        """The label, or the tags, that each spelling stands for, and how many rows each label has."""
        parts = self._tags() if self._layout.tags else self._single_labels()
        label_of = self._commonest(self._counted(parts))
        labels = {spelling: [label_of[part] for part in parts[spelling]] for spelling in parts}
        counts = self._counted(labels)
        if changed := [spelling for spelling, _ in self._counts.most_common() if labels[spelling] != [spelling]]:
            read = [f"{spelling!r} as {' and '.join(map(repr, labels[spelling])) or 'no tag'}" for spelling in changed]
            self._table.notes.append(f"Read {listing(read)}.")
        if self._layout.none and NONE not in counts:
            self._table.notes.append(f"No row has the label {self._layout.none!r}, which --none names.")
        return labels, counts

    def _counted(self, meanings: dict[str, list[str]]) -> Counter[str]:
        counts: Counter[str] = Counter()
        for spelling, count in self._counts.items():
            for label in meanings[spelling]:
                counts[label] += count
        return counts

    def _commonest(self, counts: Counter[str]) -> dict[str, str]:
        # A column of whole numbers may have been saved as 1.0, 2.0 and so on.
        whole = all(is_number(spelling) and float(spelling).is_integer() for spelling in counts)
        plain = {
            spelling: as_text(float(spelling)) if whole and not spelling.lstrip("+-").isdecimal() else spelling
            for spelling in counts
        }
        keys = {spelling: fold_label(plain[spelling]) for spelling in counts}
        known = set(keys.values())
        commonest = {fold_label(self._layout.none or NONE): NONE, NONE: NONE}
        labels: dict[str, str] = {}
        for spelling, _ in counts.most_common():
            bare = keys[spelling].rstrip(".,;")
            labels[spelling] = commonest.setdefault(bare if bare in known else keys[spelling], plain[spelling])
        return labels

    def _single_labels(self) -> dict[str, list[str]]:
        if found := joined.find_joined(self._counts):
            if found.is_sure:
                raise self._error(found.label, str(several_labels(joined.split(*found))))
            cure = f"If it is several, pass --method tags --tag-separator {quote(found.joiner)}."
            self._table.notes.append(f"The label {found.label!r} is made of other labels. {cure}")
        return {label: [label] for label in self._counts}

    def _tags(self) -> dict[str, list[str]]:
        tags = joined.without_list_brackets(self._counts, several=self._several)
        spellings = {tag: spelling for spelling, tag in tags.items() if tag}
        joiner = None if self._layout.tag_separator else self._joiner(spellings)
        return {spelling: joined.split(tag, joiner) if joiner else [tag] * bool(tag) for spelling, tag in tags.items()}

    def _joiner(self, spellings: dict[str, str]) -> str | None:
        """What joins the file's tags, if the usual separators do not. `spellings` has each tag as it was written."""
        if cut := joined.find_cut(spellings):
            cure = "Name what separates the tags with --tag-separator, such as ';'."
            raise self._error(spellings[cut], f"the tag {excerpt(cut)} has a bracket that is not closed. {cure}")
        if self._several:
            return None
        found = joined.find_joined(spellings)
        if found and not found.is_sure:
            cure = f"Pass --tag-separator {quote(found.joiner)} if it is several, or --tag-separator ';' if it is one."
            raise self._error(spellings[found.label], f"the tag {excerpt(found.label)} is made of other tags. {cure}")
        if not found and (example := next(filter(joined.joiners, spellings), None)):
            cure = f"If {excerpt(example)} is several, name what separates them with --tag-separator."
            self._table.notes.append(f"No row has more than one tag. {cure}")
        return found.joiner if found else None

    def _error(self, spelling: str, reason: str) -> InputError:
        return self._table.error(self._first_places[spelling], reason)
