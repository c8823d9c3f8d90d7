"""A state's packed form, which is what gets saved: only what cannot be derived, with no gaps and no hash tables."""

from typing import Any

import numpy as np

from streamclf.core.compiled import Record, pin, recast, require, resized
from streamclf.core.confidence.familiarity import FAMILIARITY
from streamclf.core.confidence.routing import ROUTING
from streamclf.core.memory.compaction import with_spare_room
from streamclf.core.memory.examples import POSTING, STORED_EXAMPLE, link_all, new_memory, packed, present_slots
from streamclf.core.memory.inverted_index import new_index
from streamclf.core.scorers import vectors
from streamclf.core.scorers.descriptions import NO_CUES
from streamclf.core.scorers.self_training import NO_REGRESSION
from streamclf.core.text import boilerplate, trust
from streamclf.core.text.vocabulary import new_vocabulary, packed_vocabulary
from streamclf.engine import shares
from streamclf.engine.guard.monitor import TRIAL
from streamclf.engine.head import AnyState, Arrays, Head
from streamclf.engine.labels import LABEL_FIELDS, set_meaning
from streamclf.engine.state import HEADER, State, new_scratch

_EMPTY: dict[str, Any] = {
    "keys": "<u8",
    "spellings": "<u8",
    "boilerplate": boilerplate.ENTRY,
    "examples": STORED_EXAMPLE,
    "postings": POSTING,
    "data": "u1",
    "points": "<f4",
    "centre": "<f4",
    "scale": "<f4",
    "factor": "<f8",
    "sums": "<f8",
    "names": "<f4",
    "pivots": "<u8",
}


def blank(kind: type[Head], rules: Record) -> Arrays:
    """A model that has learnt nothing. The types of its arrays are those of every packed state with that head."""
    own = kind.blank(rules)
    return {
        "header": np.zeros(1, [*HEADER.descr, *kind.HEADER_FIELDS]),
        "trials": np.zeros(2, TRIAL),
        "shares": shares.first_shares(),
        "fields": trust.new_table(),
        "familiarity": np.zeros(1, FAMILIARITY),
        "routing": np.zeros(1, ROUTING),
        **{name: np.zeros(0, dtype) for name, dtype in _EMPTY.items()},
        **own,
        "labels": recast(own["labels"], _stored_label(kind)),
    }


def pack(state: AnyState) -> Arrays:
    """Runs no kernel, so it is safe in a forked child."""
    slots, space = present_slots(state.memory), state.space
    return {
        **{name: np.array([getattr(state, name)]) for name in ("header", "familiarity", "routing")},
        **{name: getattr(state, name).copy() for name in ("trials", "stackers", "shares")},
        "labels": recast(state.labels, _stored_label(type(state.head))),
        **dict(zip(("keys", "spellings", "fields", "boilerplate"), packed_vocabulary(state.vocabulary), strict=True)),
        **dict(zip(("examples", "postings", "data"), packed(state.memory, slots), strict=True)),
        "points": space.points[slots].ravel(),
        **{name: getattr(space, name).flatten() for name in ("centre", "scale", "factor", "sums", "names")},
        "pivots": space.vector_index.pivots.flatten(),
        **state.head.pack(int(state.vocabulary.header["size"]), slots),
    }


def unpack(kind: type[Head], arrays: Arrays, rules: Record) -> AnyState:
    """The state takes over the arrays."""
    header, examples = arrays["header"][0], arrays["examples"]
    fields = [*_stored_label(kind).descr, ("count", "i8"), *kind.DERIVED_LABEL_FIELDS]
    labels = recast(arrays["labels"], np.dtype(fields, align=True))
    set_meaning(labels, labels["meaning"])
    state = State(
        rules=rules,
        header=header,
        trials=arrays["trials"],
        stackers=arrays["stackers"],
        labels=labels,
        thresholds=np.full(len(labels), -1.0),
        vocabulary=new_vocabulary(arrays["keys"], arrays["spellings"], arrays["fields"], arrays["boilerplate"]),
        memory=(memory := new_memory(examples, arrays["postings"], arrays["data"])),
        inverted=new_index(0, 0, memory),
        space=_space(arrays, int(header["dimensions"]), 1 + int(header["inner_views"])),
        cues=NO_CUES,
        regression=NO_REGRESSION,
        familiarity=arrays["familiarity"][0],
        routing=arrays["routing"][0],
        shares=arrays["shares"],
        scratch=new_scratch(rules, int(examples["postings"].max(initial=0))),
        head=kind.unpack(arrays, labels, rules),
    )
    state.head.require_kernels(rules, has_vectors=bool(header["dimensions"]))
    if header["dimensions"]:
        require(*vectors.ENTRIES)
    return relinked(state, (0, 0))


def relinked(state: AnyState, needed: tuple[int, int], rows: int = 0) -> AnyState:
    """Gives a memory without gaps its indexes, and room for more than `needed` postings and bytes."""
    old, count = state.space, int(state.memory.header["slots"])
    memory = with_spare_room(state, state.memory, needed, 4 * old.points.shape[1], rows)
    slots = len(memory.examples)
    points = old.points if len(old.points) == slots else resized(old.points[:count], slots)
    space = vectors.new_space(points, old.centre, old.scale, old.factor, old.sums, old.names, old.vector_index.pivots)
    link_all(pin(memory), points, bool(state.rules["encoded"]))
    if points.shape[1]:
        vectors.derive(space, memory, state.labels)
    index = new_index(state.vocabulary.header["size"], len(state.head.counts.features), memory)
    return state._replace(memory=memory, inverted=index, space=space, head=state.head.with_slots(count, slots))


def _stored_label(kind: type[Head]) -> np.dtype[Any]:
    return np.dtype([*LABEL_FIELDS, *shares.LABEL_FIELDS, *kind.LABEL_FIELDS])


def _space(arrays: Arrays, dimensions: int, views: int) -> vectors.Space:
    labels, axes, width = len(arrays["labels"]), min(dimensions, vectors.MOST_AXES), views * dimensions
    return vectors.new_space(
        arrays["points"].reshape(len(arrays["examples"]), width),
        arrays["centre"],
        arrays["scale"],
        arrays["factor"].reshape(views, axes, axes),
        arrays["sums"].reshape(labels, width),
        resized(arrays["names"], labels * dimensions).reshape(labels, dimensions),  # They may not be known yet.
        arrays["pivots"],
    )
