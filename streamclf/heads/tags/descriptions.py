"""What its description adds to the probability of a tag that has few examples, or none."""

import numpy as np

from streamclf.core.compiled import Records, optional, unsigned
from streamclf.core.scorers import vectors
from streamclf.core.scorers.descriptions import match_cues
from streamclf.heads.tags.stacking import has_class, last_stage
from streamclf.heads.tags.state import TagState

_HALVED = 2  # A description counts for half once its label has so many examples.
_OFFSET_RATE = 0.5


@optional
def add_descriptions(state: TagState, terms: Records) -> bool:
    """Returns whether they said anything. It leaves what they alone give each class in `room.by_description`."""
    labels, room, stage = state.labels, state.head.room, last_stage(state)
    odds, total = room.by_description, 1.0  # That no label applies has the odds of a label without evidence.
    is_matched = match_cues(state.cues, terms, room.cued)
    for column in range(len(labels)):
        label = labels[column]
        odds[column] = 0.0
        if label.count > 0:
            evidence = room.cued[unsigned(label.meaning)]
            if room.header.has_vector:
                evidence += vectors.NAME_ALONE * room.table[vectors.NAME, column]
            own = np.exp(min(evidence + label.description_offset, 100.0))
            odds[column] = own if label.described > 0 and evidence > 0 else 0.0
            total += own
    for column in range(len(labels)):
        odds[column] /= total
        if odds[column] > 0 and not room.header.has_vector and room.evidence[column].strongest == 0:
            at = stage.header.size  # No example had one of these words, so it is not yet a candidate.
            stage.columns[at], stage.screened[at], stage.probabilities[at] = column, 0.0, 0.0
            for kind in range(stage.inputs.shape[1]):
                stage.inputs[at, kind] = 0.0
            stage.header.size += 1
    for at in range(stage.header.size):
        place = unsigned(stage.columns[at])
        label, sums = labels[place], room.evidence[place]
        if label.described:
            learnt = stage.probabilities[at] * (label.taught > 0)
            stage.probabilities[at] = learnt + (1 - learnt) * odds[place] * _HALVED / (_HALVED + label.taught)
            sums.by_text = max(sums.by_text * (label.taught > 0), stage.probabilities[at] * (label.taught == 0))
            sums.probability = stage.probabilities[at]
    return bool(is_matched or room.header.has_vector)


@optional
def fit_descriptions(state: TagState, tags: Records) -> None:
    """A description that keeps suggesting a tag in vain would otherwise never fade, as the tag gets no examples."""
    for column in range(len(state.labels)):
        label, suggested = state.labels[column], state.head.room.by_description[column]
        if suggested > 0:
            offset = label.description_offset + _OFFSET_RATE * (has_class(tags, column) - suggested)
            label.description_offset = min(offset, 0.0)
