"""What a head supplies: its arrays, how it scores an item, and how it teaches one or takes that back.

A head is a named tuple of its own arrays that inherits from `Head`. The loops call its kernels as attributes of
`state.head`, which are resolved when they are compiled.

An example has one or more tags. A tag is a record with the `label` that was given, and the `column` of the class that
learns it.
"""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamclf.core.compiled import Flags, Floats, Ints, Record, Records, Singles
from streamclf.engine.predictions import Predictions
from streamclf.engine.state import State
from streamclf.results import Label

Arrays = dict[str, NDArray[Any]]
Fields = list[tuple[Any, ...]]  # Of a record, as numpy takes them.
Answers = Any  # A head's named tuple of arrays, with a row of `verdicts` and of `audits` for each item.
AnyState = State["Head"]

NO_STEP, FULL_STEP, GENTLE_STEP = range(3)  # How far an example may move the linear weights.


class Scored(NamedTuple):
    """What `score` found. The probabilities are in the head's scratch space."""

    verdict: int  # Negative if the model abstains.
    column: int  # The likeliest class, or MISSING.
    stacker: int  # The stacker that gave the probabilities, or MISSING.
    known: bool  # Whether any of the text's words has been learnt.
    norm: float  # Of the terms' weights.
    examples: int  # How many the model has learnt.
    coverage: float  # The two measures of familiarity. One that could not be taken is NaN.
    closeness: float
    words_suffice: bool  # Whether the words are so sure that an encoder's vector is not used.
    scale: (
        float  # For a head whose probabilities add up to 1: what the shares made their sum, or 0 if they had no part.
    )


class Comparison(NamedTuple):
    """The answer to the item just scored, against an example's labels. An abstention counts as a wrong label."""

    hits: int
    given: int
    true: int
    answer: int  # The likeliest class, or MISSING.
    top: float  # The probability of the likeliest label.
    own: float  # The probability of the least likely label that the example has,
    rival: float  # and of the likeliest that it has not,
    suggested: int  # which is this one.
    sureness: float  # The probability that the answer is wholly right.


class Tags(NamedTuple):
    """Those of some examples are `rows[places]`, and each belongs to the example at its place of `owners`."""

    rows: Records
    places: NDArray[np.integer[Any]]
    owners: NDArray[np.integer[Any]]


