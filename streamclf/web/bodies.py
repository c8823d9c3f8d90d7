"""JSON in and out, and the limits on a request."""

import json
import re
from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import Response

MAX_BODY_BYTES = 32 << 20
MAX_ITEMS = 100_000
MAX_CONTAINERS = 4 * MAX_ITEMS + 1  # Objects and lists. Three bytes of JSON make one, which takes 60 or more in memory.

_SLICE_BYTES = 1 << 18
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[{'))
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
        body += chunk
        if len(body) > limit:
            raise _too_large(f"A body may have {limit:,} bytes.")
    if body.count(b"{") + body.count(b"[") > MAX_CONTAINERS and _count_containers(body) > MAX_CONTAINERS:
        raise _too_large(f"A body may have {MAX_ITEMS:,} items, with {MAX_CONTAINERS - 1:,} objects and lists in all.")
    try:
        text = body.decode("utf-8-sig").strip(" \t\r\n")
        content = _parse_list(text) if text[:1] == "[" and text.count(",") >= MAX_ITEMS else _DECODER.decode(text)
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


def _count_containers(body: bytearray) -> int:
    """The brackets and braces that open outside strings, counted without building anything."""
    marks = body.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
    count = in_string = 0
    for start in range(0, len(marks), _SLICE_BYTES):
        parts = marks[start : start + _SLICE_BYTES].split(b'"')
        count += sum(map(len, parts[in_string::2]))
        in_string = (in_string + len(parts) - 1) % 2
    return count


def _parse_list(text: str) -> list[Any]:
    """An item at a time, so that one too many ends the work."""
    items, at = list[Any](), 0
    while text[at : at + 1] == ("," if items else "["):
        if len(items) == MAX_ITEMS:
            raise _too_large(f"A list may have {MAX_ITEMS:,} items.")
        item, at = _DECODER.raw_decode(text, _skip_space(text, at + 1))
        items.append(item)
        at = _skip_space(text, at)
    if text[at:] != "]":
        raise json.JSONDecodeError("Expecting ',' or the list's end", text, at)
    return items


def _skip_space(text: str, at: int) -> int:
    return found.end() if (found := _SPACE.match(text, at)) else at
