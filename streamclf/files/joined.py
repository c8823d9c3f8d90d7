"""Labels that are really several, or pieces of a list. Only the whole file shows which they are."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from typing import NamedTuple

from streamclf.files.cells import TAG_SEPARATORS, is_number
from streamclf.results import fold_label

_BRACKETS = (("[", "]"), ("{", "}"), ("(", ")"))
_WRAPPING = "[]{}()'\" "
_PUNCTUATION = re.compile(r"[\W_]+")
_IN_NO_NAME = ";#^~"  # A space, a dash or a slash may well stand within one name.


class Joined(NamedTuple):
    """A label that is made of other labels."""

    label: str
    joiner: str

    @property
    def is_sure(self) -> bool:
        return self.joiner.strip(_IN_NO_NAME) == ""


def find_joined(labels: Collection[str]) -> Joined | None:
    """Where the joiner may be part of a name, it counts only if most labels that hold it are made of others."""
    known = {fold_label(label.strip(_WRAPPING)) for label in labels}
    holding, made = Counter[str](), defaultdict[str, list[str]](list)
    for label in labels:
        for joiner in joiners(label):
            holding[joiner] += 1
            parts = {fold_label(part.strip(_WRAPPING)) for part in split(label, joiner)}
            if len(parts) > 1 and parts <= known:
                made[joiner].append(label)
    found = [Joined(made[joiner][0], joiner) for joiner in made]
    found = [each for each in found if each.is_sure or 2 * len(made[each.joiner]) > holding[each.joiner]]
    return max(found, key=lambda each: (each.is_sure, len(made[each.joiner])), default=None)


def joiners(label: str) -> list[str]:
    """What stands between a label's words. All the usual separators count as `;`."""
    runs = [] if is_number(label) else _PUNCTUATION.findall(TAG_SEPARATORS.sub(";", label.strip(_WRAPPING)))
    return list(dict.fromkeys(run.strip(_WRAPPING) or " " for run in runs))


def split(label: str, joiner: str) -> list[str]:
    """A label such as `c#` has one part, and so stays as it is."""
    parts = [part.strip() for part in (TAG_SEPARATORS.split(label) if joiner == ";" else label.split(joiner))]
    return list(filter(None, parts)) if sum(map(bool, parts)) > 1 else [label]


def without_list_brackets(tags: Collection[str], *, several: bool) -> dict[str, str]:
    """Each tag, without the brackets of a list such as `[billing, bug]`. `several` is whether any row has several."""
    for opening, closing in _BRACKETS:
        strays = _strays(tags, opening, closing)
        enclosed = not several and all(tag[0] == opening and tag.find(closing) == len(tag) - 1 for tag in tags)
        if enclosed or (strays and all(tag[0] == opening for tag in strays)):
            return {tag: _unwrapped(tag, opening, closing) for tag in tags}
    return {tag: tag for tag in tags}


def find_cut(tags: Collection[str]) -> str | None:
    """A tag that was cut within its brackets, as `cards (lost, stolen)` is at the comma."""
    return next((tag for opening, closing in _BRACKETS for tag in _strays(tags, opening, closing)), None)


def _strays(tags: Collection[str], opening: str, closing: str) -> list[str]:
    """The tags that open a bracket, if others close one. A smiley or `1) billing` has no such partner."""
    closed = any(tag.count(closing) > tag.count(opening) for tag in tags)
    return [tag for tag in tags if tag.count(opening) > tag.count(closing)] if closed else []


def _unwrapped(tag: str, opening: str, closing: str) -> str:
    tag = tag.removeprefix(opening)
    tag = (tag.removesuffix(closing) if tag.count(closing) > tag.count(opening) else tag).strip()
    return tag[1:-1] if len(tag) > 1 and tag[0] == tag[-1] in "'\"" else tag
