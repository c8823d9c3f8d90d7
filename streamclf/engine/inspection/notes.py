"""What a report says in words: of the targets, and of traffic that has changed."""

from collections.abc import Iterator

from streamclf.core.compiled import MISSING
from streamclf.core.confidence.routing import NEVER
from streamclf.core.memory.examples import in_use, present_slots, strings_of
from streamclf.core.text.items import readable
from streamclf.engine.core import Engine
from streamclf.engine.evidence.selection import Evidence
from streamclf.engine.evidence.standing import FEW_PEOPLE
from streamclf.engine.evidence.targets import fair_slots, positives
from streamclf.engine.inspection.new_words import new_words
from streamclf.results import Label, LabelScore, Routing, Traffic

_NEW_WORDS, _EXAMPLES, _USUAL_TEXTS, _LONGEST_TEXT = 15, 5, 1000, 400


def routing_of(engine: Engine, evidence: Evidence, scores: dict[Label, LabelScore]) -> Routing | None:
    if not engine.settings.precision:
        return None
    samples, threshold, is_borne_out = engine.state.routing[["samples", "threshold", "promised"]].item()
    is_old = evidence.is_stale and bool(engine.traffic.header["requests"] or engine.scoreboard.header["is_echoing"])
    is_promised = is_borne_out and not (
        is_old or engine.traffic.header["is_changed"] or list(_conflicts(engine, scores))
    )
    return Routing(None if threshold == NEVER else threshold, bool(is_promised), samples)


def notes_on(engine: Engine, scores: dict[Label, LabelScore]) -> list[str]:
    return [
        *_conflicts(engine, scores),
        *_unsure_recalls(engine),
        *_missed_recalls(engine, scores),
        *_idle_thresholds(engine),
        *_unfound(scores),
    ]


def _conflicts(engine: Engine, scores: dict[Label, LabelScore]) -> Iterator[str]:
    state, precision = engine.state, engine.settings.precision
    for column, target in engine.recall_targets().items():
        name, cut = engine.names.by_column()[column], state.labels["cut"][column]
        # The record of tags is kept at the learnt threshold, so it cannot vouch for a lower one.
        reached = scores[name].precision if name in scores and engine.head.NONE_COLUMN == MISSING else None
        if precision and cut < state.routing["threshold"] and (reached or 0) < precision:
            right = "" if reached is None else f" Only {reached:.0%} of those answers are right."
            yield (
                f"A recall of {target:g} for {name!r} and a precision of {precision:g} cannot both be met. "
                f"The recall comes first, so {name!r} is given from a probability of {cut:.2g}.{right}"
            )


def _unsure_recalls(engine: Engine) -> Iterator[str]:
    for named in engine.settings.recall:
        if engine.names.column(named) == MISSING:
            yield f"The recall target for {named!r} has no effect, since the model has no such label."
    if not (targets := engine.recall_targets()):
        return
    fair = fair_slots(engine)
    for column in targets:
        name, own, cut = engine.names.by_column()[column], engine.state.thresholds[column], engine.state.labels["cut"]
        if own > cut[column]:
            yield f"The threshold of {own:g} for {name!r} is too high for its recall, which needs {cut[column]:.2g}."
        if (found := len(positives(engine, fair, column)[0])) < FEW_PEOPLE:
            yield f"The recall target for {name!r} may be missed, since it has too few audits or samples ({found})."


def _missed_recalls(engine: Engine, scores: dict[Label, LabelScore]) -> Iterator[str]:
    """With one label a text, the targets compete for the texts."""
    targets, names = engine.recall_targets(), engine.names.by_column()
    for column, target in targets.items() if len(targets) > 1 and engine.head.NONE_COLUMN == MISSING else ():
        score = scores.get(names[column])
        if score and score.recall_interval and score.recall_interval[1] < target:
            yield (
                f"The recall targets compete, since a text gets one label. "
                f"That of {names[column]!r} is {target:g}, and only {score.recall:.0%} of its texts are found."
            )


def _idle_thresholds(engine: Engine) -> Iterator[str]:
    """With one label a text, an answer is the likeliest label, so a low threshold gives no more of them."""
    settings, labels = engine.settings, max(len(engine.classes), 1)
    for name, own in settings.thresholds.items() if engine.head.NONE_COLUMN == MISSING else ():
        if (column := engine.names.column(name)) == MISSING:
            yield f"The threshold for {name!r} has no effect, since the model has no such label."
        elif column not in engine.recall_targets():
            cure = f"To find more of it, set recall.{name}."
            if settings.precision and own < engine.state.routing["threshold"]:
                yield f"The threshold of {own:g} for {name!r} has no effect, since precision asks for more. {cure}"
            elif max(own, settings.min_confidence) <= 1 / labels:
                yield f"The threshold of {own:g} for {name!r} has no effect, since the likeliest label wins. {cure}"


def _unfound(scores: dict[Label, LabelScore]) -> Iterator[str]:
    """A high accuracy can hide that."""
    for name, score in scores.items():
        if score.recall == 0 and score.support >= FEW_PEOPLE // 3:
            yield f"The model missed all {score.support} recent examples of {name!r}. To find them, set recall.{name}."


def traffic_of(engine: Engine) -> Traffic:
    requests = int(engine.traffic.header["requests"])
    if not engine.traffic.header["is_changed"]:
        return Traffic(requests)
    memory, strange = engine.state.memory, [_shortened(text) for text in dict.fromkeys(engine.traffic.strange)]
    earlier = present_slots(memory, in_use(memory)["serial"] < engine.traffic.header["since"])[-_USUAL_TEXTS:]
    found = new_words(strange, [_shortened(strings_of(memory, slot)[2]) for slot in earlier.tolist()], _NEW_WORDS)
    examples = list(dict.fromkeys([*(strange[place] for _, place in found), *reversed(strange)]))[:_EXAMPLES]
    steps = ["answers with more care"] * bool(engine.settings.precision) + ["draws more audits"] * bool(
        engine.settings.audit
    )
    response = f" The model {' and '.join(steps)} until some of them are labelled." if steps else ""
    explanation = (
        "The requests are less like what the model knows than the labelled examples were, as when a new topic arrives."
        + response
    )
    return Traffic(requests, True, [word for word, _ in found], examples, explanation)


def _shortened(text: bytes) -> str:
    return readable(text)[:_LONGEST_TEXT]
