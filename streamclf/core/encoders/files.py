"""Finding an encoder's files: in a folder, in Hugging Face's local cache, or on the hub."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import huggingface_hub

_CONFIGS = ["*config.json", "modules.json", "*tokenizer.json"]
_GRAPHS = ["onnx/model.onnx", "model.onnx"]


class Files(NamedTuple):
    """One encoder, in the layout of sentence-transformers or of Model2Vec."""

    root: Path
    revision: str = ""  # Its commit, if it came from the hub.

    def json(self, name: str) -> Any:
        """A JSON file's content; empty if the encoder has no such file."""
        path = self.root / name
        return json.loads(path.read_bytes()) if path.exists() else {}

    def modules(self) -> dict[str, str]:
        """The folder of each kind of sentence-transformers module."""
        return {module["type"].rpartition(".")[2]: module["path"] for module in self.json("modules.json")}

    def tokenizer(self) -> Path:
        return self.root / self.modules().get("StaticEmbedding", "") / "tokenizer.json"

    def weights(self) -> Path | None:
        return next((path for name in self.weight_names() if (path := self.root / name).exists()), None)

    def weight_names(self) -> list[str]:
        """The files that could hold the weights, best first."""
        if self.is_static():
            return [Path(self.modules().get("StaticEmbedding", ""), "model.safetensors").as_posix()]
        return ["model.safetensors", *_GRAPHS] if self._is_plain_bert() else _GRAPHS

    def is_static(self) -> bool:
        """Whether it is a table of token vectors. A transformer names its architecture, or comes as a graph."""
        architecture = self.json("config.json").get("model_type")
        if "StaticEmbedding" in self.modules() or architecture == "model2vec":
            return True
        return architecture is None and not any((self.root / name).exists() for name in _GRAPHS)

    def _is_plain_bert(self) -> bool:
        """Whether config.json describes the very network that the module `bert` builds."""
        config = self.json("config.json")
        positions = config.get("position_embedding_type", "absolute")
        return (config.get("model_type"), config.get("hidden_act"), positions) == ("bert", "gelu", "absolute")


def locate(name: str, revision: str) -> Files:
    """`name` is a folder, or else a model on Hugging Face. What was downloaded once is found without asking the hub.

    The newest revision stands in for one that is gone, so the caller must check the digest.
    """
    if (folder := Path(name).expanduser()).is_dir():
        return Files(folder.resolve())
    try:
        if revision:
            with suppress(OSError):
                return _from_hub(name, revision)
        return _from_hub(name, None)
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise OSError(f"it is not a folder, and Hugging Face did not serve it ({cause})") from error


def _from_hub(name: str, revision: str | None) -> Files:
    for config in ("modules.json", "config.json"):
        if isinstance(cached := huggingface_hub.try_to_load_from_cache(name, config, revision=revision), str):
            files = Files(Path(cached).parent, Path(cached).parent.name)
            if files.weights() and files.tokenizer().exists():
                return files
    root = Path(huggingface_hub.snapshot_download(name, revision=revision, allow_patterns=_CONFIGS))
    files = Files(root, root.name)
    for weights in files.weight_names():
        if not files.weights():
            huggingface_hub.snapshot_download(name, revision=files.revision, allow_patterns=f"{weights}*")
    return files
