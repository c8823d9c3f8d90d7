"""The headers and the MIME parts of a message, decoded."""

import binascii
import re
from contextlib import suppress
from email.errors import MessageError
from email.header import decode_header
from email.message import Message
from email.parser import BytesParser
from email.policy import Compat32
from functools import lru_cache
from urllib.parse import urlsplit

import webencodings

from streamclf.errors import InputError
from streamclf.mail.html import Content, declared_charset, read_html

FIELDS = ("subject", "sender", "body", "links", "attachments")
MAX_MESSAGE_BYTES = 32 << 20  # The rest of a longer message is not read.

_MAX_BODY = 200_000  # Characters. With the other fields, that stays under the limit of an item.
_MAX_HEADER = 4000  # Characters. Parsing a header takes quadratic time.
_ENCODED_WORD = re.compile(r"=\?([^?\s*]+)[^?\s]*\?([bq])\?([^?]*)\?=", re.IGNORECASE)
_ENCODED_WORDS = re.compile(rf"{_ENCODED_WORD.pattern}(?:\s*{_ENCODED_WORD.pattern})*", re.IGNORECASE)
_NO_BREAK_SPACE = "\xa0".encode().decode("ascii", "surrogateescape")
_LONE_CR = re.compile(rb"\r(?!\n)")
_URL = re.compile(r"""(?:https?://|\b(?=www\.))([^\s/\\?#"'<>()\[\],;]{1,300})""", re.IGNORECASE)


class _RawHeaders(Compat32):
    """Leaves headers unparsed. The default policy is several times slower, and raises on some malformed ones."""

    def header_fetch_parse(self, name: str, value: str) -> str:
        value = value[:_MAX_HEADER]
        # No-break spaces would hide a type. A subject keeps those bytes, which are a letter in some charsets.
        return (value.replace(_NO_BREAK_SPACE, " ") if name.lower().startswith("content-") else value).strip()


_PARSER = BytesParser(policy=_RawHeaders())


class Mail:
    """One message. `encoding` is for text whose charset it does not name."""

    def __init__(self, message: bytes | str | Message, encoding: str) -> None:
        self._message = _parsed(message)
        self._decoded = isinstance(message, str)  # Then only base64 and quoted-printable hide other charsets.
        self._encoding = "utf-8" if self._decoded else encoding

    def fields(self) -> dict[str, str | None]:
        contents = self._contents(self._message)
        body = "\n\n".join(content.text for content in contents if content.text)[:_MAX_BODY]
        links = [link for content in contents for link in content.links]
        names = filter(None, map(_file_name, self._message.walk()))
        values = (
            self.header("Subject"),
            self.header("From"),
            body,
            " ".join(_hosts(" ".join([*links, body])))[:_MAX_HEADER],
            "\n".join(map(self._header_text, names))[:_MAX_HEADER],
        )
        return {name: value or None for name, value in zip(FIELDS, values, strict=True)}

    def header(self, name: str) -> str:
        value = self._message.get(name)
        return self._header_text(value) if value else ""

    def _header_text(self, value: str) -> str:
        if not value.isascii() or "\x1b" in value:  # ISO-2022-JP is ASCII with escapes.
            charset = None if self._decoded else _charset(self._message)
            value = self._text(value.encode("utf-8", "surrogateescape"), charset)
        return " ".join(_ENCODED_WORDS.sub(self._words, value).split())

    def _words(self, match: re.Match[str]) -> str:
        # Adjacent words are decoded together, since a character may be split between two.
        words = " ".join(f"=?{charset}?{kind}?{data}?=" for charset, kind, data in _ENCODED_WORD.findall(match[0]))
        try:
            return "".join(self._text(data, charset) for data, charset in decode_header(words) if type(data) is bytes)
        except (MessageError, binascii.Error, UnicodeError):
            return match[0]

    def _contents(self, part: Message) -> list[Content]:
        """What a mail program shows of a part. Of alternatives it shows the last that is not empty."""
        if not part.is_multipart():
            is_text = part.get_content_maintype() in ("text", "multipart")  # The latter has lost its boundary.
            return [self._content(part)] if is_text and part.get_content_disposition() != "attachment" else []
        children = [child for child in part.get_payload() if isinstance(child, Message)]
        if part.get_content_subtype() != "alternative":
            return [content for child in children for content in self._contents(child)]
        for child in reversed(children):
            if child.is_multipart() or child.get_content_subtype() in ("plain", "html"):
                contents = self._contents(child)
                if any(content.text or content.links for content in contents):
                    return contents
        return []

    def _content(self, part: Message) -> Content:
        payload = part.get_payload(decode=True)
        data, is_html = payload if isinstance(payload, bytes) else b"", part.get_content_subtype() == "html"
        charset = None
        if not self._decoded or part.get("Content-Transfer-Encoding", "").lower() in ("base64", "quoted-printable"):
            charset = _charset(part) or (declared_charset(data) if is_html else None)
        text = self._text(data, charset)
        return read_html(text) if is_html else Content(text.replace("\r\n", "\n").strip(), [])

    def _text(self, data: bytes, charset: str | None) -> str:
        text = data.decode(_codec(charset or "") or self._encoding, "replace")
        return text.encode(errors="replace").decode()  # UTF-7 can hold half of a surrogate pair.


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


@lru_cache(256)
def _codec(charset: str) -> str | None:
    """Python's name for a charset. Mailers mean by a name what browsers do, so that "gb2312" is GBK."""
    with suppress(LookupError, ValueError):
        known = webencodings.lookup(charset)
        name = known.codec_info.name if known and known.name != "replacement" else charset
        # Python also has codecs that no mail program does, such as punycode. They would garble even ASCII.
        if charset != "us-ascii" and (rb"a\t".decode(name, "replace") == r"a\t" or name.startswith("utf-16")):
            return name
    return None


def _charset(part: Message) -> str | None:
    with suppress(ValueError, TypeError):
        return part.get_content_charset()
    return None


def _file_name(part: Message) -> str | None:
    with suppress(ValueError, TypeError):
        return part.get_filename()
    return None


def _hosts(text: str) -> list[str]:
    if "://" not in text and "www." not in text.lower():  # Far quicker than the search.
        return []
    hosts = []
    for authority in dict.fromkeys(_URL.findall(text)):
        with suppress(ValueError):
            hosts.append((urlsplit(f"//{authority}").hostname or "").rstrip(".!*"))
    return list(dict.fromkeys(filter(None, hosts)))
