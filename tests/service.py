"""Shared by tests of the running service: made-up traffic, plain-client helpers, worker processes, a faulty wire."""

import io
import json
import os
import random
import socket
import subprocess
import sys
import threading
from contextlib import suppress

import msgpack

from streamclf.client.items import prediction
from streamclf.models import Classifier
from streamclf.store.connection.link import ThreadedLink
from streamclf.store.connection.server import Server
from tests.servers import eventually

TOPICS = {
    "billing": ["card", "invoice", "refund", "charged", "payment", "退款"],
    "shipping": ["parcel", "courier", "late", "tracking", "address", "快递"],
    "account": ["password", "login", "locked", "email", "profile", "密码"],
}
FILLER = ["my", "the", "again", "please", "why", "help", "today", "still"]


def key(name, model="default"):
    return f"streamclf:{{{model}}}:{name}"


def examples(count, seed=0):
    """Texts and labels, noisy enough that every example moves the model."""
    rng = random.Random(seed)
    labels = rng.choices(list(TOPICS), k=count)
    anything = FILLER + [word for words in TOPICS.values() for word in words]
    return [" ".join(rng.choices(TOPICS[label], k=2) + rng.choices(anything, k=3)) for label in labels], labels


PROBES = examples(30, seed=99)[0]


def trained(*batches):
    """The oracle: a model in this process, given the same examples."""
    model = Classifier()
    for texts, labels in batches:
        model.learn_many(texts, labels)
    return model


def saved(model):
    model.write(content := io.BytesIO())
    return content.getvalue()


def assert_serves(client, model):
    """The probes are no traffic, which the served model would observe."""
    outcomes = client.send("predict", [{"text": text, "counted": False} for text in PROBES])
    answers, expected = list(map(prediction, outcomes)), model.predict_many(PROBES)
    assert {answer.learned for answer in answers} == {model.learned}
    assert [(each.label, each.confidence) for each in answers] == [(each.label, each.confidence) for each in expected]


def train(raw, texts, labels, model="default"):
    """Send plain entries, and return their ids."""
    with raw.pipeline(transaction=False) as pipeline:
        for text, label in zip(texts, labels, strict=True):
            pipeline.xadd(key("train", model), {"text": text, "label": label})
        return [entry.decode() for entry in pipeline.execute()]


def ask(raw, texts, model="default"):
    with raw.pipeline(transaction=False) as pipeline:
        for text in texts:
            pipeline.xadd(key("predict", model), {"text": text})
        return [entry.decode() for entry in pipeline.execute()]


def read(raw, stream, at_least=0, model="default"):
    """A stream's entries, once it has enough: a dict of text for plain fields, else what the msgpack holds."""
    eventually(lambda: raw.xlen(key(stream, model)) >= at_least)
    return [
        msgpack.unpackb(fields[b"msgpack"])
        if b"msgpack" in fields
        else {name.decode(): value.decode() for name, value in fields.items()}
        for _, fields in raw.xrange(key(stream, model))
    ]


def link(url, model="default"):
    return ThreadedLink(Server(url, model))


def command(url, *arguments, check=True):
    """Run `streamclf` in this process."""
    from click.testing import CliRunner

    from streamclf.cli import main

    result = CliRunner().invoke(main, [*map(str, arguments), "--redis-url", url], catch_exceptions=False)
    assert not check or result.exit_code == 0, result.output
    return json.loads(result.stdout) if "--json" in arguments else result


class WorkerProcess(subprocess.Popen):
    """`streamclf worker`, logging to a file."""

    def __init__(self, url, log, *arguments):
        self.log = log
        with log.open("ab") as file:
            environment = os.environ | {"STREAMCLF_REDIS_URL": url}
            super().__init__([sys.executable, "-m", "streamclf", "worker", *arguments], stderr=file, env=environment)

    def serving(self):
        eventually(lambda: self.poll() is not None or "Serving" in self.log.read_text(), timeout=180)
        assert self.poll() is None, self.log.read_text()
        return self

    def __exit__(self, *error):
        self.kill()
        self.wait()


class LossyProxy:
    """Forwards to a test's Redis. After `lose_reply(marker)`, the next command that holds the marker runs, but the
    connection is cut in place of its reply. `rewrite` maps bytes in replies to others of the same length."""

    def __init__(self, port, rewrite=None):
        self._rewrite = rewrite or {}
        self.port, self._marker, self.lost = port, None, 0
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"redis://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def lose_reply(self, marker, *, in_reply=False):
        self._marker = (marker, in_reply)

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                far, doomed = socket.create_connection(("127.0.0.1", self.port)), threading.Event()
                for source, sink, is_reply in (near, far, False), (far, near, True):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pump, args=(source, sink, is_reply, doomed), daemon=True).start()

    def _pump(self, source, sink, is_reply, doomed):
        with source, suppress(OSError):
            while data := source.recv(1 << 20):
                if (armed := self._marker) and armed[1] == is_reply and armed[0] in data:
                    doomed.set()
                if is_reply and doomed.is_set():
                    if not data.startswith(b"-NOSCRIPT"):
                        self._marker, self.lost = None, self.lost + 1
                        break
                    doomed.clear()
                for old, new in self._rewrite.items() if is_reply else ():
                    data = data.replace(old, new)
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
