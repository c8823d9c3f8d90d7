"""A model that answers where it is sure, and learns the rest from a teacher."""

import inspect
import logging
import threading
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from multiprocessing.pool import ThreadPool
from time import monotonic
from typing import TYPE_CHECKING, Any, NamedTuple

from streamclf import frames
from streamclf.client import AsyncClient, Client, PredictionList
from streamclf.client.items import builtin
from streamclf.common.fingerprints import digest, identity
from streamclf.core.confidence.deferral import Deferral
from streamclf.core.text.items import encode_item, readable
from streamclf.errors import InputError, TeacherError
from streamclf.results import NONE, Label, Prediction, Report, Via, fold_label, spelling_of
from streamclf.settings import Settings

if TYPE_CHECKING:
    from streamclf.models import Model

Teacher = Callable[[Any], Label | None]

_KEPT_ANSWERS = 100_000
_LAG, _LARGEST_PIECE = 1 / 50, 250  # A batch is answered in pieces of this share of the requests so far.
_FAILURES_IN_A_ROW, _PAUSE_SECONDS = 3, 30.0
_SETTINGS_SECONDS = 5.0
_FEW_EXAMPLES = 5  # Against `min_confidence`, the odds of a label with about so many count for half.
_SEARCHED_CHARACTERS = 200
_NOT_ASYNC = "A teacher must return its label, and cannot be async. Wrap it: lambda text: asyncio.run(teacher(text))."

logger = logging.getLogger("streamclf")


@dataclass
class _Question:
    """A call to the teacher, which the repeats of its item share. The other fields hold once it is `over`."""

    over: threading.Event = field(default_factory=threading.Event)
    label: Label | None = None
    failed: bool = True
    is_learnt: bool = False


class _Request(NamedTuple):
    item: Any
    prediction: Prediction
    id: Any
    vector: Any


