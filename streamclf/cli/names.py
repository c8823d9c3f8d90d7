"""Catching mistyped names of models and labels, which would otherwise be taken for new ones."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from streamclf.cli.options import aimed
from streamclf.cli.terminal import note, printable
from streamclf.common.suggestions import by_key, nearest
from streamclf.errors import InputError
from streamclf.results import NONE, Report, fold_label
from streamclf.settings import Settings

if TYPE_CHECKING:
    from streamclf.client import Client, Status


def refuse_unknown(client: "Client", *, unless_first: bool = False) -> None:
    """A message to a mistyped name would make a model. A server's first may await a worker that is starting."""
    if _is_new(status := client.status()) and ((others := client.models()) or not unless_first):
        cure = f"{_nearest(status.model, others)} `streamclf models` lists them."
        raise InputError(f"There is no model {status.model!r}.{cure}", "unknown_model")


def note_if_new(client: "Client") -> None:
    """Before a command that makes the model if there is none."""
    if _is_new(status := client.status()) and (others := client.models()):
        note(f"There is no model {status.model!r} yet, so this makes one.{_nearest(status.model, others)}")
        note(aimed(f"If that is a mistake: streamclf models delete {status.model}"))


def threshold_notes(report: Report, settings: Settings | None) -> Iterator[str]:
    """A threshold may be set before its label comes, so one without a label is no error."""
    if settings is None:
        return
    labels = [*map(str, report.labels), *settings.allowed_labels]
    known = set(map(fold_label, [*labels, NONE, *(old for old, new in report.aliases.items() if new is not None)]))
    for what, names in ("threshold", settings.thresholds), ("recall target", settings.recall):
        for name in names:
            if fold_label(name) not in known:
                meant = _nearest(name, labels)
                yield printable(f"The model has no label {name!r}, so its {what} does nothing yet.{meant}")


def _is_new(status: "Status") -> bool:
    return not status.exists and not status.lengths["train"]


def _nearest(name: str, names: Iterable[str]) -> str:
    return f" Did you mean {found!r}?" if (found := nearest(name, by_key(names))) else ""