class Head:
    HEADER_FIELDS: ClassVar[Fields]  # What it adds to the state's header,
    LABEL_FIELDS: ClassVar[Fields]  # to each label's record,
    DERIVED_LABEL_FIELDS: ClassVar[Fields]  # and to that record without saving it.
    SUMS: ClassVar[Sequence[str]] = ()  # The fields of that record that `teach` alone adds up.
    RECENT: ClassVar[int]  # Entries of its scoreboard.
    ROWS_A_FEATURE: ClassVar[int]  # Of the counts, on average. Past that, features are pruned before their limit.
    NONE_COLUMN: ClassVar[int]  # That the label NONE always has, or MISSING if it is a label like any other.
    LEARNS_UNLABELLED: ClassVar[bool] = False
    NEIGHBOURS_WEIGHTS: ClassVar[
        tuple[int, list[int]]
    ]  # The first stacker for vectors, and the rows that neighbours fill.

    # A header, features and rows. Each feature has a `total`. The header has how many are `known`, the rows `used`,
    # and where they `end`.
    counts: Any

    # Kernels. Each takes the state first.

    examples: ClassVar[Callable[..., int]]  # (): how many it has learnt.
    tag_count: ClassVar[Callable[..., int]]  # (slot)
    tag: ClassVar[Callable[..., Record]]  # (slot, at)
    write_tags: ClassVar[Callable[..., None]]  # (columns, codes, first, stop): gives the next slot these labels.
    file: ClassVar[Callable[..., None]]  # (slot): gives each tag a class that answers its label.
    score: ClassVar[Callable[..., Scored]]  # (terms, found, vector, with_shares)
    lift: ClassVar[
        Callable[..., float]
    ]  # (scored, column): how much likelier the item makes a class than its share does.
    compare: ClassVar[Callable[..., Comparison]]  # (scored, slot)
    has_room_to_answer: ClassVar[Callable[..., bool]]  # (answers)
    answer: ClassVar[Callable[..., None]]  # (scored, copy, trust, answers, row): see `loops.predicting.answer`.
    keep_score: ClassVar[Callable[..., None]]  # (scoreboard, slot, terms, scored): records it, and may calibrate.
    fit_shares: ClassVar[Callable[..., None]]  # (slot, scored): adds to the slope and curvature of their weights.
    is_redundant: ClassVar[Callable[..., bool]]  # (slot, terms, scored, comparison)
    has_room_to_teach: ClassVar[Callable[..., bool]]  # (terms): sets `needs.rows`. No terms means any remembered.
    plan_step: ClassVar[Callable[..., None]]  # (slot, scored, step): records the linear step that it will take.
    teach: ClassVar[Callable[..., None]]  # (slot, sign, first_time): adds an example to the counts, or takes it out.

    # Its arrays.

    @classmethod
    @abstractmethod
    def blank(cls, rules: Record) -> Arrays:
        """Its packed arrays before it has learnt anything, with `labels` columns to begin with and its `stackers`."""

    @classmethod
    @abstractmethod
    def check(cls, arrays: Arrays) -> None:
        """Refuses packed arrays in which its kernels would find a bad index."""

    @classmethod
    @abstractmethod
    def unpack(cls, arrays: Arrays, labels: Records, rules: Record) -> Self: ...

    @abstractmethod
    def pack(self, features: int, slots: Ints) -> Arrays:
        """Runs no kernel, so it is safe in a forked child."""

    @abstractmethod
    def require_kernels(self, rules: Record, *, has_vectors: bool) -> None:
        """Readies the optional entries that a model with these rules calls."""

    @abstractmethod
    def with_scratch(self, labels: int, rules: Record) -> Self:
        """The same head with new scratch space."""

    @abstractmethod
    def with_room(self, state: AnyState, features: int, rows: int) -> Self:
        """With room for so many more features and rows in its counts, and for the tags that the state needs."""

    @abstractmethod
    def with_features(self, keep: Flags, labels: Records) -> Self:
        """Only the features to `keep`, renumbered."""

    @abstractmethod
    def with_classes_moved(self, state: AnyState, target: Ints) -> Self:
        """What each class has learnt is added to the class `target[column]`, or dropped if that is MISSING."""

    @abstractmethod
    def clear_column(self, state: AnyState, column: int) -> None:
        """Readies a column that no example teaches for a new class."""

    @abstractmethod
    def reset(self, state: AnyState) -> None:
        """Drops what it has fitted to the samples, before they are all learnt again."""

    def score_vectors(self, state: AnyState, vectors: Singles) -> Floats:
        """Each class's probability for each vector, if the head LEARNS_UNLABELLED."""
        raise NotImplementedError

    def columns_for(self, needed: int) -> int:
        return needed

    def dormant_features(self, features: int) -> Flags | bool:
        """Those that pruning should spare although their counts are zero."""
        return False

    def compacted(self, slots: Ints) -> Self:
        """With only the tags of these slots, which are about to become the first."""
        return self

    def with_slots(self, used: int, slots: int) -> Self:
        return self

    # Its labels.

    @abstractmethod
    def tags(self, state: AnyState, slots: Ints) -> Tags: ...

    @abstractmethod
    def as_given(self, names: list[Label | None], owners: NDArray[np.integer[Any]], examples: int) -> list[Any]:
        """Each example's label, or its list of labels, from the name of each tag."""

    @abstractmethod
    def answerable(self, labels: Records) -> Flags:
        """The labels that an answer may name."""

    @abstractmethod
    def with_label_moved(self, state: AnyState, source: int, destination: int, target: Ints) -> AnyState:
        """Examples get the label `destination` in place of `source`, or lose it, and the classes move to `target`."""

    def feasible(self, meaning: Ints, fits: Floats) -> Ints:
        """The nearest meanings of the classes that it can take. `fits` says how well the evidence bears each out."""
        return meaning

    def started_anew(self, state: AnyState, since: int) -> Self | None:
        """With all that it has learnt set aside, if that serves it better than classes that answer no label.

        Only the examples from position `since` on will be taught again.
        """
        return None

    def at_former_start(self, state: AnyState) -> Self:
        """With what `started_anew` last set aside, if anything. A replay must follow."""
        return self

    def without_former_start(self, state: AnyState) -> Self:
        return self

    # Its answers.

    @abstractmethod
    def new_answers(self, rows: int, labels: int) -> Answers: ...

    def answers(self, rows: int, labels: int, fill: Callable[[Answers], object]) -> Answers:
        """New answers that `fill` has written. It may be called twice."""
        fill(answers := self.new_answers(rows, labels))
        return answers

    @abstractmethod
    def predictions(self, classes: Mapping[int, Label], answers: Answers, rows: slice | None = None) -> Predictions:
        """Of all the answers, or a copy of some `rows`. Then the answers can take the rows that follow."""

    @abstractmethod
    def pushes(
        self, state: AnyState, terms: Records, scored: Scored, has_vector: bool, columns: Sequence[int]
    ) -> list[tuple[int | None, Floats]]:
        """How far each term of the text just scored moved the answer, or each of its labels.

        `columns` are the labels that `Predictions.explained` names.
        """

    def scorers_pushes(
        self, state: AnyState, scored: Scored, has_vector: bool, columns: Sequence[int]
    ) -> dict[str, float]:
        """The same for each of its scorers, if they have names. Call it before `pushes`, which scores anew."""
        return {}

    @abstractmethod
    def doubts(self, comparisons: Records) -> Floats:
        """How likely each example is to be mislabelled, on any scale."""

    @abstractmethod
    def suggestions(self, comparisons: Records, answers: Any, names: Mapping[int, Label]) -> list[Any]:
        """For examples that look mislabelled: what to label each, and with what confidence."""
