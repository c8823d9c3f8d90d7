"""What an example with several labels teaches."""

from array import array

import numpy as np

from streamclf.core.compiled import MISSING, Record, Records, entry, inlined, kernel, signed, unsigned
from streamclf.core.confidence.familiarity import note_in_scope, share_less_typical, typicality
from streamclf.core.memory.examples import RIVALS, postings_of
from streamclf.core.text.tokens import GUESS
from streamclf.core.text.trust import has_fields
from streamclf.engine.guard.monitor import is_exact
from streamclf.engine.head import NO_STEP, Comparison, Scored
from streamclf.engine.loops.training import PRACTICE, common_pairs
from streamclf.engine.scoreboard import Scoreboard, end_sample, note_entry, ring_of
from streamclf.heads.tags.answers import compare
from streamclf.heads.tags.cells import Cells, add_label, count_text, find_cell, remove_label, rows_needed
from streamclf.heads.tags.descriptions import fit_descriptions
from streamclf.heads.tags.scoring import fit_trust
from streamclf.heads.tags.stacking import fit, has_class, last_stage, learnt_threshold
from streamclf.heads.tags.state import UNTAGGED, TagState, tags_of

_LEAST_PUSH = 0.04
_LEAST_OWN = 1e-6  # The probability that is recorded for a label that was no candidate.
_F1_FADE = 0.999
_SURE = 0.8  # A gap between probabilities.


@inlined
def examples(state: TagState) -> int:
    return signed(state.header.examples)


@inlined
def tag_count(state: TagState, slot: int) -> int:
    return signed(state.head.given.bounds[slot + 1] - state.head.given.bounds[slot])


@inlined
def tag(state: TagState, slot: int, at: int) -> Record:
    return state.head.given.rows[state.head.given.bounds[slot] + at]


@kernel
def write_tags(state: TagState, columns: "array[int]", codes: "array[int]", first: int, stop: int) -> None:
    """Each distinct label once, or else UNTAGGED. Until it is filed, a tag's column is its label's."""
    slot, rows = state.memory.header.slots, state.head.given.rows
    start = end = state.head.given.bounds[slot]
    rows[start].label = rows[start].column = UNTAGGED
    for at in range(first, stop):
        label = signed(columns[codes[at]])
        if label != UNTAGGED and not has_class(rows[start:end], label):
            rows[end].label = rows[end].column = label
            end += 1
    state.head.given.bounds[slot + 1] = max(end, start + 1)


@kernel
def file(state: TagState, slot: int) -> None:
    """A label has one class. The example's own is that of its rarest, so that eviction spares rare labels."""
    example, tags, labels = state.memory.examples[slot], tags_of(state, slot), state.labels
    for at in range(len(tags)):
        column = label = signed(tags[at].label)
        for other in range(len(labels) if labels[label].meaning != label else 0):
            column = other if labels[other].meaning == label else column
        tags[at].column = column
        if at == 0 or labels[label].given < labels[example.label].given:
            example.label, example.column = label, column
    state.header.most_tags = max(state.header.most_tags, len(tags))


@inlined
def has_room_to_teach(state: TagState, terms: int) -> bool:
    cells, given, needs = state.head.counts, state.head.given, state.scratch.needs
    needs.rows = rows_needed(cells, (PRACTICE + 1) * needs.terms, max(needs.tags, state.header.most_tags))
    has_room_for_tags = given.bounds[state.memory.header.slots] + needs.tags <= len(given.rows)
    return bool(has_room_for_tags and cells.header.end + needs.rows <= len(cells.rows))


@inlined
def is_redundant(state: TagState, slot: int, terms: Records, scored: Scored, compared: Comparison) -> bool:
    """Whether it is a repeat or a template that the model is sure of. Many such would drown out the rest."""
    example = state.memory.examples[slot]
    if not (is_exact(compared) and compared.own - compared.rival >= _SURE and state.labels[example.column].count > 0):
        return False
    common, pairs = common_pairs(state.head.counts.features, terms, scored.examples)
    return bool(example.is_repeat or 5 * common > 4 * pairs)


