"""JSON in and out, and the limits on a request."""

import json
import re
import time
from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from streamclf.common.limits import MAX_DIMENSIONS
from streamclf.common.turns import requeue
from streamclf.web.shares import admit_large_body

MAX_BODY_BYTES = 32 << 20
MAX_ITEMS = 100_000
MAX_CONTAINERS = 4 * MAX_ITEMS + 1  # Objects and lists. Three bytes of JSON make one, which takes 60 or more in memory.

_LARGE_BYTES = 1 << 20
_AT_ONCE = 4 << 20  # Characters. Parsing a list in pieces is slower, and so few hold nobody up for long.
_SLICE_BYTES = 1 << 18
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[{,'))
_TOO_MANY_NUMBERS = b"," * MAX_ITEMS  # As a list of them looks in an outline.
_SPACE = re.compile(r"[ \t\r\n]*")
_DECODER = json.JSONDecoder()  # Stricter parsers refuse a whole batch for one NaN or half an emoji.


class HttpError(Exception):
    """A request that is turned down as a whole, with the arguments of `problem`."""


def reply(content: object, status: int = 200) -> Response:
    try:
        body = msgspec.json.encode(content)
    except UnicodeEncodeError:  # A reason may quote half an emoji.
        body = json.dumps(content, default=msgspec.to_builtins, ensure_ascii=False).encode(errors="replace")
    return Response(body, status, media_type="application/json")


def problem(status: int, code: str, reason: str) -> Response:
    """Every error has the shape of a rejected item, so that a caller needs one way to read both."""
    return reply({"status": "rejected" if status < 500 else "failed", "code": code, "reason": reason}, status)


async def read_items(request: Request, limit: int = MAX_BODY_BYTES) -> dict[str, Any] | list[Any]:
    """The body: one object, or a list. Checking each item is left to the client, so that a bad one fails alone."""
    if int(request.headers.get("content-length", 0)) > limit:
        raise _too_large(f"A body may have {limit:,} bytes.")
    body = bytearray()
    async for chunk in request.stream():
        if len(body) <= _LARGE_BYTES < len(body) + len(chunk):
            await admit_large_body(request)
        body += chunk
        if len(body) > limit:
            raise _too_large(f"A body may have {limit:,} bytes.")
    if len(body) > _SLICE_BYTES:
        await requeue()
    started = time.monotonic()
    if len(body) > MAX_ITEMS:
        _check_structure(body)
    try:
        text = body.decode("utf-8-sig").strip(" \t\r\n")
        is_long_list = text[:1] == "[" and (len(text) > _AT_ONCE or text.count(",") >= MAX_ITEMS)
        content = await _parse_list(text, started) if is_long_list else await _parse(text, started)
    except (ValueError, RecursionError) as error:
        raise HttpError(400, "bad_json", f"The body is not JSON in UTF-8: {error}.") from None
    if not isinstance(content, dict | list):
        raise HttpError(400, "bad_json", 'Send an object such as {"text": "..."}, or a list of them.')
    return content


async def read_object(request: Request) -> dict[str, Any]:
    body = await read_items(request, limit=1 << 20)
    if not isinstance(body, dict):
        raise HttpError(400, "bad_json", "Send one object, not a list.")
    return body


def _too_large(limit: str) -> HttpError:
    return HttpError(413, "too_large", f"{limit} Send smaller batches.")


def _check_structure(body: bytearray) -> None:
    """Refuse what would take long to build, and many times its size."""
    if _containers(body) <= MAX_CONTAINERS and _TOO_MANY_NUMBERS not in body.translate(None, _NOT_STRUCTURE):
        return  # Even if all that is in strings counted.
    if _containers(outline := _outline(body)) > MAX_CONTAINERS:
        raise _too_large(f"A body may have {MAX_ITEMS:,} items, with {MAX_CONTAINERS - 1:,} objects and lists in all.")
    if _TOO_MANY_NUMBERS in outline:
        raise _too_large(f"A list may have {MAX_ITEMS:,} items, and a vector {MAX_DIMENSIONS:,} values.")


def _containers(marks: bytes | bytearray) -> int:
    return marks.count(b"{") + marks.count(b"[")


def _outline(body: bytearray) -> bytes:
    """The opening brackets and braces, and the commas, that are outside strings. A quote stands for each string."""
    marks = body.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
    outline, in_string = [], 0
    for start in range(0, len(marks), _SLICE_BYTES):
        parts = marks[start : start + _SLICE_BYTES].split(b'"')
        outline.append(b'"' * in_string + b'"'.join(parts[in_string::2]))
        in_string = (in_string + len(parts) - 1) % 2
    return b"".join(outline)


async def _parse(text: str, started: float) -> Any:
    try:
        return _DECODER.decode(text)
    finally:
        await requeue(started)


async def _parse_list(text: str, started: float) -> list[Any]:
    """An item at a time, so that one too many ends the work, and so that other callers get their turns."""
    if text[_skip_space(text, 1) :] == "]":
        return []
    items, at, piece_start = list[Any](), 0, 0
    while text[at : at + 1] == ("," if items else "["):
        if len(items) == MAX_ITEMS:
            raise _too_large(f"A list may have {MAX_ITEMS:,} items.")
        item, at = _DECODER.raw_decode(text, _skip_space(text, at + 1))
        items.append(item)
        at = _skip_space(text, at)
        if at - piece_start > _SLICE_BYTES:
            await requeue(started)
            piece_start, started = at, time.monotonic()
    if text[at:] != "]":
        raise json.JSONDecodeError("Expecting ',' or the list's end", text, at)
    return items


def _skip_space(text: str, at: int) -> int:
    return found.end() if (found := _SPACE.match(text, at)) else at
