"""A user's function as a victim."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import cycle, islice
from typing import Any, NamedTuple

import numpy as np

from bench.core.arrays import Floats, Ints
from bench.core.errors import InputError
from bench.core.progress import notice, waiting_for
from bench.core.python_files import explained
from bench.data.dataset import Example
from bench.threats.goal import has_no_label
from bench.victims.answers import Parsed, class_key, parsed
from bench.victims.batching import Batcher
from bench.victims.columns import Asked, may_be_alone
from bench.victims.pace import Pace
from bench.victims.reader import (
    Form,
    Misread,
    Reader,
    UnknownLabel,
    are_distributions,
    only,
    with_decisions,
)
from bench.victims.scales import CERTAIN, Doubt, Scale, score_step, share_tied
from bench.victims.victim import Victim

Predict = Callable[[list[Any]], Any]

PROBE_TEXTS, PROBE_CALLS, TEXTS_ALONE = 16, 4, 8
#: What its numbers are is told from so many texts.
SAMPLE_TEXTS = 256
# Log-probabilities that differ by less are float noise, not a draw.
NOISE = 1e-4
# Padding and other kernels move them by more than a repeated call does.
BATCH_NOISE = 1e-3
_EXPECTED = "It must take a list of texts, and return probabilities, logits or a label for each."
CONSTANT = ", so far the same for every text of a class, so in effect only labels"
_GIVES: dict[Form, tuple[str, str]] = {
    "rows": ("a score for each class", "the greatest score"),
    "named": ("scores by name", "the greatest score"),
    "top": ("one label with its score", "that label"),
    "labels": ("only labels", "that label"),
    "answers": ("an answer in words", "that answer"),
}
#: What one number is called, and above what it stands for the second class.
_ONE: dict[Scale, tuple[str, float]] = {
    "probabilities": ("probability", 0.5),
    "percent": ("percentage", 50),
    "logits": ("logit", 0),
    "signed": ("signed score", 0),
}


class Function(NamedTuple):
    call: Predict
    #: What an estimator calls its columns.
    labels: Sequence[str] | None = None
    #: What it gives, where the name of its method leaves no doubt.
    form: Form | None = None
    #: An estimator's own `predict`, beside the method that gives its scores.
    decide: Predict | None = None
    name: str = "the model"
    #: Whether `decide` may be meant for other input than texts, as a network's often is.
    is_doubtful: bool = False
    #: Whether it keeps to --rate by itself.
    is_paced: bool = False
    #: Of an endpoint: why its latest call failed, if it did.
    trouble: Callable[[], str | None] = lambda: None
    #: What its numbers are, where the name of its method leaves no doubt.
    scale: Scale | None = None
    #: Whether it gives every output of a checkpoint, after a softmax or the sigmoid of just one.
    is_checkpoint: bool = False
    #: Of a checkpoint: the same outputs as logits.
    logits: Predict | None = None
    #: Whether it may draw its answers, however well they have agreed so far.
    may_sample: bool = False
    #: Whether it leaves part of an example unread.
    cuts: Callable[[Example], bool] = lambda example: False


def as_function(model: Any, name: str) -> Function:
    """A function, or an object with one of scikit-learn's methods."""
    if type(model).__name__ == "TextClassificationPipeline":
        return _of_pipeline(model, name)
    classes = getattr(getattr(model, "__self__", model), "classes_", None)
    labels = None if classes is None else list(map(str, np.asarray(classes).tolist()))
    for method in ("predict_proba", "decision_function", "__call__", "predict"):
        if callable(function := getattr(model, method, None)):
            called = getattr(model, "__name__", "") if method == "__call__" else method
            return Function(
                function,
                labels,
                "labels" if labels and called == "predict" else None,
                None if method == "predict" else getattr(model, "predict", None),
                name,
                is_doubtful=method == "__call__",
                scale="signed" if called == "decision_function" else None,
            )
    raise InputError(f"{name} is no function, and has no predict_proba or predict. {_EXPECTED}")


def _of_pipeline(pipeline: Any, name: str) -> Function:
    def call(texts: list[Example]) -> Any:
        return pipeline(
            [t if isinstance(t, str) else {"text": t[0], "text_pair": t[1]} for t in texts]
        )

    names = pipeline.model.config.id2label
    labels = [str(names[index]) for index in sorted(names)]
    return Function(call, labels, name=name, is_checkpoint=len(labels) == 1)


