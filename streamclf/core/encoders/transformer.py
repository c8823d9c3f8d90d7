"""A transformer in the sentence-transformers layout, on ONNX Runtime.

Each text runs alone, unpadded, on one thread, so that its vector depends on nothing else. Cores are shared out between
texts instead.

The last layers of a sentence model keep the topic, and drop much of the tone and of what is asked. So a BERT also gives
two views of an inner layer, which cost nothing more to compute: the mean of its tokens, and its opening.
"""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime

from streamclf.common.threads import thread_count
from streamclf.common.turns import give_way
from streamclf.core.encoders import bert
from streamclf.core.encoders.digests import (
    digest_of,
    hash_of_arrays,
    hash_of_tokenizer,
    hashes_of_files,
    hashes_of_layouts,
)
from streamclf.core.encoders.encoder import Encoder, Vectors, unit_rows
from streamclf.core.encoders.files import Files

onnxruntime.disable_telemetry_events()  # In case the program loaded it before we could set ORT_DISABLE_TELEMETRY.

_CACHE_BYTES = 32 << 20
_OPENING = 3  # Tokens, of which the first is the same in every text.
_POOLINGS: dict[str, Callable[[Vectors], Vectors]] = {
    "cls": lambda states: states[0],
    "max": lambda states: states.max(axis=0),
    "mean": lambda states: states.mean(axis=0),
    "mean_sqrt_len_tokens": lambda states: states.sum(axis=0) / len(states) ** 0.5,
    "lasttoken": lambda states: states[-1],
}
_FLAGS = {"cls": "cls_token", "max": "max_tokens", "mean": "mean_tokens"}  # A config names its mode or sets a flag.


class TransformerEncoder(Encoder):
    is_slow = True

    def __init__(self, files: Files) -> None:
        self._files, self._poolings = files, _poolings(files)
        super().__init__(files, _max_tokens(files))
        self._lower = bool(files.json("sentence_bert_config.json").get("do_lower_case"))
        if (path := files.weights()) is None:
            raise ValueError("it has neither BERT weights in model.safetensors nor onnx/model.onnx. Export it to ONNX.")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4  # Its errors reach us as exceptions.
        self._path, self._shape = path, list[float]()
        if path.suffix == ".onnx":
            self._session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
            hashes = hashes_of_files(path)
        else:
            shape, weights = bert.Shape.of(files.json("config.json")), bert.read_weights(path)
            self._session, self._shape = bert.open_session(weights, shape, options), list(shape)
            hashes, self.views = [hash_of_arrays(weights)], 3 if len(self._poolings) == 1 else 1
        self._inputs = [wanted.name for wanted in self._session.get_inputs()]
        self.dimensions = len(self._run(self._tokens("a " * self._max_tokens))) // self.views  # The longest must run.
        self.digest = self._digest(hashes, hash_of_tokenizer(files.tokenizer()))
        self._digests = {self.digest}
        # The latest vectors, by a hash of their tokens: no text is kept.
        self._cache, self._lock = OrderedDict[bytes, Vectors](), threading.Lock()

    def has_digest(self, digest: str) -> bool:
        """Models of version 0.1 hold a digest of the files' bytes."""
        if digest not in self._digests:
            hashes = hashes_of_files(self._path)
            self._digests |= {self._digest(hashes, each) for each in hashes_of_layouts(self._files.tokenizer())}
        return digest in self._digests

    def encode(self, texts: Sequence[str]) -> Vectors:
        tokens = [self._tokens(text) for text in texts]
        keys = [hashlib.blake2b(each, digest_size=16).digest() for each in tokens]
        with self._lock:
            vectors = {key: self._cache[key] for key in keys if key in self._cache}
        missing = {key: each for key, each in zip(keys, tokens, strict=True) if key not in vectors}
        if len(missing) < 2:
            vectors.update(zip(missing, map(self._run, missing.values()), strict=True))
        else:
            with ThreadPoolExecutor(thread_count()) as pool:  # No thread outlives the call: workers fork.
                for key, vector in zip(missing, pool.map(self._run, missing.values()), strict=True):
                    vectors[key] = vector
                    give_way()
        with self._lock:
            for key, vector in vectors.items():
                self._cache[key] = vector
                self._cache.move_to_end(key)
            while len(self._cache) * 4 * self.views * self.dimensions > _CACHE_BYTES:
                self._cache.popitem(last=False)
        rows = unit_rows(np.array([vectors[key] for key in keys], np.float32).reshape(-1, self.dimensions))
        return rows.reshape(len(texts), self.views * self.dimensions)

    def _digest(self, weights: list[str], tokenizer: str) -> str:
        return digest_of([*weights, *self._shape], tokenizer, self._poolings, self._max_tokens, self._lower)

    def _tokens(self, text: str) -> bytes:
        text = self._opening(text)
        return np.array(self._tokenizer.encode(text.lower() if self._lower else text).ids, np.int64).tobytes()

    def _run(self, tokens: bytes) -> Vectors:
        ids = np.frombuffer(tokens, np.int64)[None]
        if not ids.size:
            return np.zeros(self.views * self.dimensions, np.float32)
        feed = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
            "position_ids": np.arange(ids.size, dtype=np.int64)[None],
        }
        outputs = self._session.run(None, {name: feed[name] for name in self._inputs})
        last, *inner = (states.reshape(ids.size, -1) for states in outputs[: self.views])
        views = [inner[0].mean(axis=0), inner[1][:_OPENING][ids.size > 1 :].mean(axis=0)] if inner else []
        return np.concatenate([*(_POOLINGS[mode](last) for mode in self._poolings), *views])


def _poolings(files: Files) -> list[str]:
    """The poolings that the model was trained with; the mean if it does not say."""
    modules = files.modules()
    if others := set(modules) - {"Transformer", "Pooling", "Normalize"}:
        raise ValueError(f"it has a {min(others)} module, which streamclf cannot run. Choose another model.")
    if "Pooling" not in modules:
        return ["mean"]
    config = files.json(f"{modules['Pooling']}/config.json")
    flagged = [mode for mode in _POOLINGS if config.get(f"pooling_mode_{_FLAGS.get(mode, mode)}")]
    named = config.get("pooling_mode", flagged)
    modes = [named] if isinstance(named, str) else list(named)
    if not modes or set(modes) - set(_POOLINGS):
        raise ValueError(f"its pooling is none of {', '.join(_POOLINGS)}. Choose another model.")
    return modes


def _max_tokens(files: Files) -> int:
    limit: int = files.json("sentence_bert_config.json").get("max_seq_length") or min(
        files.json("tokenizer_config.json").get("model_max_length", 512),
        files.json("config.json").get("max_position_embeddings", 512),
    )
    return limit
