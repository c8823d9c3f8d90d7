"""What a reader sees of an HTML body. Nothing is laid out, so colours and positions hide nothing."""

from typing import NamedTuple

import turbohtml
from turbohtml import Element, Node, Text

from streamclf.mail.styles import Look, Styles

_UNSEEN = frozenset(["script", "style", "title", "template", "iframe", "noembed", "noframes", "datalist"])
_BLOCKS = frozenset(
    "address article aside blockquote br caption center dd details div dl dt fieldset figcaption figure footer form "  # noqa: SIM905
    "h1 h2 h3 h4 h5 h6 header hr legend li main nav ol option p pre section summary table td th tr ul".split()
)
_LINKS = {"a": "href", "area": "href", "base": "href", "img": "src", "form": "action"}
_BREAK = "\0"  # The parser leaves none in a text.


class Content(NamedTuple):
    text: str
    links: list[str]


def declared_charset(markup: bytes) -> str | None:
    """The charset that a `<meta>` near the start names."""
    document = turbohtml.parse(markup[:4096], positions=False)
    return document.encoding if document.encoding_confidence == "certain" else None


def read_html(markup: str) -> Content:
    document = turbohtml.parse(markup, positions=False, allow_declarative_shadow_roots=False)
    styles = Styles(document)
    pieces, links = [], []
    # Each open element: its children yet to be read, whether its text is visible and legible, and what ends it.
    stack = [(iter(document), True, True, "")]
    while stack:
        children, visible, legible, end = stack[-1]
        node: Node | None
        for node in children:
            if type(node) is Text:
                if visible and legible:
                    pieces.append(node.data)
            elif type(node) is Element and (tag := node.tag) not in _UNSEEN:
                style = styles.of(node)
                if style.display is Look.HIDDEN or style.opacity is Look.HIDDEN:
                    continue
                if tag in _LINKS and (link := node.attr(_LINKS[tag])):
                    links.append(link)
                gap = _BREAK if tag in _BLOCKS else ""  # `V<b>i</b>agra` is one word on the screen.
                pieces.append(gap)
                stack.append((iter(node), style.visibility.shows(visible), style.size.shows(legible), gap))
                break
        else:
            pieces.append(end)
            stack.pop()
    lines = " ".join("".join(pieces).split()).split(_BREAK)
    return Content("\n".join(filter(None, map(str.strip, lines))), links)
