"""An engine as the body of a model file, and back."""

import msgspec
import numpy as np

from streamclf.core.memory.examples import present_slots
from streamclf.engine.admission import ErasedTexts
from streamclf.engine.checks import check_scoreboard, check_state
from streamclf.engine.core import Engine
from streamclf.engine.evidence.traffic import Traffic
from streamclf.engine.head import Arrays, Head
from streamclf.engine.history import DriftHistory
from streamclf.engine.labels import Names
from streamclf.engine.loops.updates import unteach
from streamclf.engine.packing import blank, pack, unpack
from streamclf.engine.rules import Variant, new_rules
from streamclf.engine.scoreboard import Scoreboard, new_scoreboard
from streamclf.engine.unlabelled import Unlabelled
from streamclf.models.serialization import StoredArray, as_array, restored, stored
from streamclf.results import Label
from streamclf.settings import Settings


class Saved(msgspec.Struct, forbid_unknown_fields=True):
    settings: Settings
    variant: Variant
    names: list[Label | None]
    scoreboard: dict[str, StoredArray]
    state: dict[str, StoredArray]
    history: DriftHistory = msgspec.field(default_factory=DriftHistory)
    aliases: dict[str, Label | None] = {}
    fields: list[str] = []
    erased: bytes = b""
    traffic: dict[str, StoredArray] = {}
    descriptions: dict[int, str] = {}
    unlabelled: dict[str, StoredArray] = {}


def saved(engine: Engine) -> Saved:
    return Saved(
        engine.settings,
        engine.variant,
        engine.names.spellings,
        stored(_arrays_of(engine.scoreboard)),
        stored(pack(engine.state)),
        engine.history,
        engine.names.aliases,
        list(engine.fields),
        bytes(engine.erased),
        stored(engine.traffic.arrays()),
        dict(sorted(engine.names.descriptions.items())),
        stored(engine.unlabelled.arrays()),
    )


def engine_from(body: Saved, head: type[Head]) -> Engine:
    rules, names = new_rules(body.settings, body.variant), Names(body.names, body.aliases, body.descriptions)
    arrays = restored(body.state, empty := blank(head, rules))
    record = restored(body.scoreboard, _arrays_of(new_scoreboard(head.RECENT)))
    check_state(head, arrays, empty, names)
    check_scoreboard(head, record, len(arrays["labels"]))
    scoreboard = Scoreboard(record["header"][0], record["recent"].reshape(-1, head.RECENT), record["curve"])
    engine = Engine(body.settings, body.variant, unpack(head, arrays, rules), scoreboard, names)
    engine.history, engine.erased, engine.fields = body.history, ErasedTexts(body.erased), dict.fromkeys(body.fields)
    engine.traffic = Traffic.of(restored(body.traffic, Traffic().arrays()))
    engine.unlabelled = Unlabelled.of(restored(body.unlabelled, Unlabelled().arrays()), engine.state)
    engine.complete_classes()
    engine.mark_labels()
    if new := [name for name in head.SUMS if name not in (as_array(body.state["labels"]).dtype.names or ())]:
        fill_sums(engine, new)
    return engine


def fill_sums(engine: Engine, names: list[str]) -> None:
    """Gives a scorer that is newer than the file what the remembered examples would have taught it.

    Taking the examples out of a copy whose fields are zero leaves the opposite of that.
    """
    copy = engine.copy()
    for name in names:
        copy.state.labels[name] = 0
    unteach(copy.state.pinned, present_slots(copy.state.memory))
    for name in names:
        engine.state.labels[name] = -copy.state.labels[name]


def _arrays_of(scoreboard: Scoreboard) -> Arrays:
    return scoreboard._replace(header=np.array([scoreboard.header]), recent=scoreboard.recent.ravel())._asdict()
