"""Finishing the updates that take long: erasure, forgetting a source, a rebuild and a rollback."""

import logging

import msgspec

from streamclf.errors import InputError, StreamclfError
from streamclf.messages import Rejected
from streamclf.messages.jobs import Job
from streamclf.messages.outcomes import Receipt
from streamclf.messages.outgoing import Outbox
from streamclf.store.connection import aof
from streamclf.store.connection.link import BlockingLink
from streamclf.store.errors import RefusedError, UnavailableError
from streamclf.store.training import jobs, layout
from streamclf.worker.edits import admin, erasure
from streamclf.worker.learning.apply_log import refusal
from streamclf.worker.learning.recovery import GapError

logger = logging.getLogger("streamclf")


def run(link: BlockingLink) -> bool:
    """Do the oldest job, and say whether one was done. The caller holds the lease. An interrupted one is done again."""
    layout.upgrade(link)
    if not (taken := jobs.take(link)):
        return False
    [(name, job), *_], is_erased = taken.items(), False
    try:
        if job.update.op == "erase":
            errors, is_erased = _erase(link, list(taken.values())), True
        else:
            _edit(link, name, job)
            errors = [None]
    except (admin.RacedError, GapError):  # If someone has trimmed the log, a worker is about to save its copy.
        return False
    except Exception as error:
        if isinstance(error, UnavailableError) and not isinstance(error, RefusedError):
            raise
        errors = [_reason(error, job)] * len(taken)
    outbox = Outbox()
    for (name, job), cause in zip(taken.items(), errors, strict=True):
        receipt = _rejection(job, cause, outbox) if cause else job.receipt
        logger.info("Model %r, %s at entry %s: %s.", link.keys.model, job.update.op, job.entry, receipt.status)
        outbox.record(job.update, receipt, name)
        if job.update.reply:
            outbox.add(f"reply:{job.update.reply}", job.form, [receipt])
    jobs.finish(link, list(taken), outbox)
    if is_erased:
        jobs.clear_progress(link)
    return True


def _rejection(job: Job, cause: InputError, outbox: Outbox) -> Receipt:
    rejected, address = Rejected.of(job.update, cause), job.receipt
    if cause.code != "internal" and (told := refusal(job.update, rejected)):
        return msgspec.structs.replace(told, entry=address.entry, item=address.item, id=address.id)
    return outbox.reject("train", address, rejected)


def _erase(link: BlockingLink, batch: list[Job]) -> list[InputError | None]:
    found = erasure.erase(link, batch)
    on_disk = aof.rewrite(link) if found or any(job.digests for job in batch) else None
    for job in batch:
        job.receipt.aof = on_disk
    return [None if job.place in found else _nothing_has(job) for job in batch]


def _nothing_has(job: Job) -> InputError:
    """A typing mistake must not look like success."""
    if not (what := "id" if job.update.id else "source" if job.update.source else None):
        return InputError("Nothing that is kept has that whole text. The model refuses it from now on.", "unknown_text")
    return InputError(f"Nothing that is kept has the {what} {getattr(job.update, what)!r}.", f"unknown_{what}")


def _edit(link: BlockingLink, name: str, job: Job) -> None:
    """Fills in the job's receipt."""
    update, receipt, replaced = job.update, job.receipt, None
    order = admin.Order(job.place, name, update.keep or ())
    if update.op == "forget":
        count, receipt.beyond = admin.forget_source(link, str(update.source), order)
        receipt.count = max(count, receipt.count or 0)
    elif update.op == "rebuild":
        receipt.comparison, replaced = admin.rebuild(link, update.settings or {}, update.switch, order)
        receipt.status = "switched" if update.switch else "compared"
    elif update.drop is not None:
        replaced = admin.drop(link, update.drop, order)
    else:
        replaced = admin.roll_back(link, str(update.snapshot), order)
    receipt.undo = replaced.name if replaced else None


def _reason(error: Exception, job: Job) -> InputError:
    if isinstance(error, InputError):
        return error
    logger.error("The %s at entry %s failed.", job.update.op, job.entry, exc_info=error)
    cause = str(error) if isinstance(error, StreamclfError) else f"{type(error).__name__}. See the worker's log."
    return InputError(f"The {job.update.op} was not completed: {cause}", "internal")
