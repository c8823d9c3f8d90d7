"""The list of what was done to a model, and renaming without merging."""

from streamclf.worker import Worker


def rename(client, label, to, **fields):
    return client.send("train", [{"op": "rename", "label": label, "to": to, **fields}])[0]


def test_each_operation_is_listed_once_and_holds_no_text(client, worker, redis_url):
    with Worker(redis_url).running():
        client.learn_many(["one", "two", "three", "four", "five"], list("abcdd"), ids=range(5), source="ana")
        client.send("train", [{"op": "rename", "label": "a", "to": "x"}], wait=False)
        client.rename("b", "X")
        assert rename(client, "missing", "y")["status"] == "rejected"
        client.retire("c")
        client.forget(3)
        client.relabel(4, "x")
        client.forget_source("ana")
        client.learn("six", "x", id="secret")
        client.erase(id="secret")
        changes = client.status().changes
    assert [(each.op, each.label, each.to, each.merged, each.source) for each in changes] == [
        ("rename", "a", "x", False, None),
        ("rename", "b", "X", True, None),
        ("retire", "c", None, False, None),
        ("forget", None, None, False, "ana"),
        ("erase", None, None, False, None),
    ]


def test_only_the_latest_are_kept(client, worker):
    client.learn("one", "0")
    client.send("train", [{"op": "rename", "label": str(n), "to": str(n + 1)} for n in range(120)])
    assert [each.to for each in client.status().changes] == [str(n) for n in range(21, 121)]


def test_a_rename_that_may_not_merge_takes_any_name_but_another_labels(client, worker):
    client.learn_many(["one", "two"], ["a", "b"])
    assert rename(client, "a", " B", merge=False)["code"] == "label_exists"
    for label, to in ("a", "A"), ("A", "x"), ("a", "X"), ("b", "a"):
        assert rename(client, label, to, merge=False)["status"] == "renamed"
    assert client.wait().labels == {"X": 1, "a": 1}
