"""From version 0.1, which had format 1 and algorithm 1. Its arrays did not describe themselves, as they do here."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclf.core.compiled import MISSING, Bytes, Records, pin
from streamclf.core.scorers.vectors import pull_in_outliers
from streamclf.core.text import trust
from streamclf.core.text.matching import enter_known_words
from streamclf.core.text.vocabulary import new_vocabulary, packed_vocabulary, with_room_for_words
from streamclf.engine import maintenance
from streamclf.engine.checks import ensure
from streamclf.engine.core import Engine
from streamclf.engine.loops.items import thread_reader
from streamclf.models.migrations.maps import FileMap, fields, with_fields

_FIRST_LABELS_QUEUE = 2
_ENOUGH_TO_REPLAY, _KEPT_CURVATURE = 300, 0.15

_LOGBOOK: dict[str, Any] = {
    "head": fields("learned:i8 samples:i8 stride:i8 due:i8"),
    "recent": fields("label:i2 predicted:i2"),
    "curve": fields("learned:i8 hits:i8"),
}
_STATE: dict[str, Any] = {
    "head": fields("serial:i8 evicted:i8 dimensions:i8 vectors_seen:i8 next_refit:i8"),
    "stackers": fields("rows:i8 weights:f8:10 slope:f8:10 curvature:f8:10:10"),
    "labels": fields("given:i8 taught:i8 vectors:i8 old_suspicion:f8 heir:i4 old_onset:i8"),
    "cells": fields("label:u2 count:i4 weight:f4"),
    "examples": fields(
        "serial:i8 rank:i4 postings:u4 id_bytes:u4 text_bytes:u4 norm:f8 label:i2 teaches:i2 is_sample:u1 "
        "has_vector:u1 pull:f4 rivals:i2:3 pushes:f4:3"
    ),
    "postings": fields("feature:u4 weight:f4 pushed:u1"),
    "keys": "<u8",
    "sizes": "<u2",
    "data": "u1",
    "factor": "<f8",
    "sums": "<f8",
    "points": "<f4",
    "centre": "<f4",
    "scale": "<f4",
}


def reshape(file: FileMap) -> None:
    """A file may also hold a copy of the model from before a drift. The one that was serving is the one that opens."""
    old = file.copy()
    scoreboard, state = _arrays(old["logbook"], _LOGBOOK), _arrays(old["state"], _STATE)
    file.clear()
    file.update({name: old[name] for name in ("settings", "variant", "names")})
    file.update(scoreboard=scoreboard, state=state, history={"drifts": old["drifts"]})

    scoreboard["head"] = with_fields(scoreboard["head"], "", without="due")
    scoreboard["recent"] = with_fields(scoreboard["recent"], "serial:i8")
    scoreboard["recent"]["serial"] = MISSING

    labels = with_fields(state["labels"], "meaning:i4 former:i4", without="old_suspicion heir old_onset")
    ensure(len(labels) == len(old["names"]), "labels and names disagree")
    labels["meaning"] = labels["former"] = [MISSING if name is None else at for at, name in enumerate(old["names"])]
    examples = with_fields(state["examples"], "position:i8 column:i2 answer:i2 queue:i2 trial:i1 is_correction:u1")
    examples["position"], examples["column"] = examples["serial"], examples["teaches"]
    examples["queue"], examples["is_correction"] = _FIRST_LABELS_QUEUE + examples["label"], examples["is_sample"] == 0
    examples["answer"] = examples["trial"] = MISSING
    head = with_fields(state["head"], "evictions:i8")
    head["evictions"] = np.where(head["evicted"], max(labels["given"].sum() - len(examples), 1), 0)
    state.update(labels=labels, examples=examples, head=head)
    state["spellings"] = _spellings(state["keys"], examples, state["data"])


def refit(engine: Engine) -> None:
    """Fits the vectors' sums and index. A replay fits the stackers, which start from their old weights, less sure."""
    state = engine.state
    if state.header["dimensions"]:
        pull_in_outliers(state.space, maintenance.taught_points(state))
        maintenance.refit(state)
    if state.rules["bayes"] and state.rules["stacked"] and state.memory.header["size"] >= _ENOUGH_TO_REPLAY:
        record = engine.scoreboard.recent.copy()
        state.stackers["curvature"] *= _KEPT_CURVATURE
        engine.replay()
        engine.scoreboard.recent[:] = record


def warm_up() -> None:
    examples = np.array([(0, 1)], fields("id_bytes:u4 text_bytes:u4"))
    _spellings(np.zeros(0, np.uint64), examples, np.frombuffer(b"a", np.uint8))


def _spellings(keys: NDArray[np.uint64], examples: Records, data: Bytes) -> NDArray[np.uint64]:
    """Format 1 has no index of typos. The words of the remembered texts can be entered in one."""
    vocabulary, entered = new_vocabulary(keys.copy(), keys[:0].copy(), trust.new_table()), np.zeros(len(keys), np.bool_)
    ends, pinned = np.cumsum(examples["id_bytes"].astype(np.int64) + examples["text_bytes"]), pin(vocabulary)
    for end, size in zip(ends.tolist(), examples["text_bytes"].tolist(), strict=True):
        if (grown := with_room_for_words(vocabulary)) is not vocabulary:
            vocabulary, pinned = grown, pin(grown)
        enter_known_words(pinned, thread_reader()[1], data[end - size : end], entered)
    return packed_vocabulary(vocabulary)[1]


def _arrays(stored: dict[str, bytes], types: dict[str, Any]) -> dict[str, NDArray[Any]]:
    return {name: np.frombuffer(stored[name], kind) for name, kind in types.items()}
