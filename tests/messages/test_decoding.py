import copy
import json
import random
import struct
from itertools import chain

import msgpack
import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamclf.common.limits import MAX_TEXT_BYTES
from streamclf.messages import Envelope, Form, Rejected, Request, Table, Update, decode, decode_in_chunks, tables
from streamclf.messages.decoding import MAX_BATCH_ITEMS, MAX_ENTRY_BYTES, MAX_NESTING
from streamclf.messages.outgoing import Outbox

STREAMS = ["train", "predict", "feedback"]
NAMES = [
    "text",
    "tokens",
    "vector",
    "label",
    "id",
    "via",
    "reply",
    "op",
    "top",
    "explain",
    "request",
    "_feedback",
    "other",
    "fields",
    "labels",
    "source",
    "search",
    "settings",
    "to",
]
WORDS = [b"", b"a", b"1", b"null", b"1-0", b"forget", b"review", b"text", b"id", b"[1]", b"\xff", b"x" * 300]


def plain(stream, **fields):
    flat = [part if isinstance(part, bytes) else part.encode() for pair in fields.items() for part in pair]
    return decode(stream, (b"1-0", flat)).items[0]


def packed(stream, content):
    return decode(stream, (b"1-0", [b"msgpack", content if isinstance(content, bytes) else msgpack.packb(content)]))


def test_plain_fields_and_msgpack_spell_the_same_message():
    expected = Update(tokens=["a", "b"], vector=[1.0, 0.5], label="7", id="42", via="review")
    assert (
        plain(
            "train", tokens='["a","b"]', vector="[1,0.5]", label="7", id="42", via="review", x=b"\xff", origin="email"
        )
        == expected
    )
    fields = {
        "tokens": ["a", "b"],
        "vector": struct.pack("<2f", 1, 0.5),
        "label": 7,
        "id": 42,
        "via": "review",
        "x": {},
    }
    assert packed("train", fields).items == packed("train", [fields]).items == [expected]
    assert plain("predict", text="msgpack", top="5", explain="1") == Request(text="msgpack", top=5, explain=True)


