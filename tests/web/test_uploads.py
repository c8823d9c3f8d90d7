"""One caller's uploads do not hold up another's."""

import bz2
import gzip
import lzma
import socket
import threading
from contextlib import contextmanager

import pytest

from streamclf.web import uploads
from tests.servers import eventually

SMALL = b"text,label\nmy card,billing\nmy parcel,shipping\n"
CHECK = "/v1/models/default/files/check"


@pytest.fixture
def endless(monkeypatch):
    """Files named `endless.csv` never end. Gives the set of those that are being read."""
    open_table, reading, ended = uploads.open_table, set(), threading.Event()

    def rows():
        while not ended.wait(0.01):
            yield 2, ["a text", "a label"]

    @contextmanager
    def opening(path, layout):
        with open_table(path, layout) as table:
            if path.endswith("endless.csv"):
                table.rows = rows()
                reading.add(path)
            try:
                yield table
            finally:
                reading.discard(path)

    monkeypatch.setattr(uploads, "open_table", opening)
    yield reading
    ended.set()


def test_uploads_wait_only_for_their_own_caller_and_stop_when_it_leaves(http, client, key_for, endless):
    client.configure()
    head = f"POST {CHECK}?name=endless.csv HTTP/1.1\r\nHost: x\r\nContent-Length: {len(SMALL)}\r\n"
    request = f"{head}Authorization: {key_for('*', 'predict')['Authorization']}\r\n\r\n".encode() + SMALL
    senders = [socket.create_connection((http.base_url.host, http.base_url.port)) for _ in range(4)]
    for sender in senders:
        sender.sendall(request)
    eventually(lambda: len(endless) == 2)

    assert http.post(CHECK, params={"name": "small.csv"}, content=SMALL, timeout=10).json()["rows"] == 2
    assert len(endless) == 2

    for sender in senders:
        sender.close()
    eventually(lambda: not endless)


@pytest.mark.parametrize("packer", [gzip, bz2, lzma])
def test_the_limit_holds_for_the_unpacked_file(packer, http, monkeypatch):
    monkeypatch.setattr(uploads, "MAX_FILE_BYTES", 10_000)
    fitting, larger = (
        http.post(CHECK, params={"name": "a.csv.gz"}, content=packer.compress(SMALL + b"more,billing\n" * rows))
        for rows in (700, 800)
    )
    assert fitting.json()["rows"] == 702
    assert larger.json()["code"] == "too_large"