class Cascade:
    """Answers from `model` where that is sure, and otherwise from `teacher`, whose answer the model then learns.

    If the model has `precision` or `min_confidence`, it is sure where it does not abstain, though a label of few
    examples must clear `min_confidence` by more. Otherwise the cascade chooses a threshold by itself, so as to be
    about as accurate as the teacher. Many threads can share one.

    Args:
        model: A model of one label a text, or a `Client` of one.
        teacher: Gives an item's label, NONE if none fits, or None if it cannot say.
        at_once: How many calls to the teacher `predict_many` makes at a time.

    Attributes:
        requests: The items that it has answered.
        calls: Its calls to the teacher, audits included.
        failures: The items for which the teacher failed, or was not asked because it kept failing.

    Example:
        >>> from streamclf import Classifier
        >>> cascade = Cascade(Classifier(), lambda text: "billing" if "card" in text else "bug")
        >>> cascade.predict_many(["card declined", "app crashes", "card declined"]).labels
        ['billing', 'bug', 'billing']
        >>> cascade.calls
        2
    """

    def __init__(self, model: "Model | Client", teacher: Teacher, *, at_once: int = 1) -> None:
        if isinstance(model, AsyncClient) or not hasattr(model, "predict_many") or not callable(teacher):
            raise InputError("A Cascade takes a model or a Client, and a function from an item to its label.")
        if inspect.iscoroutinefunction(teacher):
            raise InputError(_NOT_ASYNC)
        if not isinstance(at_once, int) or at_once < 1:
            raise InputError("at_once is a whole number, 1 or more.")
        self.model, self._at_once = model, at_once
        self._served_settings, self._settings_until = Settings(), 0.0
        self._settings()
        self._teacher = teacher.for_model(model) if hasattr(teacher, "for_model") else teacher
        self._source = str(getattr(teacher, "name", "teacher"))
        self.requests = self.calls = self.failures = 0
        self._lock, self._deferral = threading.Lock(), Deferral()
        self._deferral.resume(report := self._report())
        self._examples = Counter({fold_label(label): count for label, count in report.labels.items()})
        self._questions = OrderedDict[bytes, _Question]()
        self._failures_in_a_row, self._paused_until = 0, 0.0

    @property
    def saved(self) -> float:
        """The share of the requests for which the teacher did not have to be called."""
        return max(0.0, 1 - self.calls / self.requests) if self.requests else 0.0

    def predict(self, text: Any = None, *, id: Any = None, vector: Any = None, **options: Any) -> Prediction:
        """The answer's `by` says whose label it is. If the teacher gives none where it is needed, it is `unsure`."""
        ids, vectors = None if id is None else [id], None if vector is None else [vector]
        return self.predict_many([text], ids=ids, vectors=vectors, **options)[0]

    def predict_many(
        self, texts: Iterable[Any], *, ids: Any = None, vectors: Any = None, **options: Any
    ) -> PredictionList:
        """Like `predict`. The model learns as the batch goes, so later items need fewer calls."""
        known = ("explain", "review", "top") if isinstance(self.model, Client) else ("explain", "review")
        if unknown := options.keys() - known:
            raise InputError(f"This cascade has no option {min(unknown)!r}. It has {', '.join(known)}.")
        items, answers = frames.items_from(texts), PredictionList()
        columns = {"ids": None if ids is None else frames.column_from(ids, "ids")}
        columns["vectors"] = None if vectors is None else frames.vectors_from(vectors)
        for name, column in columns.items():
            if column is not None and len(column) != len(items):
                raise InputError(f"There are {len(items):,} texts but {len(column):,} {name}.")
        while len(answers) < len(items):
            size = max(self._at_once, min(int(_LAG * self.requests), _LARGEST_PIECE))
            rows = slice(len(answers), len(answers) + size)
            piece = {name: column and column[rows] for name, column in columns.items()}
            answers += self._answer(items[rows], piece["ids"], piece["vectors"], options)
        return answers

    def _answer(self, items: Sequence[Any], ids: Any, vectors: Any, options: dict[str, Any]) -> list[Prediction]:
        settings, predictions = self._settings(), self._predicted(items, ids, vectors, options)
        sure = [self._is_sure(prediction, settings) for prediction in predictions]
        wanted = {
            row: _Request(items[row], prediction, ids and ids[row], vectors and vectors[row])
            for row, prediction in enumerate(predictions)
            if not _is_remembered(prediction)
            and (prediction.audit or not sure[row] or self._is_worth_learning(prediction, settings))
        }
        with self._lock:
            self.requests += len(items)
            for prediction in predictions:
                self._deferral.note_answer(prediction.confidence)
        for row, question in self._ask(wanted).items():
            if question.label is not None:
                answer = _with_label(predictions[row], self._as_named(question.label, predictions[row]))
                predictions[row] = replace(answer, by="teacher")
            elif not sure[row]:
                predictions[row] = replace(predictions[row], label=None, abstain="unsure")
        # A threshold may withhold a remembered label, but the teacher has nothing to add to it.
        return [_with_label(each, next(iter(each.scores))) if _is_remembered(each) else each for each in predictions]

    def _predicted(self, items: Sequence[Any], ids: Any, vectors: Any, options: dict[str, Any]) -> list[Prediction]:
        if isinstance(self.model, Client):
            return self.model.predict_many(items, ids=ids, vectors=vectors, **options)
        predictions = self.model.predict_many(items, vectors=vectors, explain=options.get("explain", False))
        shown = items if options.get("review", True) else [""] * len(items)  # The report may quote some.
        self.model.observe_summary(self.model.summarise(shown, predictions))  # As a worker does.
        return list(map(copy, predictions))

    def _report(self) -> Report:
        return self.model.status() if isinstance(self.model, Client) else self.model.report()

    def _settings(self) -> Settings:
        if not isinstance(self.model, Client):
            settings = self.model.settings
        elif monotonic() < self._settings_until:
            settings = self._served_settings
        else:
            settings = self._served_settings = self.model.status().settings or Settings()
            self._settings_until = monotonic() + _SETTINGS_SECONDS
        if settings.method == "tags":
            raise InputError("A teacher gives a text one label, so it cannot teach a model of tags.", "bad_setting")
        return settings

    def _is_sure(self, prediction: Prediction, settings: Settings) -> bool:
        if prediction.abstain not in (None, "out_of_scope"):
            return False
        is_routed = settings.precision or settings.min_confidence
        return bool(is_routed or prediction.confidence >= self._deferral.threshold)

    def _is_worth_learning(self, prediction: Prediction, settings: Settings) -> bool:
        """A call also improves later answers, most of all for a label of few examples.

        The other thresholds start high and fall as evidence comes, but `min_confidence` is fixed.
        """
        examples = self._examples[fold_label(NONE if prediction.label is None else prediction.label)] + 1
        support = prediction.confidence * examples / (examples + _FEW_EXAMPLES)
        return support < settings.min_confidence * (support + 1 - prediction.confidence)

    def _ask(self, requests: dict[int, _Request]) -> dict[int, _Question]:
        """By row, once they are all over. Blank items are left out."""
        keys = {row: key for row, request in requests.items() if (key := _key(request.item))}
        questions, new = {}, []
        taken_back = [self._taken_back(key, requests[row].item) for row, key in keys.items()]
        with self._lock:
            for (row, key), outdated in zip(keys.items(), taken_back, strict=True):
                question = self._questions.pop(key, None)
                if question is None or question is outdated or (question.over.is_set() and question.failed):
                    new.append((question := _Question(), requests[row]))
                questions[row] = self._questions[key] = question
                if len(self._questions) > _KEPT_ANSWERS:
                    self._questions.popitem(last=False)
        try:
            if (at_once := min(self._at_once, len(new))) > 1:
                with ThreadPool(at_once) as threads:  # Unlike an executor, it does not make Ctrl-C wait for a call.
                    list(threads.imap(lambda each: self._call(*each), new))
            else:
                for question, request in new:
                    self._call(question, request)
        finally:
            for question, _ in new:
                question.over.set()
        for question in questions.values():
            question.over.wait()
        with self._lock:
            self.failures += sum(question.failed for question in questions.values())
        return questions

    def _taken_back(self, key: bytes, item: Any) -> _Question | None:
        """The item's earlier question, if the model has lost its example since, as by `forget` or `retire`."""
        question = self._questions.get(key)
        if not (question and question.is_learnt):
            return None
        examples = self.model.examples(label=question.label, words=readable(_content(item))[:_SEARCHED_CHARACTERS])
        return None if any(_key(each.text or each.vector) == key for each in examples) else question

    def _call(self, question: _Question, request: _Request) -> None:
        """The answer is taught at once, so that an interruption wastes none."""
        if monotonic() < self._paused_until:
            return
        if self.model.has_erased(_identity(request.item)):  # It must not be sent anywhere.
            question.failed = False
            return
        with self._lock:
            self.calls += 1
        try:
            label = builtin(self._teacher(request.item))
        except (TeacherError, OSError) as error:
            self._note_failure(error)
        else:
            question.failed, self._failures_in_a_row = False, 0
            if isinstance(label, str | int):
                self._teach(question, request, label)
            elif inspect.iscoroutine(label):
                label.close()
                raise InputError(_NOT_ASYNC)
            elif label is not None:
                logger.warning("The teacher gave %s. A label is a string or an integer.", type(label).__name__)

    def _note_failure(self, error: Exception) -> None:
        """A teacher that is down is left alone for a while, or every request would wait for it."""
        logger.warning("The teacher failed, so a request is left for a person. %s", error)
        with self._lock:
            self._failures_in_a_row += not getattr(error, "refused", False)
            if self._failures_in_a_row >= _FAILURES_IN_A_ROW:
                self._paused_until = monotonic() + max(_PAUSE_SECONDS, getattr(error, "wait", 0))

    def _teach(self, question: _Question, request: _Request, label: Label) -> None:
        """A label that the model refuses is no answer."""
        item, prediction, id, vector = request
        via: Via = "audit" if prediction.audit else "review"
        try:
            if isinstance(self.model, Client):
                self.model.correct(prediction, label, via=via, source=self._source, machine=True)
            else:
                self.model.learn(item, label, id=id, vector=vector, via=via, source=self._source, machine=True)
            is_learnt = True
        except InputError as error:
            logger.warning("The model did not learn the teacher's answer. %s", error)
            if error.code not in ("erased", "unknown_request"):
                return
            is_learnt = False
        question.label, question.is_learnt = label, is_learnt
        named = self._as_named(label, prediction)
        with self._lock:
            self._examples[fold_label(named)] += is_learnt
        if prediction.confidence and prediction.scores:
            agreed = next(iter(prediction.scores)) == named
            with self._lock:
                self._deferral.note_comparison(prediction.confidence, agreed)

    def _as_named(self, label: Label, prediction: Prediction) -> Label:
        """The label as the model gives it. The teacher may use another spelling, or a name from before a rename."""
        key = fold_label(label)
        if (known := {fold_label(each): each for each in prediction.scores}).get(key) is None:
            report = self._report()
            known = {fold_label(each): each for each in report.labels}
            known |= {fold_label(old): new for old, new in report.aliases.items() if new is not None}
        label = known.get(key, label)
        return spelling_of(label) if isinstance(self.model, Client) else label


def _content(item: Any) -> bytes:
    """Empty for a vector."""
    try:
        return encode_item(builtin(item) or "")
    except InputError:
        return b""


def _identity(item: Any) -> bytes:
    """By which the model knows an erased item."""
    try:
        return identity(encode_item(builtin(item) or ""))
    except InputError:  # A vector.
        return identity(None, builtin(item))


def _key(item: Any) -> bytes:
    """Empty for a blank text, which is not worth a call."""
    try:
        content = encode_item(builtin(item) or "")
    except InputError:  # A vector.
        return _identity(item)
    return digest(content) if content.strip() else b""


def _is_remembered(prediction: Prediction) -> bool:
    """Whether it gives a remembered example's label, which may be a person's, or the teacher's from an earlier run."""
    return prediction.familiarity == 1


def _with_label(prediction: Prediction, label: Label) -> Prediction:
    """The confidence is the model's in that label."""
    answer = replace(prediction, label=label, abstain=None, confidence=prediction.scores.get(label, 0.0))
    return replace(answer, label=None, abstain="out_of_scope") if label == NONE else answer
