"""What messages suggest: the name that a mistyped one was meant to be, and commands."""

import re
import shlex
from collections.abc import Iterable

from streamclf.results import fold_label

# A command stands between backticks, or after a colon and up to the end of its line.
_COMMAND = re.compile(r"(?<=`)streamclf [^`\n]+|(?<=: )streamclf .+")


def aimed_at(message: str, model: str | None, url: str | None = None) -> str:
    """Gives each command in a message the options that it lacks to reach a model. A password is never printed.

    >>> aimed_at("See `streamclf models`. Start one: streamclf worker", "shop", "redis://:secret@host")
    'See `streamclf models --redis-url URL`. Start one: streamclf worker --model shop --redis-url URL'
    """
    shown_url = url and ("URL" if "@" in url or "password" in url else shlex.quote(url))

    def completed(command: re.Match[str]) -> str:
        options = {"--model": None if command[0].startswith("streamclf models") else model, "--redis-url": shown_url}
        lacking = (f" {flag} {value}" for flag, value in options.items() if value and f" {flag} " not in command[0])
        return command[0] + "".join(lacking)

    return _COMMAND.sub(completed, message)


def by_key(names: Iterable[str]) -> dict[str, str]:
    return {fold_label(name): name for name in names}


def nearest(name: str, names: dict[str, str], *, least: float = 0.6) -> str | None:
    """The most similar of the names, which are given `by_key`, if its similarity is at `least` that, from 0 to 1."""
    from rapidfuzz import fuzz, process  # Only a mistake needs it.

    found = process.extractOne(fold_label(name), names.keys(), scorer=fuzz.ratio, score_cutoff=100 * least)
    return names[found[0]] if found else None
