"""Finding remembered examples, and reading them back."""

import re
import zlib
from collections.abc import Iterator
from typing import Any, get_args

import numpy as np

from streamclf.core.compiled import MISSING, Bytes, Ints, Key, Record, Singles, entry, pin
from streamclf.core.memory.examples import CORRECTION, Memory, find, in_use, key_of, present_slots, strings_of
from streamclf.core.text.items import decode_item, readable
from streamclf.engine.core import Engine
from streamclf.engine.evidence.selection import evidence_of
from streamclf.engine.inspection.figures import counted_entries
from streamclf.engine.learning import means_none
from streamclf.results import Example, Label, Suspect, Via, fold_label

_VIAS = get_args(Via)
_HANDLE = re.compile(rb"#([0-9a-f]{16})[0-9a-f]{4}")


@entry
def _slot_of(memory: Memory, name: Bytes) -> int:
    return find(memory, name)


@entry
def _key_of(text: Bytes, vector: Singles) -> Key:
    return key_of(text, vector)


def handle_of(key: int, label: Label | list[Label]) -> str:
    """What stands in for an example's id. It names the content, so it holds in a model that was replayed from a log."""
    names = sorted(map(fold_label, label)) if isinstance(label, list) else [fold_label(label)]
    checksum = zlib.crc32("\n".join(names).encode())
    return f"#{key:016x}{checksum & 0xFFFF:04x}"


def handle_prefix(text: bytes, vector: Singles) -> str:
    """How the handles of an item begin, whatever its label."""
    return f"#{_key_of(np.frombuffer(text, np.uint8), vector):016x}"


def slot_of(engine: Engine, name: bytes) -> int:
    """That of the example with this id, or of the newest with this handle, or MISSING."""
    memory = engine.state.memory
    slot = _slot_of(pin(memory), np.frombuffer(name, np.uint8))
    if slot == MISSING and (handle := _HANDLE.fullmatch(name)):
        examples, key = in_use(memory), int(handle[1], 16)
        slots = present_slots(memory, (examples["key"] == np.uint64(key)) & (examples["id_bytes"] == 0))
        labelled = zip(slots.tolist(), engine.labels_of(slots), strict=True)
        return max((slot for slot, label in labelled if handle_of(key, label).encode() == name), default=MISSING)
    return slot


def of_source(memory: Memory, source: bytes) -> Ints:
    slots = present_slots(memory, (in_use(memory)["source_bytes"] == len(source)) & bool(source))
    return slots[[strings_of(memory, slot)[1] == source for slot in slots.tolist()]] if len(slots) else slots


def labelled(engine: Engine, label: Label | None, predicted: Label | None) -> Ints:
    """Those that meet the conditions that are given. `predicted` is the label that the model found likeliest."""
    state, slots = engine.state, present_slots(engine.state.memory)
    if label is not None:
        is_none = means_none(label) and state.head.NONE_COLUMN != MISSING
        rows, places, owners = state.head.tags(state, slots)
        slots = slots[
            owners[rows["label"][places] == (state.head.NONE_COLUMN if is_none else engine.names.column(label))]
        ]
    if predicted is not None:
        answers = np.append(state.labels["meaning"], MISSING)[state.memory.examples["answer"][slots]]
        slots = slots[(answers == engine.names.column(predicted)) & (answers != MISSING)]
    return slots


def among_recent(engine: Engine, label: Label | None, predicted: Label | None) -> Ints:
    """The recent samples that had `label` and got `predicted`, as the report counts them."""
    entries, serials = counted_entries(engine, evidence_of(engine)), in_use(engine.state.memory)["serial"]
    samples, wanted = np.cumsum(entries["is_first"]), np.ones(len(entries), np.bool_)
    columns = {
        field: engine.names.column(name)
        for field, name in (("label", label), ("predicted", predicted))
        if name is not None
    }
    is_confusion = len(set(columns.values())) == 2
    for field, column in columns.items():
        matches = (entries[field] == column) & (column != MISSING)
        if len(columns) == 2:
            matches &= (entries["label"] != entries["predicted"]) == is_confusion
        wanted &= np.isin(samples, samples[matches])
    return present_slots(engine.state.memory, np.isin(serials, entries["serial"][wanted]))


def examples_in(engine: Engine, slots: Ints, words: str = "") -> Iterator[Example]:
    """It copies them at once, and decodes them as they are read. Each of the `words` must be in the text or the id."""
    state, wanted = engine.state, fold_label(words).split()
    records, points = state.memory.examples[slots], state.space.points[slots, : state.space.dimensions]
    keeps_vector = (records["has_vector"] > 0) & ~(state.rules["encoded"] & (records["text_bytes"] > 0))
    strings, labels = [strings_of(state.memory, slot) for slot in slots.tolist()], engine.labels_of(slots)
    return (
        _as_example(*strings[row], labels[row], points[row] if keeps_vector[row] else None, records[row])
        for row in range(len(slots))
        if not wanted or _has_words(strings[row][0], strings[row][2], wanted)
    )


def suspects(engine: Engine, count: int) -> list[Suspect]:
    """Judges each example while it is left out. That disturbs the engine, so it must be a copy."""
    memory, head, names = engine.state.memory, engine.head, engine.names.by_column()
    slots = present_slots(memory, in_use(memory)["column"] != MISSING)
    found = engine.judge(slots)
    differs = (found["hits"] < np.maximum(found["given"], found["true"])) & (found["answer"] != MISSING)
    order = np.argsort(-head.doubts(found), kind="stable")
    order = order[differs[order]][:count]
    suggestions = head.suggestions(found[order], engine.answers_without(slots[order]), names)
    return [
        Suspect(each.id, each.text, each.label, suggested, confidence, each.source, each.handle)
        for each, (suggested, confidence) in zip(examples_in(engine, slots[order]), suggestions, strict=True)
    ]


def _has_words(name: bytes, text: bytes, words: list[str]) -> bool:
    content = fold_label(f"{readable(text)}\n{name.decode(errors='replace')}")
    return all(word in content for word in words)


def _as_example(name: bytes, source: bytes, text: bytes, label: Any, vector: Singles | None, record: Record) -> Example:
    return Example(
        decode_item(text),  # type: ignore[arg-type]
        label,
        name.decode(errors="replace") or None,
        None if vector is None else vector.tolist(),
        source.decode(errors="replace") or None,
        bool(record["held"]),
        None if name else handle_of(int(record["key"]), label),
        _VIAS[record["via"] or CORRECTION * (record["is_correction"] and not record["is_sample"])],
        bool(record["is_machine"]),
    )
