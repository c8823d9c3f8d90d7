"""What kernels are made with. A kernel never allocates and checks no bounds: its Python owner does both.

State is named tuples of arrays and records, which kernels change in place.
"""

from streamclf.compiled.arrays import (
    MISSING,
    Bytes,
    Flags,
    Floats,
    Ints,
    Key,
    Record,
    Records,
    Singles,
    extended,
    recast,
    record,
    resized,
    spans,
    untouched,
    used_bytes,
    with_room,
    zeroed,
)
from streamclf.compiled.atomics import current, fetch_add
from streamclf.compiled.kernels import entry, inlined, kernel, macro, vectorised
from streamclf.compiled.lanes import LANES, add_to, load, padded, rough_logs, store, total
from streamclf.compiled.machine import choose, count_ones, eight_bytes, prefetch, rough_log, signed, unsigned
from streamclf.compiled.pins import pin

__all__ = [
    "LANES",
    "MISSING",
    "Bytes",
    "Flags",
    "Floats",
    "Ints",
    "Key",
    "Record",
    "Records",
    "Singles",
    "add_to",
    "choose",
    "count_ones",
    "current",
    "eight_bytes",
    "entry",
    "extended",
    "fetch_add",
    "inlined",
    "kernel",
    "load",
    "macro",
    "padded",
    "pin",
    "prefetch",
    "recast",
    "record",
    "resized",
    "rough_log",
    "rough_logs",
    "signed",
    "spans",
    "store",
    "total",
    "unsigned",
    "untouched",
    "used_bytes",
    "vectorised",
    "with_room",
    "zeroed",
]
