"""Reading format 1, which version 0.1.0 wrote. Its arrays did not describe themselves, so their types stand here."""

from typing import Any

import msgspec
import numpy as np
from numpy.lib.recfunctions import repack_fields
from numpy.typing import NDArray

from streamclf.compiled import MISSING, Bytes, Records, pin, recast
from streamclf.drift.switch import DriftHistory
from streamclf.engine.items import thread_reader
from streamclf.engine.labels import STORED_LABEL
from streamclf.engine.rules import Variant
from streamclf.engine.scoreboard import SAMPLE
from streamclf.engine.state import HEAD
from streamclf.memory.eviction import FIRST_LABEL
from streamclf.memory.examples import STORED_EXAMPLE
from streamclf.models.persistence import Saved
from streamclf.models.serialization import FieldType, StoredArray, as_array, decode, require, stored_array
from streamclf.results import Drift, Label
from streamclf.settings import Settings
from streamclf.text import trust
from streamclf.text.matching import enter_known_words
from streamclf.text.vocabulary import new_vocabulary, packed_vocabulary, with_room_for_words


def _fields(described: str) -> list[FieldType]:
    """From words such as `rivals:i2:3`: a name, a little-endian type, and a shape."""
    words = (word.split(":") for word in described.split())
    return [(name, f"<{kind}", tuple(map(int, shape))) for name, kind, *shape in words]


_LOGBOOK: dict[str, Any] = {
    "head": _fields("learned:i8 samples:i8 stride:i8 due:i8"),
    "recent": _fields("label:i2 predicted:i2"),
    "curve": _fields("learned:i8 hits:i8"),
}
_STATE: dict[str, Any] = {
    "head": _fields("serial:i8 evicted:i8 dimensions:i8 vectors_seen:i8 next_refit:i8"),
    "stackers": _fields("rows:i8 weights:f8:10 slope:f8:10 curvature:f8:10:10"),
    "labels": _fields("given:i8 taught:i8 vectors:i8 old_suspicion:f8 heir:i4 old_onset:i8"),
    "cells": _fields("label:u2 count:i4 weight:f4"),
    "examples": _fields(
        "serial:i8 rank:i4 postings:u4 id_bytes:u4 text_bytes:u4 norm:f8 label:i2 teaches:i2 is_sample:u1 "
        "has_vector:u1 pull:f4 rivals:i2:3 pushes:f4:3"
    ),
    "postings": _fields("feature:u4 weight:f4 pushed:u1"),
    "keys": "<u8",
    "sizes": "<u2",
    "data": "u1",
    "factor": "<f8",
    "sums": "<f8",
    "points": "<f4",
    "centre": "<f4",
    "scale": "<f4",
}


class _Format1(msgspec.Struct):
    """It may also hold a copy of the model from before a drift. The model that was serving is the one that opens."""

    settings: Settings
    variant: Variant
    names: list[Label | None]
    drifts: list[Drift]
    logbook: dict[str, memoryview]
    state: dict[str, memoryview]


def from_format_1(content: bytes) -> Saved:
    old = decode(content, _Format1)
    logbook, state = _arrays(old.logbook, _LOGBOOK), _arrays(old.state, _STATE)
    logbook["head"] = repack_fields(logbook["head"][["learned", "samples", "stride"]])
    logbook["recent"] = recast(logbook["recent"], SAMPLE)
    logbook["recent"]["serial"] = MISSING

    labels = state["labels"] = recast(state["labels"], STORED_LABEL)
    require(len(labels) == len(old.names), "labels and names disagree")
    labels["meaning"] = labels["former"] = [MISSING if name is None else at for at, name in enumerate(old.names)]
    examples = state["examples"] = recast(state["examples"], STORED_EXAMPLE)
    examples["position"], examples["column"] = examples["serial"], examples["teaches"]
    examples["queue"], examples["is_correction"] = FIRST_LABEL + examples["label"], examples["is_sample"] == 0
    examples["answer"] = examples["trial"] = MISSING
    head = state["head"] = recast(state["head"], HEAD)
    head["evictions"] = np.where(head["evicted"], max(labels["given"].sum() - len(examples), 1), 0)
    state["checkpoint"] = state["stackers"]
    state["spellings"] = _spellings(state["keys"], examples, state["data"])

    record, arrays = ({name: stored_array(array) for name, array in each.items()} for each in (logbook, state))
    return Saved(old.settings, old.variant, old.names, record, arrays, DriftHistory(old.drifts))


def _spellings(keys: NDArray[np.uint64], examples: Records, data: Bytes) -> NDArray[np.uint64]:
    """Format 1 has no index of typos. The words of the remembered texts can be entered in one."""
    vocabulary, entered = new_vocabulary(keys.copy(), keys[:0].copy(), trust.new_table()), np.zeros(len(keys), np.bool_)
    ends, pinned = np.cumsum(examples["id_bytes"].astype(np.int64) + examples["text_bytes"]), pin(vocabulary)
    for end, size in zip(ends.tolist(), examples["text_bytes"].tolist(), strict=True):
        if (grown := with_room_for_words(vocabulary)) is not vocabulary:
            vocabulary, pinned = grown, pin(grown)
        enter_known_words(pinned, thread_reader()[1], data[end - size : end], entered)
    return packed_vocabulary(vocabulary)[1]


def _arrays(stored: dict[str, memoryview], types: dict[str, Any]) -> dict[str, NDArray[Any]]:
    require(stored.keys() >= types.keys(), "it lacks an array")
    return {name: as_array(StoredArray(kind, stored[name])) for name, kind in types.items()}
