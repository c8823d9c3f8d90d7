"""The name that a mistyped one was probably meant to be."""

from collections.abc import Iterable

from streamclf.results import fold_label


def by_key(names: Iterable[str]) -> dict[str, str]:
    return {fold_label(name): name for name in names}


def nearest(name: str, names: dict[str, str], *, least: float = 0.6) -> str | None:
    """The most similar of the names, which are given `by_key`, if its similarity is at `least` that, from 0 to 1."""
    from rapidfuzz import fuzz, process  # Only a mistake needs it.

    found = process.extractOne(fold_label(name), names.keys(), scorer=fuzz.ratio, score_cutoff=100 * least)
    return names[found[0]] if found else None