@inlined
def _record(state: TagState, scoreboard: Scoreboard, example: Record, tags: Records, scored: Scored) -> None:
    stage, threshold, first = (
        last_stage(state),
        learnt_threshold(state),
        scoreboard.header.entries[ring_of(scoreboard, example)],
    )
    typical = typicality(state.familiarity, scored.coverage, scored.closeness)
    familiarity = share_less_typical(state.familiarity, typical) if scored.verdict >= 0 else 0.0
    for at in range(stage.header.size):
        column, probability = signed(stage.columns[at]), float(stage.probabilities[at])
        if probability >= threshold and column != UNTAGGED:
            label, is_true = signed(state.labels[column].meaning), has_class(tags, column)
            noted = note_entry(scoreboard, example, label if is_true else MISSING, label, probability)
            noted.weight, noted.familiarity = 1 + is_true, familiarity
    for tag in tags:
        label = signed(state.labels[tag.column].meaning)
        probability = float(state.head.room.evidence[tag.column].probability)
        tag.own = max(probability, _LEAST_OWN) * (scored.verdict >= 0)
        if probability < threshold or label == UNTAGGED:
            noted = note_entry(scoreboard, example, label, signed(MISSING), probability)
            noted.weight, noted.familiarity = label > UNTAGGED, familiarity
    end_sample(scoreboard, example, first)


@entry
def keep_score(state: TagState, scoreboard: Scoreboard, slot: int, terms: Records, scored: Scored) -> None:
    """Unless the sample is redundant, it fits the threshold, the stackers and the trust in fields."""
    tags, compared, sums, room = tags_of(state, slot), compare(state, scored, slot), state.stackers[0], state.head.room
    _record(state, scoreboard, state.memory.examples[slot], tags, scored)
    if (
        scored.verdict < 0
        or state.memory.examples[slot].skips_fit
        or is_redundant(state, slot, terms, scored, compared)
    ):
        return
    # The constants keep the ratio defined through any number of texts without labels.
    sums.hits = _F1_FADE * sums.hits + compared.hits + 1e-4
    sums.labels = _F1_FADE * sums.labels + compared.given + compared.true + 2.5e-4
    note_in_scope(state.familiarity, scored.coverage, scored.closeness)
    if scored.known:
        if has_fields(state.vocabulary.fields):
            fit_trust(state, tags, terms, scored.norm)
        fit(state, room.words, tags)
    if room.header.has_vector:
        fit(state, room.vectors, tags)
    if state.rules.described:
        fit_descriptions(state, tags)


@kernel
def plan_step(state: TagState, slot: int, scored: Scored, step: int) -> None:
    """Moves the linear score of its labels towards 1, and of the strongest others towards 0."""
    example, tags, room, rate = state.memory.examples[slot], tags_of(state, slot), state.head.room, step != NO_STEP
    example.pull = 0.0
    for at in range(len(tags)):
        tags[at].pull = rate * max(1 - room.evidence[tags[at].column].linear, 0.0)
        example.pull = max(example.pull, tags[at].pull)
    for rival in range(RIVALS):
        example.rivals[rival], example.pushes[rival] = 0, 0.0
    weakest = 0
    for column in room.words.columns[: room.words.header.size * rate]:
        push = room.evidence[unsigned(column)].linear
        if push > max(example.pushes[weakest], _LEAST_PUSH) and not has_class(tags, signed(column)):
            example.rivals[weakest], example.pushes[weakest] = column, push
            for rival in range(RIVALS):
                weakest = rival if example.pushes[rival] < example.pushes[weakest] else weakest


@inlined
def _push(cells: Cells, postings: Records, rival: int, bit: int, push: float) -> None:
    """Lowers a rival's weights, where it has a cell. A negative push raises exactly those that were lowered."""
    for at in range(len(postings)):
        posting = postings[at]
        if posting.flags & GUESS == 0 if push > 0 else posting.pushed & bit != 0:
            place = find_cell(cells, cells.features[unsigned(posting.feature)], rival)
            posting.pushed = posting.pushed & ~bit | bit * (place != MISSING)
            if place != MISSING:
                cells.rows[unsigned(place)].weight -= np.float32(push * posting.weight)


@kernel
def teach(state: TagState, slot: int, sign: int, first_time: bool) -> None:
    cells, example, tags = state.head.counts, state.memory.examples[slot], tags_of(state, slot)
    postings, scale = postings_of(state.memory, example), 1 / example.norm
    for at in range(len(postings)):
        if postings[at].flags & GUESS:  # It only helps to predict.
            continue
        feature, weight = cells.features[unsigned(postings[at].feature)], postings[at].weight * scale
        count_text(cells, feature, sign)
        for each in range(len(tags)):
            if sign > 0:
                add_label(cells, feature, signed(tags[each].column), tags[each].pull * weight)
            else:
                remove_label(cells, feature, signed(tags[each].column), tags[each].pull * weight)
    for rival in range(RIVALS):
        if example.pushes[rival]:
            _push(cells, postings, signed(example.rivals[rival]), 1 << rival, sign * example.pushes[rival] * scale)
    state.header.examples += sign
