"""From version 0.2, which had format 2. Its tagger had arrays of its own, which today's engine shares."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclf.core.compiled import MISSING
from streamclf.models.migrations.maps import FileMap, with_fields

Arrays = dict[str, NDArray[Any]]

_STEP_WEIGHT = 5
_FIRST_VECTOR_WEIGHTS = (-1.5, 0.0, 2.0, 0.0, 1.0, 0.3, -0.5, 1.5, 0.5, 0.5)


def reshape(file: FileMap) -> None:
    state, record = file["state"], file["scoreboard"]
    state["header"], record["header"] = state.pop("head"), record.pop("head")
    if file["settings"]["method"] == "tags":
        _reshape_tagger(state, file["names"])
        _reshape_decisions(record)
    else:
        _reshape_runs(state)
        _reshape_samples(record)
    _reshape_evidence(state, record)
    _reshape_guard(state, file["history"], int(record["header"]["learned"][0]))


def _reshape_runs(state: Arrays) -> None:
    """The header had the one run that was going on."""
    old, labels = state["header"], with_fields(state["labels"], "run:i8 run_end:i8")
    state.update(header=with_fields(old, "turn:i8", without="run run_column"), labels=labels)
    if "run" in (old.dtype.names or ()) and old["run_column"][0] != MISSING:
        state["header"]["turn"] = 1
        labels[["run", "run_end"]][old["run_column"][0]] = old["run"][0], 1


def _reshape_samples(record: Arrays) -> None:
    header, recent = with_fields(record["header"], "entries:i8"), with_fields(record["recent"], "weight:u1 is_first:u1")
    header["entries"], recent["weight"], recent["is_first"] = header["samples"], 2, True
    recent["predicted"][recent["label"] == MISSING] = MISSING
    curve = with_fields(record["curve"], "weight:i8")
    curve["weight"] = 2 * header["stride"][0]
    curve["weight"][header["samples"][0] // header["stride"][0] :] = 2 * (header["samples"][0] % header["stride"][0])
    record.update(header=header, recent=recent, curve=curve)


def _reshape_tagger(state: Arrays, names: list[Any]) -> None:
    old, header, examples = state["labels"], state["header"], state["examples"]
    added = "taught:i8 former_taught:i8 meaning:i4 offsets:f8:2 curvatures:f8:2"
    labels = with_fields(with_fields(old, added, without="count former offset curvature"), "former:i4")
    labels["taught"], labels["former_taught"] = old["count"], old["former"]
    labels["offsets"][:, 0], labels["curvatures"][:, 0] = old["offset"], old["curvature"]
    has_class = [at == 0 or (at < len(names) and names[at] is not None) for at in range(len(old))]
    labels["meaning"] = labels["former"] = np.where(has_class, np.arange(len(old)), MISSING)

    tags = with_fields(with_fields(state["tags"], "column:i2", without="label"), "label:i2")
    tags["label"] = tags["column"] = state["tags"]["label"]
    examples["column"] = np.where(examples["position"] >= header["since"][0], examples["label"], MISSING)
    examples["teaches"] = np.where(examples["teaches"] == MISSING, MISSING, examples["column"])
    np.maximum.at(examples["pull"], np.repeat(np.arange(len(examples)), state["tag_counts"]), tags["pull"])
    header["unlearned"] *= _STEP_WEIGHT

    calibration = state.pop("calibrations")[0]
    stackers = np.tile(with_fields(state["stackers"], "hits:f8 labels:f8"), 2)
    stackers[2:] = np.zeros(2, stackers.dtype)
    stackers["weights"][2:] = _FIRST_VECTOR_WEIGHTS
    stackers["hits"], stackers["labels"] = calibration["hits"], calibration["labels"]
    state.update(labels=labels, tags=tags, stackers=stackers)


def _reshape_decisions(record: Arrays) -> None:
    old, curve = record["recent"], with_fields(record["curve"], "weight:i8", without="labels")
    header = with_fields(record["header"], "entries:i8", without="decisions")
    header["entries"], curve["weight"] = record["header"]["decisions"], record["curve"]["labels"]
    added = "serial:i8 confidence:f4 predicted:i2 weight:u1 is_first:u1"
    recent = with_fields(old, added, without="sample probability is_true is_given")
    recent["serial"], recent["confidence"] = MISSING, old["probability"]
    recent["label"], recent["predicted"] = (
        np.where(old[side], old["label"], MISSING) for side in ("is_true", "is_given")
    )
    recent["weight"] = (old["is_true"] + old["is_given"]) * (old["label"] > 0)
    recent["is_first"] = old["sample"] != np.roll(old["sample"], 1)
    # The oldest sample of a full ring may have been cut short.
    recent["is_first"][header["entries"][0] % len(old) if header["entries"][0] > len(old) else 0] = header["entries"][
        0
    ] <= len(old)
    record.update(header=header, recent=recent, curve=curve)


def _reshape_evidence(state: Arrays, record: Arrays) -> None:
    """There was one ring, of people's samples. A familiarity of 1 keeps them out of the comparison with the traffic."""
    old = record["header"]
    header = with_fields(with_fields(old, "", without="entries age"), "entries:i8:4 age:i8:4 people:f8")
    header["entries"][:, 0], header["people"] = old["entries"], np.minimum(old["samples"], 120)
    header["age"] = old["age"] if "age" in (old.dtype.names or ()) else 0
    record.update(header=header, recent=with_fields(record["recent"], "familiarity:f4"))
    record["recent"]["familiarity"] = 1
    if "routing" in state:
        state["routing"] = with_fields(state["routing"], "", without="answers hits")


def _reshape_guard(state: Arrays, history: dict[str, Any], learned: int) -> None:
    """The tests have changed, so they start anew, and an open trial ends as it stands. What is held stays held."""
    old = state["examples"]
    state["examples"] = examples = with_fields(with_fields(old, "", without="held"), "held:u4")
    examples["trial"] = MISSING
    if "held" in (old.dtype.names or ()) and old["held"].any():
        examples["held"] = old["held"]
        history.update(holds=[{"number": 1, "reason": "unrecorded", "at": learned}], last_hold=1)
    state["labels"] = with_fields(state["labels"], "", without="seen error_rate expected suspicion onset alarmed")
    state.pop("trials", None)
    state.pop("checkpoint", None)
