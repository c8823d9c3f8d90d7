"""One copy of each encoder for the whole process, however many models use it."""

import threading
from collections import deque
from weakref import WeakValueDictionary

from streamclf.core.encoders.encoder import Encoder
from streamclf.core.encoders.files import Files

_lock = threading.Lock()
_in_use = WeakValueDictionary[object, Encoder]()
_latest = deque[Encoder](maxlen=1)  # Kept though no model uses it, since the next one to load is likely to.


def shared_encoder(files: Files) -> Encoder:
    """An encoder whose files have changed is loaded afresh."""
    paths = {files.weights(), files.tokenizer(), *files.root.glob("*.json"), *files.root.glob("*/config.json")}
    key = frozenset((path, path.stat().st_size, path.stat().st_mtime_ns) for path in paths if path and path.exists())
    with _lock:
        encoder = _in_use[key] = _in_use.get(key) or _load(files)
        _latest.append(encoder)
    return encoder


def _load(files: Files) -> Encoder:
    if files.is_static():
        from streamclf.core.encoders.static import StaticEncoder

        return StaticEncoder(files)
    from streamclf.core.encoders.transformer import TransformerEncoder  # Only this kind needs ONNX Runtime.

    return TransformerEncoder(files)
