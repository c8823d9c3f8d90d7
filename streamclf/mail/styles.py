"""The few CSS properties by which a message hides text. Where its rules disagree, the text counts as shown."""

import re
from collections.abc import Iterator
from contextlib import suppress
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from turbohtml import Document, Element
from turbohtml.cssom import StyleDeclaration, StyleSheet

_MAX_MATCHES = 200_000  # Of a selector against an element. Both can be many, so the time would be quadratic.
_NUMBER = re.compile(r"(\d*\.?\d+)([a-z%]*)")
_RELATIVE_UNITS = ("em", "ex", "ch", "%")
_INHERITING = ("inherit", "unset", "revert", "smaller", "larger")


class Look(IntEnum):
    HIDDEN = 0
    INHERITED = 1
    SHOWN = 2

    def shows(self, inherited: bool) -> bool:
        return inherited if self is Look.INHERITED else self is Look.SHOWN


class Style(NamedTuple):
    display: Look = Look.INHERITED
    opacity: Look = Look.INHERITED
    visibility: Look = Look.INHERITED
    size: Look = Look.INHERITED


class _Declaration(NamedTuple):
    """Of two for one property, the greater wins."""

    important: bool
    inline: bool
    look: Look
    property: str


class Styles:
    def __init__(self, document: Document) -> None:
        self._declared: dict[Element, list[_Declaration]] = {}
        rules = [rule for sheet in document.iter_elements("style") for rule in _rules(sheet.text)]
        matches = sum(1 + len(selector) // 50 for selector, _ in rules)
        if rules and matches * len(list(document.iter_elements())) <= _MAX_MATCHES:
            for selector, declarations in rules:
                with suppress(ValueError, RecursionError):  # A mail program skips a bad selector too.
                    for element in document.select(selector):
                        self._declared.setdefault(element, []).extend(declarations)
        for selector, property, look in ("[hidden]", "display", Look.HIDDEN), ("font[size]", "size", Look.SHOWN):
            for element in document.select(selector):
                self._declared.setdefault(element, []).append(_Declaration(False, False, look, property))

    def of(self, element: Element) -> Style:
        return _style(element.attr("style"), *self._declared.get(element, ()))


def _rules(css: str) -> Iterator[tuple[str, list[_Declaration]]]:
    """A rule for some screens can show a text, which some readers then see. It cannot hide one from all."""
    conditional = [block.partition("{")[2] for block in css.split("@media")[1:]]
    for number, block in enumerate([css, *conditional]):
        for rule in StyleSheet(block).rules:
            found = [each for each in _declarations(rule.style, inline=False) if number == 0 or each.look is Look.SHOWN]
            if found:
                yield rule.selector_text, found


@lru_cache(1024)
def _style(inline: str | None, *declared: _Declaration) -> Style:
    declarations = sorted([*declared, *_declarations(StyleDeclaration.parse(inline or ""), inline=True)])
    return Style(**{each.property: each.look for each in declarations})


def _declarations(style: StyleDeclaration, *, inline: bool) -> Iterator[_Declaration]:
    for name in style:
        if name in ("display", "opacity", "visibility", "font-size", "font"):
            property = "size" if name.startswith("font") else name
            yield _Declaration(style.important(name), inline, _look(name, style[name].lower()), property)


def _look(name: str, value: str) -> Look:
    if value in _INHERITING:
        return Look.INHERITED
    if name in ("display", "visibility"):
        return Look.HIDDEN if value in (("none",) if name == "display" else ("hidden", "collapse")) else Look.SHOWN
    number = _NUMBER.fullmatch(value.replace("/", " ").partition(" ")[0][:40])
    if number and (float(number[1]) == 0 or (number[2] in ("px", "pt") and float(number[1]) <= 1)):
        return Look.HIDDEN
    return Look.INHERITED if number and number[2] in _RELATIVE_UNITS else Look.SHOWN
