import random

from streamclf.worker.serving.review import DOUBTFUL_MARGIN, most_doubtful
from tests.service import command, examples, key


def test_the_closest_calls_are_chosen():
    rng = random.Random(0)
    margins = [rng.random() for _ in range(1000)]
    assert [margins[index] for index in most_doubtful(margins, 100)] == sorted(margins)[:100]
    assert most_doubtful(margins, 0) == most_doubtful([], 10) == most_doubtful([1.0], 10) == []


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
