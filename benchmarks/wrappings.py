"""Ways to wrap texts in boilerplate. It is drawn from a file's own texts, so it has their script and their words."""

from collections.abc import Sequence
from random import Random

from benchmarks.misspellings import Change

WORDS = 120
_LETTERS = 3 * WORDS  # Of a script that has no spaces to count by.


def passage(texts: Sequence[str], chance: Random) -> str:
    drawn = ""
    while len(drawn.encode()) < 18 * WORDS:
        drawn += chance.choice(texts)[:200] + " "
    words = drawn.split()
    return " ".join(words[:WORDS]) if len(words) >= WORDS else drawn[:_LETTERS]


def _filled_in(form: str, chance: Random) -> str:
    """A name, a date and a ticket number stand near its start, in its middle and at its end."""
    name = "".join(chance.choice("bdklmnrst") + chance.choice("aeiou") for _ in range(3)).title()
    date, ticket = f"2024-{chance.randint(1, 12):02}-{chance.randint(1, 28):02}", chance.randrange(10**5, 10**6)
    first, second = len(form) // 20, len(form) // 2
    return f"{form[:first]} {name} {form[first:second]} {date} {form[second:]} #{ticket}"


def wrappings(texts: Sequence[str]) -> dict[str, Change]:
    chance = Random(0)
    forms = [passage(texts, chance) for _ in range(5)]
    return {
        "header": lambda text, _: f"{forms[0]}\n{text}",
        "footer": lambda text, _: f"{text}\n{forms[0]}",
        "varying header": lambda text, chance: f"{_filled_in(forms[0], chance)}\n{text}",
        "one of five": lambda text, chance: f"{chance.choice(forms)}\n{text}",
    }
