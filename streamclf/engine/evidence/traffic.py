"""The requests that a model has observed. Only numbers about them are saved."""

from collections import deque
from collections.abc import Mapping
from typing import Self

import numpy as np

from streamclf.core.compiled import MISSING, Floats, Ints, Records
from streamclf.engine.checks import HUGE, all_within, ensure, within
from streamclf.engine.head import Arrays

ENOUGH = 200  # Observations. Fewer say too little of the traffic.
_KEPT, _MOST_TICKS, _STRANGE_TEXTS = 1000, 512, 300
_OUTGROWN = 0.7  # An observation is of another model if that had learnt under this share of today's examples.

OBSERVATION = np.dtype(
    [
        ("serial", "<i8"),
        ("request", "<i8"),
        ("confidence", "<f4"),
        ("familiarity", "<f4"),
        ("label", "<i2"),
        ("checksum", "<u2"),
    ]
)
_TICK = np.dtype([("serial", "<i8"), ("request", "<i8")])
_HEADER = np.dtype(
    [
        ("requests", "<i8"),
        ("observed", "<i8"),  # Repeats are not, and a busy worker observes only some.
        ("are_samples_selected", "<i8"),  # Whether they are chosen by the model's answers.
        ("is_changed", "<i8"),
        ("since", "<i8"),  # Examples before this serial belong to the traffic before its last change,
        ("former_since", "<i8"),  # which began at this one.
    ]
)


class Traffic:
    def __init__(self) -> None:
        self.header = np.zeros(1, _HEADER)[0]
        self.recent = np.zeros(0, OBSERVATION)
        self._clock = np.zeros(0, _TICK)  # How many requests had been served by the time of some examples.
        self.strange: deque[bytes] = deque(maxlen=_STRANGE_TEXTS)  # They are never saved.

    def arrays(self) -> Arrays:
        return {"header": np.array([self.header]), "recent": self.recent, "clock": self._clock}

    @classmethod
    def of(cls, arrays: Mapping[str, Records]) -> Self:
        header, recent, clock = arrays["header"], arrays["recent"], arrays["clock"]
        ensure(len(header) == 1 and within(header.view("<i8"), 0, HUGE), "a bad record of the traffic")
        ensure(all_within(recent, ("confidence", "familiarity"), 0, 1.001), "a bad record of the traffic")
        ensure(all_within(recent, ("serial", "request", "label"), MISSING, HUGE), "a bad record of the traffic")
        ensure(within(clock.view("<i8"), 0, HUGE), "a bad record of the traffic")
        traffic = cls()
        traffic.header, traffic.recent, traffic._clock = header[0], recent, clock
        return traffic

    def renumbered(self, serials: Ints) -> Self:
        """For a model that has learnt the examples with these serials anew. The observations were of the old one."""
        traffic = type(self)()
        traffic._clock, traffic.strange = self._clock.copy(), self.strange.copy()
        traffic._clock["serial"] = serials.searchsorted(self._clock["serial"])
        for field in ("requests", "is_changed"):
            traffic.header[field] = self.header[field]
        for field in ("since", "former_since"):
            traffic.header[field] = serials.searchsorted(self.header[field])
        return traffic

    @property
    def first_serial(self) -> int:
        """That of the first example that came after a request had been served."""
        return int(self._clock["serial"][0])

    def without_repeats(self, observations: Records) -> Records:
        """A flood of one text would stand for all the traffic. A repeat has the same checksum and answer."""
        numbers = ["checksum", "confidence", "familiarity"]
        places = {each: place for place, each in enumerate(self.recent[numbers].tolist(), -len(self.recent))}
        kept: list[int] = []
        for row, each in enumerate(observations[numbers].tolist()):
            if not (each[0] and each in places and len(kept) - places[each] <= _KEPT):
                places[each] = len(kept)
                kept.append(row)
        return observations[kept]

    def add(self, observations: Records) -> None:
        self.recent = np.concatenate([self.recent, observations])[-_KEPT:]
        self.header["observed"] += len(observations)

    def count(self, requests: int, serial: int) -> None:
        """Counts requests that were served while the next example would have had this `serial`."""
        if not len(self._clock) or self._clock["serial"][-1] != serial:
            if len(self._clock) == _MOST_TICKS:  # The older half needs less detail.
                self._clock = np.delete(self._clock, np.s_[1 : _MOST_TICKS // 2 : 2])
            self._clock = np.append(self._clock, np.array([(serial, self.header["requests"])], _TICK))
        self.header["requests"] += requests

    def requests_since(self, serials: np.ndarray) -> np.ndarray:
        """How many have been served since each of these examples came."""
        served = np.append(self._clock["request"], self.header["requests"])
        return np.asarray(served[-1] - served[self._clock["serial"].searchsorted(serials, "right")])

    def current(self, serial: int) -> Records:
        """The observations of the model as it is now, if there are enough."""
        first = self.recent["serial"].searchsorted(max(int(_OUTGROWN * serial), self.header["since"]))
        return self.recent[first:] if len(self.recent) - first >= ENOUGH else self.recent[:0]


def scores_of(records: Records) -> Floats:
    """How much at home the model is with each of some observations."""
    return np.asarray(records["familiarity"] + records["confidence"], np.float64)
