import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import pytest

from streamclf import InputError
from streamclf.core.encoders import open_encoder
from streamclf.core.encoders.files import locate
from streamclf.settings import Settings
from tests.encoders.folders import MINILM, TABLE, TOKENIZER, encoder_at, from_hub, lookup_model

DIGEST_IN_VERSION_0_1 = "c117b606f9906f4acc8971167a2bec87"  # Of MINILM.


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A stand-in for the hub: a list of folders, one a commit. Nothing is cached."""
    commits = []

    def download(name, revision, allow_patterns):
        for folder in reversed(commits):
            if revision in (None, Path(folder).name):
                return folder
        raise FileNotFoundError(f"No revision {revision}")

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    return commits


def run(script, *arguments):
    environment = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name}
    return subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, env=environment)


def test_the_stored_revision_is_fetched_after_the_hub_has_moved_on(hub, tmp_path):
    hub.append(lookup_model(tmp_path / "first"))
    _, stored = open_encoder(Settings(encoder="someone/encoder"))
    assert stored.encoder_revision == "first"
    hub.append(lookup_model(tmp_path / "second", table=-TABLE))
    encoder, settings = open_encoder(stored)
    assert (encoder.encode(["red"]).tolist(), settings) == ([[1, 0, 0]], stored)

    del hub[0]
    with pytest.raises(InputError, match="not the one that this model learnt with"):
        open_encoder(stored)
    hub.append(lookup_model(tmp_path / "third"))
    assert open_encoder(stored)[1] == stored


def test_the_same_encoder_is_accepted_from_anywhere_however_it_is_written(tmp_path):
    _, stored = open_encoder(Settings(encoder=lookup_model(tmp_path / "old")))
    moved = lookup_model(tmp_path / "new")
    (tmp_path / "new/tokenizer.json").write_text(json.dumps(TOKENIZER, indent="\t", sort_keys=True))
    assert open_encoder(stored.changed(encoder=moved))[0].encode(["red"]).tolist() == [[1, 0, 0]]

    (tmp_path / "new/tokenizer.json").write_text(json.dumps(TOKENIZER | {"normalizer": {"type": "Lowercase"}}))
    with pytest.raises(InputError, match="not the one"):
        open_encoder(stored.changed(encoder=moved))


def test_a_digest_of_version_0_1_is_recognised_even_after_white_space_has_changed(tmp_path):
    from_hub(MINILM)
    _, settings = open_encoder(Settings(encoder=MINILM, encoder_digest=DIGEST_IN_VERSION_0_1))
    assert (settings.encoder_digest, len(settings.encoder_revision)) == (DIGEST_IN_VERSION_0_1, 40)
    shutil.copytree(locate(MINILM, "").root, tmp_path, dirs_exist_ok=True)
    tokenizer = tmp_path / "tokenizer.json"
    tokenizer.write_text(json.dumps(json.loads(tokenizer.read_bytes()), indent=3))
    assert encoder_at(tmp_path, encoder_digest=DIGEST_IN_VERSION_0_1).dimensions == 384


def test_a_downloaded_encoder_loads_without_the_hub(monkeypatch):
    from_hub(MINILM)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", None)
    encoder, stored = open_encoder(Settings(encoder=MINILM))
    assert open_encoder(stored)[0] is encoder


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent.*not a folder"):
        encoder_at(tmp_path / "absent")


def test_telemetry_is_off_before_onnx_runtime_loads_and_its_absence_names_the_extra(tmp_path):
    script = """
import os, sys

class Refuse:
    def find_spec(self, name, *_):
        if name == "onnxruntime":
            print(os.environ.get("ORT_DISABLE_TELEMETRY"))
            raise ModuleNotFoundError(name=name)

sys.meta_path.insert(0, Refuse())
from streamclf.core.encoders import open_encoder
from streamclf.settings import Settings
open_encoder(Settings(encoder=sys.argv[1]))
"""
    result = run(script, lookup_model(tmp_path))
    assert result.stdout == "1\n"
    assert "needs onnxruntime. Install it with: pip install 'streamclf[encoder]'" in result.stderr
