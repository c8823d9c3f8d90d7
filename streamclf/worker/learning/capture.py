"""A model's bytes as they are at one moment, without holding the model up while they are written."""

import gc
import io
import os
import signal
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from streamclf.models import Model, locks
from streamclf.store.errors import UnavailableError
from streamclf.store.training.snapshots import CHUNK_BYTES

_WORTH_A_FORK = 8 << 20  # Bytes.
_LONGEST_SECONDS = 1800  # A child that hung would otherwise end all housekeeping.


@contextmanager
def capture(model: Model) -> Iterator[Iterator[bytes]]:
    """Chunks of the saved model. No thread may use the model while this is entered; afterwards any may.

    A forked child writes its copy-on-write view into a pipe. A small model is copied at once, as is any where
    there is no fork.
    """
    if model.nbytes < _WORTH_A_FORK or not hasattr(os, "fork"):
        model.write(copy := io.BytesIO())
        copy.seek(0)
        yield iter(lambda: copy.read(CHUNK_BYTES), b"")
        return
    source, sink = os.pipe()
    with os.fdopen(source, "rb") as pipe:
        try:
            # Python warns that a child can inherit a lock that another thread holds. The only lock that this child
            # takes is the model's, which this thread holds across the fork.
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning), locks.only(model):
                child = os.fork()
            if child == 0:
                _write_and_exit(model, source, sink)
        except OSError as error:
            raise UnavailableError(f"A snapshot could not start ({error.strerror}).") from None
        finally:
            os.close(sink)
        reaped = False

        def chunks() -> Iterator[bytes]:
            nonlocal reaped
            yield from iter(lambda: pipe.read(CHUNK_BYTES), b"")
            _, status = os.waitpid(child, 0)
            reaped = True
            if status:
                raise UnavailableError("The process that was writing a snapshot died. Is memory short?")

        try:
            yield chunks()
        finally:
            if not reaped:
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)


def _write_and_exit(model: Model, source: int, sink: int) -> None:
    status = 1
    try:
        gc.disable()  # A collection would touch, and so copy, the parent's pages.
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group; the parent decides.
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(_LONGEST_SECONDS)
        os.nice(5)  # Answers come first.
        os.close(source)  # So that writing fails, and this process ends, if the parent is killed.
        with os.fdopen(sink, "wb") as pipe:
            model.write(pipe)
        status = 0
    finally:
        os._exit(status)
