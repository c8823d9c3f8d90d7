"""Counting the classes, and holding back those that are too young to be trusted."""

from streamclf.core.compiled import Records, inlined, rough_log

_YOUNG, _FAR_SMALLER = 16, 10  # Examples, and how many times as many a typical class has.
_HANDICAP, _CROWDING = 1.0, 1.5


@inlined
def _is_young(count: int, typical: float) -> bool:
    return 0 < count < _YOUNG and _FAR_SMALLER * count < typical


@inlined
def take_census(labels: Records) -> tuple[int, int, int]:
    """Returns how many examples and classes there are, and how many classes are not young.

    A class is young if it has a handful of examples where others have very many. Its words look typical of it only
    because it has no others, so it gets a `handicap`, which the stacker takes off its logit. The prior's weight
    was fitted to large classes and may be negative, so the prior sees a `prior_count` that starts out typical.
    """
    examples = squares = active = young = 0
    smallest = _YOUNG
    for label in labels:
        examples += label.count
        squares += label.count * label.count
        active += label.count > 0
        smallest = min(smallest, label.count or _YOUNG)
    typical = squares / max(examples, 1)  # The size of the class of a random example.
    for label in labels[: len(labels) * _is_young(smallest, typical)]:
        young += _is_young(label.count, typical)
    for label in labels:
        handicap, prior_count = 0.0, float(label.count)
        if young and _is_young(label.count, typical):
            crowding = _CROWDING * rough_log(young + 0.0)  # Together, many young classes would still take many answers.
            handicap = (_HANDICAP * rough_log(typical / (_FAR_SMALLER * label.count)) + crowding) / label.count
            prior_count += typical * (1 - label.count / _YOUNG) ** 4
        # Threads that predict share the labels, so none may write anything but the result.
        if label.handicap != handicap or label.prior_count != prior_count:
            label.handicap, label.prior_count = handicap, prior_count
    return examples, active, active - young
