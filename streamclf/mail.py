"""An e-mail message as named fields."""

import binascii
import html
import re
from collections.abc import Iterator
from contextlib import suppress
from email.errors import MessageError
from email.header import decode_header
from email.message import Message
from email.parser import BytesParser
from email.policy import Compat32
from urllib.parse import urlsplit

import webencodings

from streamclf.errors import InputError

FIELDS = ("subject", "sender", "body", "links", "attachments")
MAX_MESSAGE_BYTES = 32 << 20  # The rest of a longer message is not read.

_MAX_BODY = 200_000  # Characters. With the other fields, that stays under the limit of an item.
_MAX_HEADER = 4000  # Characters. Parsing a header takes quadratic time.
_ENCODED_WORD = re.compile(r"=\?([^?\s*]+)[^?\s]*\?([bq])\?([^?]*)\?=", re.IGNORECASE)
_ENCODED_WORDS = re.compile(rf"{_ENCODED_WORD.pattern}(?:\s*{_ENCODED_WORD.pattern})*", re.IGNORECASE)
_LONE_CR = re.compile(rb"\r(?!\n)")
_URL = re.compile(r"""(?:https?://|\b(?=www\.))([^\s/\\?#"'<>()\[\],;]{1,300})""", re.IGNORECASE)
_HREF = re.compile(r"""\b(?:href|src|action)\s*=\s*["']?([^\s"'>]+)""", re.IGNORECASE)
# Whatever is left open runs to the end of the text, so that the time stays linear. html.parser's does not.
_INVISIBLE = re.compile(r"<!--.*?(?:-->|\Z)|<(script|style|title)\b.*?(?:</\1\s*>|\Z)", re.IGNORECASE | re.DOTALL)
_TAG = re.compile(r"""<(?:/?([a-z][a-z0-9]*)|[!?])(?:=\s*+"[^"<]*+"|[^>])*+(?:>|\Z)""", re.IGNORECASE)
_LONG_REFERENCE = re.compile(r"&#\d{100,}")  # int() refuses one that is long enough.
_BLOCK = re.compile(
    r"br|p|div|t[rdh]|table|li|[uod]l|d[td]|h[1-6r]|blockquote|pre|center|section|article|header|footer"
)


class _RawHeaders(Compat32):
    """Leaves headers unparsed. The default policy is several times slower, and raises on some malformed ones."""

    def header_fetch_parse(self, name: str, value: str) -> str:
        return value[:_MAX_HEADER].strip()


_PARSER = BytesParser(policy=_RawHeaders())


def parse(message: bytes | str | Message, *, encoding: str = "utf-8") -> dict[str, str | None]:
    r"""The subject, the sender, the readable body, the hosts of its links and the names of its attachments.

    What the message lacks is None. A malformed message gives whatever can be read of it. `encoding` is for text
    whose charset the message does not name.

    >>> fields = parse(b"Subject: =?utf-8?q?Caf=C3=A9?=\nContent-Type: text/html\n\n<a href='http://a.example'>Win</a>")
    >>> fields["subject"], fields["body"], fields["links"]
    ('Café', 'Win', 'a.example')
    """
    decoded = isinstance(message, str)
    parsed = _parsed(message)
    decoder = _Decoder(parsed, "utf-8" if decoded else encoding, decoded)
    texts, links = [], []
    for part in _body_parts(parsed):
        text = decoder.body(part)
        if part.get_content_subtype() == "html":
            links += _HREF.findall(text)
            text = _visible_text(text)
        texts.append(text.replace("\r\n", "\n").strip())
    body = "\n\n".join(filter(None, texts))[:_MAX_BODY]
    values = (
        decoder.header(parsed.get("Subject", "")),
        decoder.header(parsed.get("From", "")),
        body,
        " ".join(_hosts(" ".join([*map(_unescaped, links), body])))[:_MAX_HEADER],
        "\n".join(decoder.header(name) for part in parsed.walk() if (name := _file_name(part)))[:_MAX_HEADER],
    )
    return {name: value or None for name, value in zip(FIELDS, values, strict=True)}