class FunctionVictim(Victim):
    seeded = False

    def __init__(
        self,
        function: Predict | Function,
        texts: Sequence[Example],
        asked: Asked | None = None,
        pace: Pace | None = None,
        spare: Callable[[], Sequence[Example]] = tuple,
    ) -> None:
        """Tries the function on some of `texts`, to learn what it gives and whether it is steady.

        It gets the `spare` texts too, if its answers to those leave a doubt.
        """
        self.function = function if isinstance(function, Function) else Function(function)
        self.pace, asked = pace or Pace(), asked or Asked()
        if asked.has_threshold:  # That decides in place of the function.
            self.function = self.function._replace(decide=None)
        if self.function.logits and asked.scale and asked.scale not in CERTAIN:
            self.function = self.function._replace(call=self.function.logits, logits=None)
        self._misread: str | None = None
        #: The names of a DataFrame's columns.
        self._columns: list[str] | None = None
        #: For each predicted class, the first scores that came with it.
        self._usual: dict[int, Floats] = {}
        self._first_scores: dict[Example, Floats] = {}
        self._scores_vary = self._ignores_scores = False
        #: Each class that had the best score, with another that was decided on in its place.
        self._overruled: set[tuple[int, int]] = set()
        # Where each text is a call of its own, repeats within the probe only cost.
        size = min(len(texts), PROBE_TEXTS) if self.function.form == "answers" else PROBE_TEXTS
        probe = list(islice(cycle(texts), size))
        seen = self._first_answers(texts, all_of_them=bool(asked.about))
        self.reader = self._decided_reader(seen, asked, spare)
        if self.function.decide and self.function.is_doubtful:
            try:
                self._decisions(self.function.decide, probe[: self.pace.batch_size])
            except Exception as error:
                notice(f"The model's predict is not used, since it fails. {explained(error)}")
                self.function = self.function._replace(decide=None)
                self.reader = self._decided_reader(seen, asked, spare)
        self._look_behind_a_softmax(texts, asked, spare)
        self._has_threshold = asked.has_threshold
        self.output, self.may_give_no_label = self.reader.output, self.reader.form == "answers"
        self._is_too_early_to_tell = self.reader.form == "rows" and len(set(texts)) < 2
        super().__init__(2 if self.output else len(self.reader.classes))
        if self.function.decide or self.reader.form == "top":
            self._probed(texts)
            self._ignores_scores = self._scores_mislead
        self._texts_tried = len(set(probe))
        first, *again = (self._probed(probe) for _ in range(PROBE_CALLS))
        distinct = {text: row for row, text in enumerate(probe)}
        self.score_ties = share_tied(first[[*distinct.values()]])
        if any(_differ(other, first, NOISE) for other in again):
            self.treat_as_randomised()
            return
        for text, row in list(distinct.items())[: TEXTS_ALONE * (self.pace.batch_size != 1)]:
            alone = self._probed([text])[0]
            fails_only_alone = np.isnan(alone).any() and not np.isnan(first[row]).any()
            self.depends_on_batch |= fails_only_alone or _differ(alone, first[row], BATCH_NOISE)

    @property
    def own_labels(self) -> Sequence[str] | None:
        """What it calls its classes, if it says."""
        if self.output:
            return self.output.classes
        return self.reader.classes if self.reader.is_named else None

    @property
    def is_provable(self) -> bool:
        return super().is_provable and not self.function.may_sample

    @property
    def has_scores(self) -> bool:
        return (self._scores_vary or self._is_too_early_to_tell) and not self._scores_mislead

    @property
    def score_step(self) -> float:
        rows = [row for row in self._first_scores.values() if not has_no_label(row)]
        return score_step(np.array(rows)) if self.has_scores and rows else 1

    @property
    def _scores_mislead(self) -> bool:
        """A threshold overrules one way. Both ways, the scores must be of other classes."""
        is_mutual = any((decided, best) in self._overruled for best, decided in self._overruled)
        return is_mutual or (self.reader.form == "top" and bool(self._overruled))

    @property
    def gives(self) -> str:
        form, scale = self.reader.form, self.reader.scale
        if self.output:
            said = f"a {_ONE[scale][0]} for each label alone"
        elif form == "number":
            said = f"one {_ONE[scale][0]}{', of the second class' if self._has_threshold else ''}"
        elif self._has_threshold and scale != "probabilities":
            said = f"{_GIVES[form][0]}, read as {scale}"
        else:
            said = _GIVES[form][0]
        if self.may_give_no_label:
            return f"{said}, with {'the' if self.has_scores else 'no'} probabilities of its tokens"
        if self._scores_mislead:
            return f"{said}, which its labels contradict, so in effect only labels"
        is_constant = not self.has_scores and self._texts_tried > len(self._usual)
        return said + CONSTANT if is_constant and form != "labels" else said

    @property
    def decided_by(self) -> str:
        if self.function.decide:
            return "its own predict"
        if self.output:
            return self.output.decided_by
        if self.reader.form == "number":
            return f"whether that is above {_ONE[self.reader.scale][1]}, for the second class"
        return _GIVES[self.reader.form][1]

    def pin(self, column: int) -> None:
        """Names the class of the threshold, which is known once the classes have their labels."""
        self.reader = replace(self.reader, pinned=column)

    def require_rightly_read(self) -> None:
        """One answer that does not fit the reading puts the verdicts on all others in doubt."""
        if self._misread:
            raise Misread(self._misread)

    def cuts(self, example: Example) -> bool:
        return self.function.cuts(example)

    def treat_as_randomised(self) -> None:
        self.deterministic = False
        notice("The model answers differently when asked twice; treating it as randomised.")

    def batches(self, lengths: Ints | Floats) -> Iterator[Ints]:
        """Each is one call, so that a failure repeats no other."""
        return (part for batch in super().batches(lengths) for part in self._in_calls(batch))

    def predict(self, texts: Sequence[Example], seeds: Ints) -> Floats:
        return np.concatenate([self._predict(part) for part in self._in_calls(texts)])

    def _in_calls(self, items: Any, most: int | None = None) -> Iterator[Any]:
        while len(items):  # An endpoint may lower its batch size on the way.
            size = min(self.pace.batch_size or len(items), most or len(items))
            yield items[:size]
            items = items[size:]

    def _predict(self, texts: Sequence[Example]) -> Floats:
        self.require_rightly_read()
        answers, decide = self._call(self.function.call, texts), self.function.decide
        try:
            scores = self.reader.scores(answers)
        except Misread as error:
            self._misread = str(error)
            raise
        decided = self._decisions(decide, texts) if decide else self.reader.decisions(answers)
        if decided is not None and scores.shape[1] == self.classes:
            is_behind = scores[np.arange(len(decided)), decided] < scores.max(-1)
            best = scores[is_behind].argmax(-1)
            self._overruled.update(zip(best.tolist(), decided[is_behind].tolist(), strict=True))
            scores = (
                only(decided, self.classes)
                if self._ignores_scores
                else with_decisions(scores, decided)
            )
        if len(self._first_scores) < SAMPLE_TEXTS:
            self._first_scores.update(zip(texts, scores.copy(), strict=False))
        if not self._scores_vary:
            self._look_for_scores(scores)
        return scores

    def _decisions(self, decide: Predict, texts: Sequence[Example]) -> Ints:
        answers = self._call(decide, texts)
        if isinstance(answers, list) and answers[0].chosen is not None:
            return self.reader.columns(np.array([one.chosen for one in answers]))
        if isinstance(answers, list) or answers.ndim == 2:
            return np.asarray(self.reader.scores(answers).argmax(-1))
        return self.reader.columns(answers)

    def _look_for_scores(self, scores: Floats) -> None:
        """They tell more than labels once two texts of one predicted class differ in them."""
        scores = scores[~(np.isnan(scores).any(-1) | has_no_label(scores))]
        predicted = scores.argmax(-1)
        for column in np.unique(predicted).tolist():
            rows = scores[predicted == column]
            usual = self._usual.setdefault(column, rows[0].copy())
            self._scores_vary |= bool((rows != usual).any())
            self._is_too_early_to_tell &= bool(np.isfinite(rows).all())
        if self._scores_vary:
            self._usual.clear()

    def _call(self, function: Predict, texts: Sequence[Example]) -> Parsed:
        name = self.function.name
        if not self.function.is_paced:
            self.pace.wait()
        with waiting_for(lambda: f"{name} on {len(texts):,} text(s), such as {_quoted(texts[0])}"):
            answer = function(list(texts))
            if hasattr(answer, "columns") and function is self.function.call:
                self._columns = self._columns or list(map(str, answer.columns))
                answer = answer.rename(columns=str)[self._columns]
            return parsed(answer, len(texts))

    def _first_answers(self, texts: Sequence[Example], all_of_them: bool) -> list[Parsed]:
        seen = [first := self._first_answer(texts[:PROBE_TEXTS])]
        if self.function.form == "answers":
            return seen
        # One answer shows neither every name nor what a number stands for. Of a row of fractions
        # only the order counts, unless a goal picks a column.
        is_plain_row = not isinstance(first, list) and first.ndim == 2 and (first[:, 0] % 1).any()
        count = PROBE_TEXTS if is_plain_row and not all_of_them else None
        return seen + self._answers_to(self.function.call, texts[:count])

    def _answers_to(self, function: Predict, texts: Sequence[Example]) -> list[Parsed]:
        """Without those of the calls that fail."""
        seen = []
        for part in self._in_calls(texts, PROBE_TEXTS):
            with suppress(Exception, SystemExit):
                seen.append(self._call(function, part))
        return seen

    def _decided_reader(
        self, seen: list[Parsed], asked: Asked, spare: Callable[[], Sequence[Example]]
    ) -> Reader:
        with suppress(Doubt):
            return self._fitted_reader(seen, asked)
        return self._fitted_reader(seen + self._answers_to(self.function.call, spare()), asked)

    def _fitted_reader(self, seen: Sequence[Parsed], asked: Asked) -> Reader:
        function, own = self.function, self.function.labels is not None
        labels = function.labels or asked.expected
        asked = asked._replace(scale=asked.scale or function.scale)
        reader = Reader.of_form(seen, labels, own, function.form, asked.scale)
        if reader.form == "rows" and not own:
            if {*map(class_key, labels)} <= {*map(class_key, self._columns or ())}:
                reader = Reader("rows", self._columns or (), True)
            elif len(labels) == len(reader.classes):  # A `predict` answers with these.
                reader = Reader("rows", labels, False)
        only_guides = function.decide is not None
        return reader.fitted(seen, asked, self._columns, only_guides, function.is_checkpoint)

    def _look_behind_a_softmax(
        self, texts: Sequence[Example], asked: Asked, spare: Callable[[], Sequence[Example]]
    ) -> None:
        """A server takes one over the labels of a multi-label checkpoint too."""
        logits, reader = self.function.logits, self.reader
        if not logits or reader.output or reader.scale != "probabilities":
            return
        if may_be_alone(reader.classes, asked) and (
            seen := self._answers_to(logits, [*texts, *spare()[:TEXTS_ALONE]])
        ):
            behind = self._fitted_reader(seen, asked._replace(scale="logits"))
            # A server that does not know the request gives its softmax again.
            if behind.output and not are_distributions(seen):
                self.reader, self.function = behind, self.function._replace(call=logits)

    def _first_answer(self, texts: Sequence[Example]) -> Parsed:
        failures = []
        for text in texts:
            try:
                # Copies, since a row for one text looks like one number for each of several.
                return self._call(self.function.call, [text] * min(3, self.pace.batch_size or 3))
            except (Exception, SystemExit) as error:
                failures.append(explained(error))
        raise InputError(
            f"The model failed on every text it was tried on, such as {_quoted(texts[0])}. "
            f"{failures[0]}. {_EXPECTED}"
        )

    def _probed(self, texts: Sequence[Example]) -> Floats:
        scores, failures = Batcher(self).predict(texts, np.zeros(len(texts), dtype=np.int64))
        for failure in failures.values():
            # Its other answers may be misread too: say 0 and 1, for the labels 1 and 2.
            if failure.startswith(UnknownLabel.__name__):
                raise InputError(
                    f"For a text, {failure.partition(': ')[2]}: "
                    f"{', '.join(self.reader.classes[:12])}. Have it return those, or name all of "
                    "its labels with --labels. If it gives a score, say which kind with --scores."
                )
        return scores


def _differ(scores: Floats, usual: Floats, noise: float) -> bool:
    return bool((np.abs(scores - usual) > noise * (1 + np.abs(usual))).any())


def _quoted(text: Example) -> str:
    return repr(str(text)[:60])
