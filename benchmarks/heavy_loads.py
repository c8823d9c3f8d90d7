"""The worst that one key can send within the stated limits. Each load prepares its models and returns its requests."""

import gzip
import json
from collections.abc import Callable
from typing import NamedTuple

import httpx

from benchmarks import traffic

MODELS = [f"heavy-{number}" for number in range(8)]


class Sent(NamedTuple):
    """A request that one connection sends again and again. If it `leaves`, it does not wait for the answer."""

    model: str
    route: str
    body: bytes = b""
    method: str = "POST"
    leaves: bool = False


def _json(content: object) -> bytes:
    return json.dumps(content, separators=(",", ":")).encode()


def _lessons(count: int, words: int = 12) -> list[dict[str, str]]:
    pairs = zip(*traffic.take(traffic.endless(words), count), strict=True)
    return [{"text": text, "label": label, "id": str(number)} for number, (text, label) in enumerate(pairs)]


def _teach(http: httpx.Client, models: list[str], count: int) -> None:
    body = _json(_lessons(count))
    for model in models:
        http.post(f"/v1/models/{model}/learn", content=body).raise_for_status()


def _to_each(route: str, body: bytes = b"", models: list[str] = MODELS, **more: str | bool) -> list[Sent]:
    return [Sent(model, route, body, **more) for model in models]


def misspelt_labels(http: httpx.Client) -> list[Sent]:
    allowed = [f"department of topic {number}" for number in range(924)]
    for model in MODELS:
        http.patch(f"/v1/models/{model}/settings", json={"allowed_labels": allowed}).raise_for_status()
    return _to_each("learn", _json([{"text": "a", "label": f"departement of {number}"} for number in range(5000)]))


def erasures(http: httpx.Client) -> list[Sent]:
    _teach(http, MODELS[:2], 10_000)
    return _to_each("erase", _json([{"id": number} for number in range(200)]), MODELS[:2])


def single_edits(http: httpx.Client) -> list[Sent]:
    _teach(http, MODELS, 2000)
    return _to_each(
        "relabel", _json([{"id": number % 2000, "label": f"label{number % 7}"} for number in range(50_000)])
    )


def rebuilds(http: httpx.Client) -> list[Sent]:
    _teach(http, MODELS, 3000)
    return _to_each("rebuild", _json([{"settings": {"method": "knn"}}] * 20))


def abandoned_gzip_uploads(http: httpx.Client) -> list[Sent]:
    _teach(http, MODELS[:1], 100)
    body = gzip.compress(b"text\n" + b"my card was declined\n" * 20_000_000, 6)  # About 1 MB.
    return _to_each('files/predict?name=rows.csv.gz&layout={"labelled":false}', body, MODELS[:1] * 4, leaves=True)


def large_uploads(http: httpx.Client) -> list[Sent]:
    rows = "".join(f"{lesson['text']},{lesson['label']}\n" for lesson in _lessons(10_000))
    return _to_each("files/learn?name=rows.csv&source=file", ("text,label\n" + rows * 30).encode())


def full_batches_of_labels(http: httpx.Client) -> list[Sent]:
    return _to_each("learn", _json([lesson | {"id": None} for lesson in _lessons(10_000)] * 10))


def full_batches_of_requests(http: httpx.Client) -> list[Sent]:
    _teach(http, MODELS, 1000)
    return _to_each("predict", _json([{"text": lesson["text"]} for lesson in _lessons(1000)] * 100))


def full_batches_of_vectors(http: httpx.Client) -> list[Sent]:
    vectors = [[(row * column) % 97 / 97 + 0.01 for column in range(4096)] for row in range(20)]
    rounded = [{"vector": [round(x, 2) for x in vector], "label": row % 5} for row, vector in enumerate(vectors)]
    return _to_each("learn", _json(rounded * 70))


def refused_bodies(http: httpx.Client) -> list[Sent]:
    vector = b'{"vector":[' + b"0.5," * 7_500_000 + b"0]}"
    matrix = _json({"vector": [[0.5] * 5000] * 1500})
    bodies = [vector, matrix, _json([{"text": 1}] * 100_000)]
    return [Sent(model, "learn", body) for model in MODELS[:3] for body in bodies]


def explanations(http: httpx.Client) -> list[Sent]:
    _teach(http, MODELS, 2000)
    longest = {"text": _lessons(1, words=120_000)[0]["text"][: 1 << 20], "explain": True}
    many = [{"text": lesson["text"], "explain": True} for lesson in _lessons(1000)] * 10
    return _to_each("predict", _json([longest] * 10), MODELS[:4]) + _to_each("predict", _json(many), MODELS[4:])


def searches(http: httpx.Client) -> list[Sent]:
    _teach(http, MODELS[:2], 20_000)
    routes = ["examples?words=w1&limit=1000", "suspects?limit=1000"] * 8
    return [sent for route in routes for sent in _to_each(route, models=MODELS[:2], method="GET")]


def huge_settings(http: httpx.Client) -> list[Sent]:
    return _to_each("settings", _json({f"thresholds.{number:080}": 0.5 for number in range(10_000)}), method="PATCH")


def many_connections(http: httpx.Client) -> list[Sent]:
    _teach(http, MODELS, 100)
    return (_to_each("predict", _json({"text": "w1 w2"})) + _to_each("status", method="GET")) * 32


LOADS: dict[str, Callable[[httpx.Client], list[Sent]]] = {
    load.__name__: load
    for load in (
        misspelt_labels,
        erasures,
        single_edits,
        rebuilds,
        abandoned_gzip_uploads,
        large_uploads,
        full_batches_of_labels,
        full_batches_of_requests,
        full_batches_of_vectors,
        refused_bodies,
        explanations,
        searches,
        huge_settings,
        many_connections,
    )
}