@pytest.mark.parametrize(
    ("stream", "fields", "code", "named"),
    [
        ("train", {"text": "a"}, "bad_label", "label"),
        ("train", {"text": "a", "label": " "}, "bad_label", "label"),
        ("train", {"text": " ", "label": "x"}, "empty", "empty"),
        ("train", {"label": "x"}, "empty", "text"),
        ("train", {"text": b"\xff\xfe", "label": "x"}, "bad_encoding", "UTF-8"),
        ("train", {"text": "a\ud800".encode(errors="surrogatepass"), "label": "x"}, "bad_encoding", "UTF-8"),
        ("train", {"text": "是" * (MAX_TEXT_BYTES // 3 + 1), "label": "x"}, "too_large", "1,048,576"),
        ("train", {"text": "a", "label": "x" * 257}, "bad_label", "256"),
        ("train", {"text": "a", "label": "x", "id": "x" * 257}, "bad_id", "256"),
        ("train", {"text": "a", "label": "x", "via": "guess"}, "bad_via", "correction"),
        ("train", {"text": "a", "tokens": '["a"]', "label": "x"}, "bad_text", "both"),
        ("train", {"op": "forget"}, "bad_id", "id"),
        ("train", {"op": "drop"}, "bad_op", "forget"),
        ("train", {"op": "rename", "label": "a", "to": " "}, "bad_to", "`to`"),
        ("train", {"op": "erase", "id": "1", "source": "a"}, "bad_id", "not both"),
        ("train", {"text": "a", "label": "x", "labels": "[]"}, "bad_labels", "both"),
        ("train", {"text": "a", "labels": "x,y"}, "bad_labels", "JSON"),
        ("train", {"fields": '{"a": null, "b": " "}', "label": "x"}, "empty", "empty"),
        ("train", {"fields": '{"a": [1]}', "label": "x"}, "bad_fields", "array"),
        ("train", {"fields": '{"text": "a"}', "text": "b", "label": "x"}, "bad_fields", "named text"),
        ("predict", {"fields": json.dumps(dict.fromkeys(range(300), 1))}, "too_large", "256"),
        ("predict", {"search": '{"lable": "a"}'}, "bad_search", "lable"),
        ("predict", {"text": "a", "label": "x"}, "unexpected_label", "train"),
        ("predict", {"text": "a", "reply": "x}:train y"}, "bad_reply", "reply"),
        ("predict", {"text": "a", "top": "-1"}, "bad_top", "0"),
        ("predict", {"tokens": "[" * 100_000}, "bad_tokens", "JSON"),
        ("predict", {"vector": "[1e300]"}, "bad_vector", "finite"),
        ("predict", {"vector": "[]"}, "bad_vector", "4,096"),
        ("predict", {"vector": json.dumps([0] * 4097)}, "bad_vector", "4,096"),
        ("feedback", {"request": "42", "label": "x"}, "bad_request", "request"),
        ("feedback", {"label": "x"}, "bad_message", "request"),
    ],
)
def test_a_refusal_names_its_cause(stream, fields, code, named):
    refusal = plain(stream, **fields)
    assert refusal.code == code
    assert named in refusal.reason


def test_a_refusal_keeps_the_message_whole_unless_it_is_too_large():
    text = "long " * 100_000
    refusal = plain("train", text=text, id="7", reply="me")
    assert (refusal.id, refusal.reply, json.loads(refusal.message)["text"]) == ("7", "me", text)
    [refusal] = packed("train", {"text": text * 10, "label": "x", "id": 7, "reply": "me"}).items
    assert (refusal.code, refusal.id, refusal.reply) == ("too_large", "7", "me")
    assert len(refusal.message) < 10_000


def nested(levels):
    return b"\x82" + msgpack.packb("text") + b"\xa1a" + b"\xa1x" + b"\x91" * (levels - 1) + b"\x00"


def test_one_bad_item_does_not_cost_its_batch():
    good = msgpack.packb({"text": "a"})
    nan = msgpack.packb({"vector": [1.0, float("nan")]})
    parts = [good, b"\x05", b"\x81\xa4text\xa2\xff\xfe", nan, nested(MAX_NESTING + 1), nested(MAX_NESTING), good]
    envelope = packed("predict", bytes([0x90 + len(parts)]) + b"".join(parts))
    codes = [getattr(item, "code", None) for item in envelope.items]
    assert codes == [None, "bad_message", "bad_encoding", "bad_vector", "too_deep", None, None]
    assert envelope.names()[6] == "1-0-6"


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (b"", "bad_message"),
        (b"\xc1", "bad_message"),
        (b"\x92\x80", "bad_message"),
        (b"\x91\x80\x00", "bad_message"),
        (b"\xdd\xff\xff\xff\xff", "too_large"),
        (b"\x91" * 100_000, "too_deep"),
        (msgpack.packb([{}] * (MAX_BATCH_ITEMS + 1)), "too_large"),
        (None, "too_large"),
    ],
    ids=range(8),
)
def test_an_unreadable_entry_is_one_refusal(content, code):
    content = bytes(MAX_ENTRY_BYTES + 1) if content is None else content
    assert [item.code for item in packed("predict", content).items] == [code]


def assert_can_be_answered(stream, envelope):
    outbox = Outbox()
    outbox.respond(stream, envelope, [item if isinstance(item, Rejected) else None for item in envelope.items])
    msgspec.msgpack.encode([outbox.streams, envelope.items])
    assert outbox.counts.get("rejected", 0) == sum(isinstance(item, Rejected) for item in envelope.items)


scalars = st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text() | st.binary()
values = st.recursive(
    scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text() | st.binary(), inner), max_leaves=4
)
maps = st.dictionaries(st.sampled_from(NAMES), values | st.sampled_from(["a", "1-0", "forget", "sample"]), max_size=4)
seeded = settings(derandomize=True, deadline=None, max_examples=200)


@seeded
@given(st.sampled_from(STREAMS), st.lists(maps, max_size=4))
def test_an_item_is_read_alike_alone_and_in_a_batch(stream, items):
    envelope = packed(stream, items)
    assert envelope.form is Form.BATCH
    assert envelope.items == [packed(stream, item).items[0] for item in items]
    assert_can_be_answered(stream, envelope)


@seeded
@given(st.sampled_from(STREAMS), st.lists(maps, max_size=3), st.integers(0, 200), st.binary(max_size=3))
def test_damaged_msgpack_never_raises(stream, items, place, noise):
    content = msgpack.packb(items)
    place %= len(content)
    assert_can_be_answered(stream, packed(stream, content[:place] + noise + content[place + 1 :]))


@seeded
@given(st.sampled_from(STREAMS), st.lists(st.tuples(st.sampled_from(NAMES), st.binary() | st.text().map(str.encode))))
def test_any_plain_fields_never_raise(stream, pairs):
    flat = [part for name, value in pairs for part in (name.encode(), value)]
    assert_can_be_answered(stream, decode(stream, (b"1-0", flat)))


