"""Opening the model files of earlier releases. Each release has a module here, with up to two steps.

`reshape` changes the file's map, in place, from the release's format to the next. It spells out the types that it
needs, because today's will change again. No step is needed for an array or a field that may start out blank.

`refit` works on the loaded model, and fits it to the algorithm after the release's.

A file takes every step from its own versions on, and none from before them.
"""

from collections.abc import Callable

from streamclf.engine.checks import damaged
from streamclf.engine.core import Engine
from streamclf.models.migrations import v0_1, v0_2
from streamclf.models.migrations.maps import FileMap, from_map, to_map
from streamclf.models.persistence import Saved
from streamclf.models.serialization import FORMAT
from streamclf.settings import ALGORITHM

RESHAPE: dict[int, Callable[[FileMap], None]] = {1: v0_1.reshape, 2: v0_2.reshape}  # By the format that the step takes.
REFIT: dict[int, Callable[[Engine], None]] = {1: v0_1.refit}  # By the algorithm that the step takes.


def reshaped(content: bytes, version: int) -> Saved:
    """The body of a file of an earlier format, in today's."""
    try:
        file = to_map(content)
        for step in filter(None, map(RESHAPE.get, range(version, FORMAT))):
            step(file)
        return from_map(file)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise damaged(f"it does not hold what format {version} did ({error!r})") from error


def refit(engine: Engine) -> None:
    """Brings a model that was just loaded up to today's algorithm."""
    version, engine.settings = engine.settings.algorithm, engine.settings.changed(algorithm=ALGORITHM)
    for step in filter(None, map(REFIT.get, range(version, ALGORITHM))):
        step(engine)
