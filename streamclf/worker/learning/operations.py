"""What each row of `messages.operations` does to a model, at its place in the log.

A function has the name of its operation. It returns a receipt, or a `Job` if there is more to do in Redis, which
`jobs` then finishes. To reject the item it raises InputError, before it has changed anything.
"""

from typing import Any

from streamclf.common.fingerprints import identity, of_copies
from streamclf.errors import InputError
from streamclf.messages import Update
from streamclf.messages.jobs import Job
from streamclf.messages.outcomes import Receipt
from streamclf.models import Model
from streamclf.results import fold_label


def relabel(model: Model, update: Update) -> Receipt:
    if update.machine and any(not example.machine for example in model.examples(id=update.id)):
        return Receipt("kept")
    model.relabel(str(update.id), label_for(model, update), source=_source(update), machine=update.machine)
    return Receipt("replaced")


def forget(model: Model, update: Update) -> Receipt | Job:
    if update.id is None:
        return Job(update, Receipt("forgotten", count=model.forget_source(str(update.source))))
    model.forget(update.id)
    return Receipt("forgotten")


def erase(model: Model, update: Update) -> Job:
    """Takes out what is remembered. The job finds the rest."""
    digests = of_copies(update.item(), update.vector)
    if update.id is not None or update.source is not None:
        for example in model.examples(id=update.id, source=_source(update)):
            digests |= of_copies(example.text, example.vector)
    receipt = Receipt("erased", count=len(model.erase_fingerprints(digests)))
    given = identity(update.item(), update.vector)
    named = Update(
        op="erase", id=update.id, source=update.source, reply=update.reply, text="" if update.content() else None
    )
    return Job(named, receipt, sorted(digests, key=lambda digest: (digest != given, digest)))


def describe(model: Model, update: Update) -> Receipt:
    model.describe({str(update.label): update.text or ""})
    return Receipt("described")


def rename(model: Model, update: Update) -> Receipt:
    old, new, report = str(update.label), str(update.to), model.report()
    if update.old_names is not None:
        old_names = {name for name, label in report.aliases.items() if label == old}
        if old not in report.labels or not old_names.issubset(map(fold_label, update.old_names)):
            raise InputError("The label has been changed again meanwhile, and that stays.", "changed")
    others = set(map(fold_label, report.labels)) - {fold_label(report.aliases.get(fold_label(old)) or old)}
    if (merged := fold_label(new) in others) and not update.merge:
        raise InputError(f"There is a label {new!r} already, so this would merge the two.", "label_exists")
    model.rename(old, new)
    return Receipt("renamed", merged=merged)


def retire(model: Model, update: Update) -> Receipt:
    model.retire(str(update.label))
    return Receipt("retired")


def undo_drift(model: Model, update: Update) -> Receipt:
    model.undo_drift()
    return Receipt("undone")


def teach_held(model: Model, update: Update) -> Receipt:
    return Receipt("taught", count=model.teach_held())


def rebuild(model: Model, update: Update) -> Job:
    """The job does it all, and changes the model by a switch."""
    return Job(update, Receipt("switched"))


rollback = rebuild


def takes_tags(model: Model) -> bool:
    return model.settings.method == "tags"


def label_for(model: Model, update: Update) -> Any:
    """A list for a model of tags, and one label for the others."""
    labels = update.given_labels()
    if takes_tags(model):
        return labels
    if len(labels) != 1:
        reason = f"This model gives a text one label, not {len(labels)}. For several, make one with method=tags."
        raise InputError(reason, "bad_labels")
    return labels[0]


def _source(update: Update) -> str | None:
    return None if update.source is None else str(update.source)
