"""The figures of an evaluation, as `eval --json` prints them."""

from msgspec import Struct

from streamclf.results import Confusion, Interval, Label, LabelScore, OperatingPoint


class Automation(OperatingPoint, frozen=True):
    """`weakest` is the label that fares worst at this threshold: the share `missed` of its rows got a wrong answer."""

    share_interval: Interval
    weakest: Label | None = None
    missed: float | None = None


class _CommonSummary(Struct, frozen=True, kw_only=True):
    """The `majority` figures are those of always answering the commonest label of the scored rows."""

    method: str
    rows: int
    labels: int
    majority_label: Label | None
    macro_f1: float
    macro_f1_interval: Interval
    majority_macro_f1: float
    calibration_error: float | None  # None if the model never answered.
    abstained: int
    seconds: float
    per_label: dict[Label, LabelScore]
    automation: list[Automation]
    automation_rows: int


class LabelSummary(_CommonSummary, frozen=True, kw_only=True):
    accuracy: float
    accuracy_interval: Interval
    final_accuracy: float | None  # Over the last fifth of the rows that it learnt: nearer to what it will do.
    majority_accuracy: float
    precision: float | None  # Of the answers that were given.
    precision_interval: Interval | None
    log_loss: float | None
    confusions: list[Confusion]

    @property
    def beats_majority(self) -> bool:
        """A model that finds a rare label may be worth having, though it is no more accurate."""
        return self.accuracy_interval[0] > self.majority_accuracy or self.macro_f1_interval[0] > self.majority_macro_f1


class TagSummary(_CommonSummary, frozen=True, kw_only=True):
    micro_f1: float
    micro_f1_interval: Interval
    final_micro_f1: float | None
    majority_micro_f1: float
    precision: float | None
    recall: float | None
    exact_match: float
    exact_match_interval: Interval

    @property
    def beats_majority(self) -> bool:
        return self.micro_f1_interval[0] > self.majority_micro_f1 or self.macro_f1_interval[0] > self.majority_macro_f1


Summary = LabelSummary | TagSummary
