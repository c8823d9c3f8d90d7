"""Holding back Ctrl-C and other signals while a model is between two sound states.

Python runs a signal's handler between any two of its instructions. If the handler raises, as Ctrl-C's does, a change
that takes several instructions is left half done.
"""

import _signal  # type: ignore[import-not-found]  # `signal` wraps it in enums, which cost more than learning a text.
import threading
from types import FrameType
from typing import Any, Self

_NAMES = ("SIGINT", "SIGTERM", "SIGALRM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGVTALRM", "SIGPROF", "SIGBREAK")
_SIGNALS = [getattr(_signal, name) for name in _NAMES if hasattr(_signal, name)]


class DeferredSignals:
    """Within the block, handlers run only when `deliver` is called. Those still due run when it ends."""

    def __init__(self) -> None:
        self._handlers: dict[int, Any] = {}
        self._due: list[tuple[int, FrameType | None]] = []
        self._deferring = False

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():  # No other thread runs handlers.
            for number in _SIGNALS:
                if callable(handler := _signal.getsignal(number)):
                    self._handlers[number] = handler
                    _signal.signal(number, self._receive)
        self._deferring = True
        return self

    def deliver(self) -> None:
        while self._due:
            number, frame = self._due.pop(0)
            self._handlers[number](number, frame)

    def __exit__(self, *error: object) -> None:
        self._deferring = False  # From here on `_receive` passes signals on, also if it stays in place.
        for number, handler in self._handlers.items():
            if _signal.getsignal(number) == self._receive:
                _signal.signal(number, handler)
        self.deliver()

    def _receive(self, number: int, frame: FrameType | None) -> None:
        self._due.append((number, frame))
        if not self._deferring:
            self.deliver()
