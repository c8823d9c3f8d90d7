import pytest

from streamclf.store.training import rewriting
from streamclf.store.training.rewriting import rewrite
from tests.service import key, link

STREAM = key("predictions")


def blank_secrets(entry):
    return [b"blank", b""] if b"secret" in entry[1] else None


def fill(raw, count):
    with raw.pipeline(transaction=False) as pipeline:
        for number in range(count):
            pipeline.xadd(STREAM, {"n": number, "text": "secret" if number % 100 == 7 else "x"})
        return pipeline.execute()


def pending(raw, group="router"):
    rows = raw.xpending_range(STREAM, group, "-", "+", 10**6)
    return [(row["message_id"], row["consumer"], row["times_delivered"]) for row in rows]


def test_a_rewritten_stream_keeps_its_ids_groups_and_pending_entries(redis_url, raw):
    ids = fill(raw, 508)
    ids.append(raw.xadd(STREAM, dict.fromkeys(range(5000), "wide")))
    raw.xgroup_create(STREAM, "router", "0")
    raw.xreadgroup("router", "one", {STREAM: ">"}, count=10)
    raw.xack(STREAM, "router", *ids[:6])

    def change(entry):
        if entry[0] == ids[300]:  # Others go on using the stream meanwhile.
            ids.extend(fill(raw, 7) + [raw.xadd(STREAM, {"n": "late"}) for _ in range(600)])
            raw.xdel(STREAM, ids[20])
            raw.xtrim(STREAM, minid=ids[2], approximate=False)
        return blank_secrets(entry)

    rewrite(link(redis_url), "predictions", change)

    kept = dict(raw.xrange(STREAM))
    assert list(kept) == ids[2:20] + ids[21:]
    assert (kept[ids[7]], kept[ids[8]][b"n"], len(kept[ids[508]])) == ({b"blank": b""}, b"8", 5000)
    assert [entry for entry, _ in raw.xreadgroup("router", "one", {STREAM: "0"})[0][1]] == ids[6:10]
    assert raw.xreadgroup("router", "one", {STREAM: ">"}, count=1)[0][1][0][0] == ids[10]
    info = raw.xinfo_stream(STREAM)
    assert (info["entries-added"], info["max-deleted-entry-id"]) == (len(ids), ids[20])
    assert raw.keys() == [STREAM.encode()]


def test_a_groups_lag_stays_true(redis_url, raw):
    fill(raw, 300)
    raw.xgroup_create(STREAM, "router", "0")
    raw.xreadgroup("router", "one", {STREAM: ">"}, count=50)
    rewrite(link(redis_url), "predictions", blank_secrets)
    assert raw.xinfo_groups(STREAM)[0]["lag"] == 250
    raw.xreadgroup("router", "one", {STREAM: ">"})
    assert raw.xinfo_groups(STREAM)[0]["lag"] == 0


def test_a_long_pending_list_is_carried_over_in_short_steps_with_what_is_acknowledged_meanwhile(
    redis_url, raw, monkeypatch
):
    ids = fill(raw, 12_000)
    raw.xgroup_create(STREAM, "router", "0")
    raw.xreadgroup("router", "one", {STREAM: ">"}, count=11_000)
    do, expected, claims = rewriting._Copy._do, [], []

    def claims_so_far():
        return raw.info("commandstats").get("cmdstat_xclaim", {"calls": 0})["calls"]

    def step(copy, name, *arguments):
        if name == "replace":
            raw.xack(STREAM, "router", *ids[:11_000:7])
            raw.xreadgroup("router", "two", {STREAM: ">"}, count=30)
            expected.extend(pending(raw))
        before = claims_so_far()
        do(copy, name, *arguments)
        claims.extend([claims_so_far() - before] * (name == "replace"))

    monkeypatch.setattr(rewriting._Copy, "_do", step)
    rewrite(link(redis_url), "predictions", blank_secrets)
    assert (pending(raw), claims) == (expected, [30])


def test_entries_that_a_consumer_has_given_back_stay_so(redis_url, raw):
    if tuple(map(int, raw.info("server")["redis_version"].split(".")[:2])) < (8, 8):
        pytest.skip("XNACK came with Redis 8.8")
    ids = fill(raw, 10)
    raw.xgroup_create(STREAM, "router", "0")
    raw.xreadgroup("router", "one", {STREAM: ">"})
    for mode, entry in zip(("FATAL", "FAIL", "SILENT"), ids, strict=False):
        raw.execute_command("XNACK", STREAM, "router", mode, "IDS", 1, entry)
    before = pending(raw)
    rewrite(link(redis_url), "predictions", blank_secrets)
    assert pending(raw) == before and before[0][2] == 2**63 - 1


def test_a_pending_entry_that_was_delivered_too_often_for_lua_to_count_is_carried_over(redis_url, raw):
    ids = fill(raw, 10)
    raw.xgroup_create(STREAM, "router", "0")
    raw.xclaim(STREAM, "router", "one", 0, ids[:1], retrycount=2**63 - 1, force=True, justid=True)
    rewrite(link(redis_url), "predictions", blank_secrets)
    assert pending(raw) == [(ids[0], b"one", 2**63 - 1)]


def test_an_empty_stream_keeps_its_last_id_and_a_missing_one_stays_missing(redis_url, raw):
    raw.xdel(STREAM, last := raw.xadd(STREAM, {"text": "secret"}))
    for stream in "predictions", "review":
        rewrite(link(redis_url), stream, blank_secrets)
    assert (raw.keys(), raw.xlen(STREAM), raw.xinfo_stream(STREAM)["last-generated-id"]) == ([STREAM.encode()], 0, last)