@seeded
@given(
    st.sampled_from(STREAMS), st.lists(st.tuples(st.sampled_from(NAMES), st.sampled_from(WORDS)), max_size=2), st.data()
)
def test_entries_are_read_alike_whatever_page_they_come_in(stream, extra, data):
    usual = {
        "train": [b"text", b"a", b"label", b"b"],
        "predict": [b"text", b"a"],
        "feedback": [b"request", b"1-0", b"label", b"b"],
    }
    flat = usual[stream] + [part for name, value in extra for part in (name.encode(), value)]
    entries = [(b"1-%d" % number, flat.copy()) for number in range(12)]
    entries[5][1][data.draw(st.integers(0, len(flat) - 1))] = data.draw(st.sampled_from(WORDS))
    assert_read_alike(stream, entries)


def assert_read_alike(stream, entries):
    """Returns the tables, having rebuilt each item of theirs from the columns."""
    chunks, together = list(decode_in_chunks(stream, entries, 5 if len(entries) > 5 else 500)), []
    for chunk in chunks:
        if not isinstance(chunk, Table):
            together += chunk
            continue
        rows = [dict(zip(chunk.columns, row, strict=True)) for row in zip(*chunk.columns.values(), strict=True)]
        items = [copy.copy(chunk.common) for _ in rows]
        for item, row in zip(items, rows, strict=True):
            for name, value in row.items():
                setattr(item, name, value)
        together += [Envelope(entry, chunk.form, items[span], chunk.first.unknown) for entry, span in chunk.spans()]
        assert chunk.names() == [name for envelope in chunk for name in envelope.names()]
    expected = [decode(stream, entry) for entry in entries]
    assert [(each.entry, each.form, each.items, list(each.unknown)) for each in together] == [
        (each.entry, each.form, each.items, list(each.unknown)) for each in expected
    ]
    return [chunk for chunk in chunks if isinstance(chunk, Table)]


USUAL = {"train": {"text": "a", "label": "b"}, "predict": {"text": "a"}}
ODD = [*WORDS, "", " ", "\u3000", "a", "review", "x" * 257, "é" * (MAX_TEXT_BYTES // 2 + 1), None, 7, -1, True, 1.0, []]


@pytest.mark.parametrize("stream", USUAL)
@pytest.mark.parametrize(
    "name",
    ["text", "label", "id", "source", "via", "reply", "op", "top", "explain", "review", "counted", "other", "msgpack"],
)
def test_a_table_holds_what_the_entries_say_whatever_one_or_all_of_them_have(stream, name, monkeypatch):
    monkeypatch.setattr(tables, "_LARGE_BATCH", 16)
    usual, rng = USUAL[stream], random.Random(0)
    for value in ODD:
        odd = usual | {name: value}
        others = [usual, usual | {name: "a"}, *[odd] * (len(str(value)) < 1000)]
        for other in others:
            items = [other] * 9
            items[rng.choice([0, 5])] = odd
            if isinstance(value, str | bytes):
                flats = [
                    [part if isinstance(part, bytes) else part.encode() for part in chain(*item.items())]
                    for item in items
                ]
                assert_read_alike(stream, [(b"1-%d" % number, flat) for number, flat in enumerate(flats)])
            assert_read_alike(stream, [(b"1-0", [b"msgpack", msgpack.packb(items + [other] * 7)])])


@pytest.mark.parametrize("stream", USUAL)
def test_usual_entries_become_tables_and_only_batches_that_are_alike_share_one(stream):
    items = [USUAL[stream] | {"text": f"é {number}", "id": number} for number in range(200)]
    entries = [(b"1-%d" % item["id"], [str(part).encode() for part in chain(*item.items())]) for item in items]
    assert sum(map(len, assert_read_alike(stream, entries))) == 200
    batches = [items, items, [item | {"reply": "me"} for item in items], [USUAL[stream]] * 200, items[:3]]
    entries = [(b"1-%d" % number, [b"msgpack", msgpack.packb(batch)]) for number, batch in enumerate(batches)]
    assert list(map(len, assert_read_alike(stream, entries))) == [2, 1, 1]


@pytest.mark.parametrize("undefined", [None, msgpack.ExtType(0, b"\0")])
def test_what_javascript_writes_for_undefined_is_absent(undefined):
    item = {"fields": {"tier": undefined, "n": 1}, "top": undefined, "explain": undefined, "id": undefined}
    assert packed("predict", [item]).items == [Request(fields={"tier": None, "n": 1})]


def test_a_value_that_is_not_a_scalar_is_json_in_plain_fields():
    fields = {"tier": "7", "amount": 7.5, "vip": True}
    update = plain("train", text="a", fields=json.dumps(fields), labels='["x", 2]', source="ana")
    assert (update.item(), update.labels, update.source) == (fields | {"text": "a"}, ["x", "2"], "ana")
