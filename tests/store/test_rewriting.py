from streamclf.store.rewriting import rewrite
from tests.service import key, link

STREAM = key("predictions")


def test_a_rewritten_stream_keeps_its_ids_groups_and_pending_entries(redis_url, raw):
    ids = [raw.xadd(STREAM, {"n": number, "text": "secret" if number % 100 == 7 else "x"}) for number in range(508)]
    raw.xgroup_create(STREAM, "router", "0")
    raw.xreadgroup("router", "one", {STREAM: ">"}, count=10)
    raw.xack(STREAM, "router", *ids[:6])
    late = []

    def change(entry):
        if entry[0] == ids[300] and not late:  # Others go on using the stream meanwhile.
            late.append(raw.xadd(STREAM, {"n": "late"}))
            raw.xdel(STREAM, ids[20])
            raw.xtrim(STREAM, minid=ids[2], approximate=False)
        if b"secret" in entry[1]:
            return [b"n", b"7"] if entry[0] == ids[7] else []
        return None

    rewrite(link(redis_url), "predictions", change)

    kept = [
        entry for number, entry in enumerate(ids) if number == 7 or (number % 100 != 7 and number not in (0, 1, 20))
    ]
    assert [entry for entry, _ in raw.xrange(STREAM)] == kept + late
    assert raw.xrange(STREAM, ids[7], ids[7])[0][1] == {b"n": b"7"}
    assert [entry for entry, _ in raw.xreadgroup("router", "one", {STREAM: "0"})[0][1]] == ids[6:10]
    assert raw.xreadgroup("router", "one", {STREAM: ">"}, count=1)[0][1][0][0] == ids[10]
    assert raw.xinfo_stream(STREAM)["entries-added"] == 509
    assert raw.keys() == [STREAM.encode()]


def test_a_stream_can_be_rewritten_to_nothing_and_a_missing_one_stays_missing(redis_url, raw):
    last = raw.xadd(STREAM, {"text": "secret"})
    rewrite(link(redis_url), "predictions", lambda entry: [])
    rewrite(link(redis_url), "review", lambda entry: [], always=True)
    assert (raw.keys(), raw.xlen(STREAM), raw.xinfo_stream(STREAM)["last-generated-id"]) == ([STREAM.encode()], 0, last)
