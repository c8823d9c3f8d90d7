"""Sentence vectors from a pretrained model in the sentence-transformers layout, on ONNX Runtime.

Each text runs alone, unpadded, on one thread. So its vector has the same bits whatever else is in the batch and
however many cores the machine has, which is what lets replicas agree. Cores are shared out between texts instead.
"""

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from streamclf.compiled import Singles
from streamclf.errors import InputError, StreamclfError

try:
    import huggingface_hub
    import onnxruntime
    from tokenizers import Tokenizer, Truncation

    from streamclf.encoders import bert
except ModuleNotFoundError as error:
    raise StreamclfError(f"An encoder needs {error.name}. Install it with: pip install 'streamclf[encoder]'") from None


_CHARACTERS_PER_TOKEN = 32  # Far above any real text's, so that a megabyte is not tokenised for its first page.
_THREADS = min(8, os.cpu_count() or 1)  # A container sees all of its host's cores, and each thread takes memory.
_POOLINGS: dict[str, Callable[[Singles], Singles]] = {
    "cls": lambda states: states[0],
    "max": lambda states: states.max(axis=0),
    "mean": lambda states: states.mean(axis=0),
    "mean_sqrt_len_tokens": lambda states: states.sum(axis=0) / len(states) ** 0.5,
    "lasttoken": lambda states: states[-1],
}
_FLAGS = {"cls": "cls_token", "max": "max_tokens", "mean": "mean_tokens"}  # A config names its mode or sets a flag.


class Encoder:
    """Turns texts into unit vectors. `name` is a folder, or else a model on Hugging Face, downloaded once."""

    def __init__(self, name: str) -> None:
        try:
            files = _Files(name)
            self._poolings = _poolings(files)
            self._tokenizer, self._max_tokens = _tokenizer(files)
            self._lower = bool(files.json("sentence_bert_config.json").get("do_lower_case"))
            self._session, network = _session(files)
            self._inputs = [wanted.name for wanted in self._session.get_inputs()]
            self.dimensions = len(self._encode_one("a"))
        except Exception as error:  # The libraries below raise types of their own, some of them plain Exception.
            cause = " ".join(str(error).split())
            raise InputError(f"Cannot load the encoder {name!r}: {cause}", "bad_encoder") from error
        vocabulary = _sha256(files.path("tokenizer.json"))
        recipe = [network, vocabulary, self._poolings, self._max_tokens, self._lower]
        self.digest = hashlib.sha256(json.dumps(recipe).encode()).hexdigest()[:32]

    def encode(self, texts: Sequence[str]) -> Singles:
        """One row a text, (texts, dimensions). A text is read up to the model's own limit of tokens."""
        if len(texts) < 2:
            rows = [self._encode_one(text) for text in texts]
        else:
            with ThreadPoolExecutor(_THREADS) as pool:  # No thread outlives the call: workers fork.
                rows = list(pool.map(self._encode_one, texts))
        return np.array(rows, np.float32).reshape(len(texts), self.dimensions)

    def _encode_one(self, text: str) -> Singles:
        text = text[: self._max_tokens * _CHARACTERS_PER_TOKEN].encode(errors="replace").decode()
        ids = np.array([self._tokenizer.encode(text.lower() if self._lower else text).ids], np.int64)
        feed = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
            "position_ids": np.arange(ids.size, dtype=np.int64)[None],
        }
        states = self._session.run(None, {name: feed[name] for name in self._inputs})[0].reshape(ids.size, -1)
        vector: Singles = np.concatenate([_POOLINGS[mode](states) for mode in self._poolings])
        return vector / max(float(np.sqrt(np.square(vector).sum())), 1e-12)


class _Files:
    """The files of one model. A downloaded model is found again without asking the hub, so it never changes."""

    _CONFIGS = ("*config.json", "modules.json", "tokenizer.json")

    def __init__(self, name: str) -> None:
        folder = Path(name).expanduser()
        self._root = folder if folder.is_dir() else self._download(name)

    def _download(self, name: str) -> Path:
        try:
            cached = huggingface_hub.try_to_load_from_cache(name, "modules.json")
            if isinstance(cached, str):
                self._root = Path(cached).parent
                if self.network() and self.path("tokenizer.json").exists():
                    return self._root
            self._root = Path(huggingface_hub.snapshot_download(name, allow_patterns=list(self._CONFIGS)))
        except (OSError, ValueError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise OSError(f"it is not a folder, and Hugging Face did not serve it ({cause})") from error
        for candidate in self._candidates():
            if not self.network():
                huggingface_hub.snapshot_download(name, revision=self._root.name, allow_patterns=f"{candidate}*")
        return self._root

    def path(self, name: str) -> Path:
        return self._root / name

    def json(self, name: str) -> Any:
        """A JSON file's content; empty if the model has no such file."""
        return json.loads(self.path(name).read_bytes()) if self.path(name).exists() else {}

    def network(self) -> Path | None:
        return next((path for path in map(self.path, self._candidates()) if path.exists()), None)

    def _candidates(self) -> list[str]:
        weights = ["model.safetensors"] if bert.is_plain_bert(self.json("config.json")) else []
        return [*weights, "onnx/model.onnx", "model.onnx"]


def _poolings(files: _Files) -> list[str]:
    """The poolings that the model was trained with; the mean if it does not say."""
    modes = ["mean"]
    for module in files.json("modules.json"):
        kind = module["type"].rpartition(".")[2]
        if kind == "Pooling":
            config = files.json(f"{module['path']}/config.json")
            flagged = [mode for mode in _POOLINGS if config.get(f"pooling_mode_{_FLAGS.get(mode, mode)}")]
            named = config.get("pooling_mode", flagged)
            modes = [named] if isinstance(named, str) else named
            if not modes or set(modes) - set(_POOLINGS):
                raise ValueError(f"its pooling is none of {', '.join(_POOLINGS)}. Choose another model.")
        elif kind not in ("Transformer", "Normalize"):
            raise ValueError(f"it has a {kind} module, which streamclf cannot run. Choose another model.")
    return modes


def _tokenizer(files: _Files) -> tuple[Any, int]:
    if not files.path("tokenizer.json").exists():
        raise ValueError("it has no tokenizer.json. Name a sentence-transformers model.")
    limit = files.json("sentence_bert_config.json").get("max_seq_length") or min(
        files.json("tokenizer_config.json").get("model_max_length", 512),
        files.json("config.json").get("max_position_embeddings", 512),
    )
    tokenizer = Tokenizer.from_file(str(files.path("tokenizer.json")))
    tokenizer.padding, tokenizer.truncation = None, Truncation(max_length=limit)
    return tokenizer.compile(), limit


def _session(files: _Files) -> tuple[Any, list[object]]:
    """The network, and what identifies it."""
    path = files.network()
    if path is None:
        raise ValueError("it has neither BERT weights in model.safetensors nor onnx/model.onnx. Export it to ONNX.")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4  # Its errors reach us as exceptions.
    identity: list[object] = [_sha256(part) for part in sorted(path.parent.glob(f"{path.name}*"))]
    if path.suffix == ".onnx":
        return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"]), identity
    shape = bert.Shape.of(files.json("config.json"))
    return bert.open_session(path, shape, options), [*identity, *shape]


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
