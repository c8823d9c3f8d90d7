import asyncio
import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from starlette.requests import Request

from streamclf.web import bodies


def read(body):
    async def receive():
        return {"type": "http.request", "body": body}

    return asyncio.run(bodies.read_items(Request({"type": "http", "headers": []}, receive)))


@pytest.mark.parametrize(
    ("start", "repeated", "end"),
    [(b"[", b"{},", b"0]"), (b'{"x":[', b"[],", b"0]}"), (b"[", b'"ab",', b"0]"), (b'{"vector":[', b"0.5,", b"0]}")],
)
def test_refusing_a_body_costs_little_more_than_its_size(start, repeated, end):
    body = start + repeated * ((8 << 20) // len(repeated)) + end
    tracemalloc.start()
    try:
        with pytest.raises(bodies.HttpError, match="too_large"):
            read(body)
        assert tracemalloc.get_traced_memory()[1] < 5 * len(body)
    finally:
        tracemalloc.stop()


def test_many_tokens_or_commas_in_a_text_are_no_long_vector():
    item = {"tokens": ["a"] * 200_000, "text": "1," * 200_000}
    assert read(json.dumps(item).encode()) == item


def test_brackets_and_commas_in_texts_do_not_count():
    items = [{"text": '[{\\",' * 100_000}] * 4
    assert read(json.dumps(items, indent=1).encode()) == items
    for ending in ("", ",]", "] x"):
        with pytest.raises(bodies.HttpError, match="bad_json"):
            read((json.dumps(items)[:-1] + ending).encode())


texts = st.text('[{"\\a')
values = st.recursive(texts, lambda inner: st.lists(inner) | st.dictionaries(texts, inner), max_leaves=8)


@settings(derandomize=True, deadline=None)
@given(values)
def test_containers_are_counted_as_a_parser_finds_them(value):
    def containers(part):
        return (
            0 if isinstance(part, str) else 1 + sum(map(containers, part.values() if isinstance(part, dict) else part))
        )

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bodies, "_SLICE_BYTES", 3)
        assert bodies._containers(bodies._outline(bytearray(json.dumps(value).encode()))) == containers(value)
