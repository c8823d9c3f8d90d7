"""JSON in and out, and the limits on a request."""

import json
from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import Response

MAX_BODY_BYTES = 32 << 20
MAX_ITEMS = 100_000


class RefusedError(Exception):
    """A request that is turned down as a whole, with the arguments of `problem`."""


def reply(content: object, status: int = 200) -> Response:
    text = json.dumps(content, default=msgspec.to_builtins, ensure_ascii=False, separators=(",", ":"))
    return Response(text.encode(errors="replace"), status, media_type="application/json")


def problem(status: int, code: str, reason: str) -> Response:
    """Every error has the shape of a rejected item, so that a caller needs one way to read both."""
    return reply({"status": "rejected" if status < 500 else "failed", "code": code, "reason": reason}, status)


async def read_items(request: Request) -> dict[str, Any] | list[Any]:
    """The body: one object, or a list. Checking each item is left to the client, so that a bad one fails alone."""
    too_large = RefusedError(413, "too_large", f"A body may have {MAX_BODY_BYTES >> 20} MiB. Send smaller batches.")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise too_large
    try:
        content = json.loads(body)  # Stricter parsers refuse a whole batch for one NaN or half an emoji.
    except (ValueError, RecursionError) as error:
        raise RefusedError(400, "bad_json", f"The body is not JSON in UTF-8: {error}.") from None
    if not isinstance(content, dict | list):
        raise RefusedError(400, "bad_json", 'Send an object such as {"text": "..."}, or a list of them.')
    if isinstance(content, list) and len(content) > MAX_ITEMS:
        raise RefusedError(413, "too_large", f"A list may have {MAX_ITEMS:,} items. Send smaller batches.")
    return content
