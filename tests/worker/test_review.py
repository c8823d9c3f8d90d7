import random

from streamclf.worker.review import SAMPLE_SHARE, choose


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
