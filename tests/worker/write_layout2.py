"""Makes layout2.json.gz. Run it with version 0.2.0 installed:  python -m tests.worker.write_layout2 FILE"""

import base64
import contextlib
import gzip
import json
import socket
import sys
import tempfile
from pathlib import Path

import msgspec

from streamclf import Client
from streamclf.models import Model
from streamclf.worker import Worker
from tests.encoders.folders import lookup_model
from tests.servers import RedisServer
from tests.service import PROBES, command, examples, key, train

SECRET = "Wilhelmina Quixley wants a refund on her card"
COLOURS = ["red", "green", "red blue", "green blue", "blue red red", "blue green green"]
FIRST, DROPPED, ANAS, BOBS, LAST = (examples(30, seed) for seed in range(5))


def edit(client, raw, url):
    """An erasure, a drop, a forgetting and a rebuild, which a later replay has to pass. Returns the forgetting."""
    client.learn_many([SECRET, *FIRST[0]], ["billing", *FIRST[1]], ids=range(31))
    client.erase(id=0)
    client.learn_many(*ANAS, source="ana")
    dropped = train(raw, *DROPPED, client.model)
    command(url, "rollback", "--model", client.model, "--drop", f"{dropped[0]}..{dropped[-1]}")
    client.learn_many(*BOBS, source="bob")
    [forgotten] = client.send("train", [{"op": "forget", "source": "bob"}])
    client.rebuild(capacity=1000, switch=True)
    client.learn_many(*LAST)
    return forgotten["entry"]


def write(server, raw):
    stored = {"forgettings": {}, "models": {}}
    with Worker(server.url, "*").running():
        for name, settings in ("default", {"precision": 0.8}), ("tags", {"method": "tags"}):
            with Client(server.url, name) as client:
                client.configure(**settings)
                stored["forgettings"][name] = edit(client, raw, server.url)
                client.predict("my parcel is late", id="asked")
        with Client(server.url, "colours") as client:
            client.configure(encoder=lookup_model(Path("encoder")))
            [empty] = client.status().snapshots
            client.learn_many(COLOURS, ["wrong"] * 6)
            client.rollback(empty.name)
            client.learn_many(COLOURS, ["r", "g"] * 3, ids=range(6), wait=True)
    # Version 0.2.0 ignores `merge`. The forgetting is applied by the export below, and its job is left waiting.
    raw.xadd(key("train", "colours"), {"text": "blue", "label": "b", "source": "cy"})
    raw.xadd(key("train", "colours"), {"text": "blue blue", "label": "navy"})
    raw.xadd(key("train", "colours"), {"op": "rename", "label": "navy", "to": "g", "merge": "false"})
    raw.xadd(key("train", "colours"), {"op": "forget", "source": "cy", "reply": "me"})
    for name in "default", "tags", "colours":
        command(server.url, "export", "--model", name, "model.sclf")
        model = Model.load("model.sclf")
        stored["models"][name] = {
            "examples": [[each.text, each.label, each.id, each.source] for each in model.examples()],
            "settings": msgspec.to_builtins(model.settings),
            "learned": model.learned,
            "answers": list(model.predict_many(COLOURS if name == "colours" else PROBES).labels),
        }
    stored["keys"] = {
        name.decode(): base64.b64encode(raw.dump(name)).decode() for name in raw.scan_iter() if raw.ttl(name) < 0
    }
    files = {file.name: base64.b64encode(file.read_bytes()).decode() for file in Path("encoder").iterdir()}
    return stored | {"encoder": files}


if __name__ == "__main__":
    file, socket.gethostname = Path(sys.argv[1]).resolve(), lambda: "host"  # It names the workers.
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), RedisServer(folder) as server:
        file.write_bytes(gzip.compress(json.dumps(write(server, server.connect())).encode(), mtime=0))
