"""An encoder's fingerprint: a hash of whatever shapes its vectors, and not of how or where that was written."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

_UNUSED = ("version", "padding", "truncation", "decoder")  # Parts of a tokenizer.json that no vector depends on.


def digest_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def hash_of_arrays(arrays: Mapping[str, NDArray[Any]]) -> str:
    hasher = hashlib.sha256()
    for name in sorted(arrays):
        hasher.update(f"{name}{arrays[name].shape}".encode())
        hasher.update(np.ascontiguousarray(arrays[name], "<f4").data)
    return hasher.hexdigest()


def hashes_of_files(path: Path) -> list[str]:
    """Of a file of weights, and of any that continue it."""
    hashes = []
    for part in sorted(path.parent.glob(f"{path.name}*")):
        with part.open("rb") as file:
            hashes.append(hashlib.file_digest(file, "sha256").hexdigest())
    return hashes


def hash_of_tokenizer(path: Path) -> str:
    content = {key: value for key, value in msgspec.json.decode(path.read_bytes()).items() if key not in _UNUSED}
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def hashes_of_layouts(path: Path) -> Iterator[str]:
    """Of a JSON file as it is, and as the tokenizers library would have written it: compact or indented."""
    written = path.read_bytes()
    yield hashlib.sha256(written).hexdigest()
    compact = msgspec.json.encode(msgspec.json.decode(written))
    for layout in (compact, msgspec.json.format(compact, indent=2)):
        for ending in (b"", b"\n"):
            yield hashlib.sha256(layout + ending).hexdigest()
