"""Reading a model file of any version that is known."""

from typing import Any, BinaryIO

import msgspec

from streamclf.models import migrations, persistence, serialization
from streamclf.settings import ALGORITHM


class _Versions(msgspec.Struct):
    """What is read of a model file before anything that a later version may have changed."""

    settings: dict[str, Any]


def read_body(file: BinaryIO) -> persistence.Saved:
    version, content = serialization.read(file)
    algorithm = serialization.decode(content, _Versions).settings.get("algorithm")
    if isinstance(algorithm, int) and algorithm > ALGORITHM:
        raise serialization.too_new(f"was learnt by algorithm {algorithm}, and this version has {ALGORITHM}")
    if version < serialization.FORMAT:
        return migrations.reshaped(content, version)
    return serialization.decode(content, persistence.Saved)
