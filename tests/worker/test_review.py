import random

from streamclf.worker.serving.review import DOUBTFUL_MARGIN, SAMPLE_SHARE, choose
from tests.service import command, examples, key


def test_the_closest_calls_are_chosen_and_sure_ones_only_by_chance():
    rng = random.Random(0)
    margins = [rng.random() for _ in range(1000)]
    chosen = dict(choose(margins, 100, rng))
    doubtful = [index for index, via in chosen.items() if via == "review"]
    assert (len(chosen), len(doubtful)) == (100, 95)
    assert max(margins[index] for index in doubtful) <= min(m for index, m in enumerate(margins) if index not in chosen)
    assert choose(margins, 0, rng) == choose([], 10, rng) == []


def test_the_random_share_does_not_depend_on_doubt():
    rng = random.Random(0)
    for margin in 0.0, 1.0:
        drawn = sum(via == "sample" for _ in range(10_000) for _, via in choose([margin], 200, rng))
        assert abs(drawn / 10_000 - SAMPLE_SHARE) < 0.01


def test_a_text_is_queued_once_and_whole(worker, client, raw):
    client.learn_many(*examples(50))
    post = "voucher " * 20_000
    client.predict_many([post, "coupon", post])
    client.predict("coupon")
    assert raw.xlen(key("review")) == 2
    [(_, copy)] = raw.xrevrange(key("review"), count=1)
    raw.xadd(key("review"), copy | {b"request": b"1-1"})  # As another worker would.
    raw.xtrim(key("predict"), maxlen=0, approximate=False)

    queue = {item.text: item for item in client.review()}

    assert (set(queue), raw.xlen(key("review"))) == ({post, "coupon"}, 2)
    client.correct(queue[post], "offers")
    assert [item.text for item in client.review()] == ["coupon"]


def test_whatever_the_routing_policy_leaves_unanswered_is_queued(worker, client, redis_url):
    client.learn_many(*examples(200), wait=True)
    command(redis_url, "config", "min_confidence=1")
    answer = client.predict("card invoice please")
    assert answer.abstain == "unsure"
    [item] = client.review()
    assert item.margin > DOUBTFUL_MARGIN
