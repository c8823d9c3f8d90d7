"""Logging what a model has decided by itself, with the command that takes it back."""

import logging

from streamclf.common.suggestions import aimed_at
from streamclf.results import Drift, Report

logger = logging.getLogger("streamclf")

_MOST_LABELS = 5


def log_changes(model: str, before: Report, after: Report) -> None:
    for drift in after.drifts:
        if drift not in before.drifts:
            logger.warning("Model %r %s", model, _describe(drift, model))
    if not before.holding and (after.holding or after.held > before.held):
        cure = aimed_at("If they are right: streamclf drift --teach-held", model)
        logger.warning(
            "Model %r is holding back labels that contradict what it knows (%d so far, at %d learnt). %s",
            *(model, after.held, after.learned, cure),
        )
    elif before.holding and not after.holding:
        logger.info("Model %r has stopped holding back new labels. %d are still held.", model, after.held)


def _describe(drift: Drift, model: str) -> str:
    labels = ", ".join(map(repr, drift.labels[:_MOST_LABELS])) + ", …" * (len(drift.labels) > _MOST_LABELS)
    change = f"drift in {labels} at {drift.at} learnt"
    if drift.undone:
        return f"has undone its switch for the {change}."
    if drift.followed:
        return f"has switched to follow a {change}. " + aimed_at("To take that back: streamclf drift --undo", model)
    return f"has seen a {change}. It has not switched, since drift=report."
