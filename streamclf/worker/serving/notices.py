"""Logging what a model has decided by itself, with the command that takes it back."""

import logging

from streamclf.common.suggestions import aimed_at
from streamclf.results import Drift, Hold, Report

logger = logging.getLogger("streamclf")

_MOST_LABELS = 5


def log_changes(model: str, before: Report, after: Report) -> None:
    for drift in after.drifts:
        if drift not in before.drifts:
            logger.warning("Model %r %s", model, _describe(drift, model))
    if after.traffic.changed and not before.traffic.changed:  # Its new words are users' text, and stay out of the log.
        cure = aimed_at("For what is new: streamclf status", model)
        logger.warning("Model %r gets requests unlike those that it was measured on. %s", model, cure)
    known = {hold.number for hold in before.holds}
    for hold in after.holds:
        if hold.number not in known:
            logger.warning("Model %r %s", model, _describe_hold(hold, model))
    if after.holding and not (before.holding or after.holds):
        logger.warning("Model %r is holding back new labels, and remembers none of those that it held.", model)
    elif before.holding and not after.holding:
        logger.info("Model %r has stopped holding back new labels. %d are still held.", model, after.held)


def _describe_hold(hold: Hold, model: str) -> str:
    cure = f"See them with `streamclf examples --hold {hold.number}`. If they are right: streamclf drift --teach-held"
    size = f"{hold.examples} so far, noticed at {hold.at} learnt"
    return f"holds back labels ({size}). {hold.why()} {aimed_at(cure, model)}"


def _describe(drift: Drift, model: str) -> str:
    labels = ", ".join(map(repr, drift.labels[:_MOST_LABELS])) + ", …" * (len(drift.labels) > _MOST_LABELS)
    change = f"drift in {labels or 'some labels'} at {drift.at} learnt"
    if drift.undone:
        return f"has undone its switch for the {change}."
    if drift.followed:
        return f"has switched to follow a {change}. " + aimed_at("To take that back: streamclf drift --undo", model)
    return f"has seen a {change}. It has not switched, since drift=report."
