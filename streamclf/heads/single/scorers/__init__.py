"""The scorers of a text. Each module here, other than `scorer`, is one: it defines a `SCORER`."""

import pkgutil
from functools import reduce
from importlib import import_module

from streamclf.heads.single.scorers.scorer import in_order, joined

_NAMES = [module.name for module in pkgutil.iter_modules(__path__) if module.name != "scorer"]

SCORERS = in_order({name: import_module(f"{__name__}.{name}").SCORER for name in _NAMES})
BLEND = reduce(joined, SCORERS.values())