def _parsed(message: bytes | str | Message) -> Message:
    if isinstance(given := message, Message):
        try:
            message = given.as_bytes()
        except UnicodeError:  # It was parsed from a string, and holds decoded text.
            message = given.as_string()
    if isinstance(message, str):
        message = message.encode(errors="replace")
    if not isinstance(message, bytes | bytearray):
        raise InputError(f"A message is bytes, a string or an email.message.Message, not {type(message).__name__}.")
    raw = message[:MAX_MESSAGE_BYTES].removeprefix(b"\xef\xbb\xbf").lstrip(b"\r\n")
    raw = _LONE_CR.sub(b"\n", raw)  # The parser takes it for a line's end, but quoted-printable does not.
    try:
        return _PARSER.parsebytes(raw)
    except (RecursionError, ValueError, TypeError, LookupError):  # Nested too deeply, or an unreadable boundary.
        return _PARSER.parsebytes(raw, headersonly=True)


class _Decoder:
    """Bytes to text, by the charsets that a message names."""

    def __init__(self, message: Message, encoding: str, decoded: bool) -> None:
        self._encoding = encoding
        self._decoded = decoded  # The caller gave a string, so only base64 and quoted-printable hide other charsets.
        self._header_charset = None if decoded else _charset(message)

    def body(self, part: Message) -> str:
        content = part.get_payload(decode=True)
        hidden = part.get("Content-Transfer-Encoding", "").lower() in ("base64", "quoted-printable")
        charset = None if self._decoded and not hidden else _charset(part)
        return self._text(content if isinstance(content, bytes) else b"", charset)

    def header(self, value: str) -> str:
        text = self._text(value.encode("utf-8", "surrogateescape"), self._header_charset)
        return " ".join(_ENCODED_WORDS.sub(self._words, text).split())

    def _words(self, match: re.Match[str]) -> str:
        # Adjacent words are decoded together, since a character may be split between two.
        words = " ".join(f"=?{charset}?{kind}?{data}?=" for charset, kind, data in _ENCODED_WORD.findall(match[0]))
        try:
            return "".join(self._text(data, charset) for data, charset in decode_header(words) if type(data) is bytes)
        except (MessageError, binascii.Error, UnicodeError):
            return match[0]

    def _text(self, data: bytes, charset: str | None) -> str:
        # Mailers name charsets as loosely as web pages do: "gb2312" means GBK. webencodings has the browsers' table.
        known = charset and charset.isascii() and charset != "us-ascii" and webencodings.lookup(charset)
        if known and known.name != "replacement":
            return str(known.codec_info.decode(data, "replace")[0])
        return data.decode(self._encoding, "replace")


def _charset(part: Message) -> str | None:
    with suppress(ValueError, TypeError):
        return part.get_content_charset()
    return None


def _file_name(part: Message) -> str | None:
    with suppress(ValueError, TypeError):
        return part.get_filename()
    return None


def _body_parts(part: Message) -> Iterator[Message]:
    """The parts that a mail program shows as text. Of alternatives it shows the last, which is usually HTML."""
    if not part.is_multipart():
        attached = part.get_content_disposition() == "attachment"
        if part.get_content_maintype() in ("text", "multipart") and not attached:  # The latter has lost its boundary.
            yield part
        return
    children = [list(_body_parts(child)) for child in part.get_payload() if isinstance(child, Message)]
    if part.get_content_subtype() == "alternative":
        children = [parts for parts in children if any(map(_is_readable, parts))][-1:]
    for parts in children:
        yield from parts


def _is_readable(part: Message) -> bool:
    return part.get_content_subtype() in ("plain", "html") and bool(part.get_payload(decode=True))


def _visible_text(markup: str) -> str:
    def gap(tag: re.Match[str]) -> str:
        return "\n" if _BLOCK.fullmatch((tag[1] or "").lower()) else ""  # `V<b>i</b>agra` is one word on the screen.

    text = _unescaped(_TAG.sub(gap, " ".join(_INVISIBLE.sub("", markup).split())))
    return "\n".join(filter(None, map(str.strip, text.split("\n"))))


def _unescaped(text: str) -> str:
    return html.unescape(_LONG_REFERENCE.sub("\ufffd", text))


def _hosts(text: str) -> list[str]:
    hosts = []
    for authority in dict.fromkeys(_URL.findall(text)):
        with suppress(ValueError):
            hosts.append((urlsplit(f"//{authority}").hostname or "").rstrip(".!*"))
    return list(dict.fromkeys(filter(None, hosts)))
