"""A served model of tags takes vectors and an encoder."""

import json

from streamclf.worker import Worker
from tests.encoders.folders import lookup_model
from tests.service import command


def test_tags_are_learnt_from_a_file_of_vectors(redis_url, client, worker, tmp_path):
    corners = {(1, 0, 0): ["a"], (0, 1, 0): ["b"], (1, 1, 0): ["a", "b"], (0, 0, 1): []}
    rows = [{"vector": [*corner, n / 500], "tags": tags} for n in range(50) for corner, tags in corners.items()]
    (path := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    command(redis_url, "train", str(path), "--method", "tags")
    answers = client.send("predict", [{"vector": [*corner, 0.05]} for corner in corners])
    assert [sorted(answer["labels"]) for answer in answers] == list(corners.values())


def test_a_model_of_tags_is_served_with_its_encoder(redis_url, client, tmp_path):
    client.configure(method="tags", encoder=str(lookup_model(tmp_path)))
    with Worker(redis_url).running():
        client.learn_many(["card declined", "parcel late"] * 20, [["billing"], ["shipping"]] * 20)
        assert client.wait().dimensions > 0
        assert client.predict("card declined").labels == ["billing"]
