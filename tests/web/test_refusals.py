"""Bad input is refused with its cause, and leaves nothing behind."""

import gc
import json
import re
import tracemalloc

import pytest

from streamclf import Classifier, InputError
from tests.servers import eventually
from tests.service import command

HALF = "a\udc80"  # Both a lone surrogate, and what Python makes of an argument that is not UTF-8.
MODEL = "/v1/models/default"

BODIES = [
    {"text": "t", "label": "l", "id": "i", "source": "s", "to": "t", "via": "sample", "reply": "r", "other": "o"},
    {"tokens": ["t"], "labels": ["l"]},
    {"fields": {"name": "value"}, "label": "l", "explain": True},
    {"request": "1-1", "label": "l", "source": "s", "prefer": "request"},
    {"search": {"label": "l", "source": "s", "words": "w", "id": "i"}},
    {"settings": {"thresholds": {"l": 0.5}, "allowed_labels": ["l"], "method": "bayes"}},
    {"snapshot": "s"},
    {"drop": "d"},
    {"thresholds.l": 0.5, "thresholds": {"m": 0.5}, "allowed_labels": ["billing", "l"], "drift": "follow"},
    {"thresholds.l": None},
    {"thresholds": "l=0.5", "allowed_labels": "billing,l"},
    {"pattern": "p", "can": ["predict"], "name": "n"},
    {"holding": "h"},
    {"first": "f", "skipped": ["s"]},
    {"token": "t"},
]


def spoilt(body):
    """The body as JSON, once for each name and string in it, which then ends in half an emoji."""
    text = json.dumps(body)
    return [text[: string.end() - 1] + "\\udc80" + text[string.end() - 1 :] for string in re.finditer(r'"[^"]*"', text)]


def test_a_lone_surrogate_anywhere_in_a_body_is_never_a_server_error(http, trained):
    described = http.get("/openapi.json").json()["paths"]
    items = [path for path, methods in described.items() if "{model}" in path and "post" in methods]
    others = [("PATCH", f"{MODEL}/settings"), ("POST", "/v1/keys"), ("POST", "/session")]
    others += [("POST", f"{MODEL}/reviewers/me/claim"), ("PUT", f"{MODEL}/reviewers/me/decisions/1-1")]
    bodies = [each for body in BODIES for each in spoilt(body)]
    for path in items:
        assert len(http.post(path.format(model="default"), content=f"[{','.join(bodies)}]").json()) == len(bodies)
    for method, path in others:
        for body in bodies:
            assert http.request(method, path, content=body).status_code < 500, (path, body)
    assert trained.predict("my card").learned >= 8


@pytest.mark.parametrize("route", ["check", "learn", "predict"])
def test_a_lone_surrogate_in_an_upload_is_never_a_server_error(http, trained, route):
    where = {"name": "a.jsonl", "source": "s", "layout": json.dumps({"labelled": route != "predict"})}
    for record in spoilt({"text": "my card", "label": "billing", "id": "1", "more": {"a": "b"}}):
        assert http.post(f"{MODEL}/files/{route}", params=where, content=record).status_code < 500, record


def test_a_lone_surrogate_is_named_by_the_library_the_client_and_the_commands(redis_url, trained):
    for call in (
        lambda: Classifier(thresholds={HALF: 0.5}),
        lambda: Classifier(allowed_labels=[HALF]),
        lambda: trained.configure(**{f"thresholds.{HALF}": 0.5}),
        lambda: trained.dismiss(HALF),
        lambda: trained.rebuild(allowed_labels=[HALF]),
        lambda: trained.examples(words=HALF),
        lambda: next(trained.predictions(HALF)),
    ):
        with pytest.raises(InputError, match=r"surrogate|UTF-8"):
            call()
    for words in (
        ["config", f"thresholds.{HALF}=0.5"],
        ["keys", "create", "--model", "*", "--can", "predict", "--name", HALF],
        ["keys", "revoke", HALF],
        ["forget", "--source", HALF],
    ):
        assert re.search("surrogate|UTF-8", command(redis_url, *words, check=False).stderr), words


NUMBERS = "0.5," * 500_000 + "0"


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("predict", f'{{"vector": [{NUMBERS}]}}'),
        ("predict", json.dumps({"vector": [[0.5] * 5000] * 100})),
        ("learn", f'[{{"text": "{NUMBERS}", "label": "a"}}, {{"tokens": {[[0.5] * 5000] * 100}}}]'),
        ("learn", f'{{"vector": [{NUMBERS}'),
        ("predict", f"[{NUMBERS}]"),
        ("erase", f'{{"vector": [{NUMBERS}]}}'),
    ],
    ids=["vector", "matrix", "items", "json", "count", "unknown model"],
)
def test_a_refused_body_is_freed_without_a_garbage_collection(http, route, body):
    content = body.encode()
    http.post(f"{MODEL}/{route}", content=b"[0]")
    gc.disable()
    tracemalloc.start()
    try:
        assert "rejected" in http.post(f"{MODEL}/{route}", content=content).text
        eventually(lambda: tracemalloc.get_traced_memory()[0] < len(content) / 2, timeout=2)
    finally:
        tracemalloc.stop()
        gc.enable()
