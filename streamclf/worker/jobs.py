"""Finishing the updates that take long: erasure, forgetting a source, a rebuild and a rollback."""

import logging
from functools import partial

from streamclf.errors import InputError, StreamclfError
from streamclf.messages import Rejected
from streamclf.messages.jobs import Job
from streamclf.messages.outcomes import Receipt
from streamclf.messages.outgoing import Outbox
from streamclf.store import jobs
from streamclf.store.errors import RefusedError, UnavailableError
from streamclf.store.link import BlockingLink
from streamclf.worker import admin, erasure, replay

logger = logging.getLogger("streamclf")


def run(link: BlockingLink) -> None:
    """Do the waiting jobs in order. The caller holds the lease. One that is interrupted is done again later."""
    while taken := jobs.take(link):
        name, job = taken
        outbox = Outbox()
        try:
            receipt = _do(link, name, job)
        except admin.RacedError:
            return
        except Exception as error:
            if isinstance(error, UnavailableError) and not isinstance(error, RefusedError):
                raise
            receipt = outbox.reject("train", job.receipt, Rejected.of(job.update, _reason(error, job)))
        logger.info("Model %r, %s at entry %s: %s.", link.keys.model, job.update.op, job.entry, receipt.status)
        outbox.record(job.update, receipt)
        if job.update.reply:
            outbox.add(f"reply:{job.update.reply}", job.form, [receipt])
        jobs.finish(link, name, outbox)


def _do(link: BlockingLink, name: str, job: Job) -> Receipt:
    update, receipt, replaced = job.update, job.receipt, None
    if update.op == "erase":
        erasure.erase(link, job)
    elif update.op == "forget":
        count, receipt.beyond = replay.forget_source(link, str(update.source), job.entry, name)
        receipt.count = max(count, receipt.count or 0)
    elif update.op == "rebuild":
        receipt.comparison, replaced = admin.rebuild(link, update.settings or {}, update.switch, name)
        receipt.status = "switched" if update.switch else "compared"
    elif update.drop is not None:
        replaced = replay.drop(link, replay.parse_range(update.drop), name)
    else:
        replaced = admin.roll_back(link, str(update.snapshot), name, partial(replay.apply_later, link, job))
    receipt.undo = replaced.name if replaced else None
    return receipt


def _reason(error: Exception, job: Job) -> InputError:
    if isinstance(error, InputError):
        return error
    logger.error("The %s at entry %s failed.", job.update.op, job.entry, exc_info=error)
    cause = str(error) if isinstance(error, StreamclfError) else f"{type(error).__name__}. See the worker's log."
    return InputError(f"The {job.update.op} was not completed: {cause}", "internal")
