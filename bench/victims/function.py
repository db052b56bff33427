"""A user's function, and how it is called."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from bench.core.errors import InputError
from bench.core.progress import waiting_for
from bench.core.python_files import explained
from bench.data.dataset import Example
from bench.victims.answers import Parsed, parsed
from bench.victims.estimators import SharedFeatures
from bench.victims.pace import Pace
from bench.victims.reader import Form
from bench.victims.scales import Scale

Predict = Callable[[list[Any]], Any]

PROBE_TEXTS = 16
_EXPECTED = "It must take a list of texts, and return probabilities, logits or a label for each."


@dataclass
class Function:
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
    #: Of an endpoint: whether the answers that an earlier run got may stand for new calls.
    reuse: bool | None = None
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
    #: What becomes of the result of `call`. Unlike that, it runs in order and in one thread.
    finish: Callable[[Any], Any] = lambda result: result
    pace: Pace = field(default_factory=Pace)
    #: The names of the columns of the first DataFrame that it gave.
    columns: list[str] = field(default_factory=list)

    def in_calls(self, items: Any, most: int | None = None) -> Iterator[Any]:
        while len(items):  # An endpoint may lower its batch size on the way.
            size = min(self.pace.batch_size or len(items), most or len(items))
            yield items[:size]
            items = items[size:]

    def answers(self, texts: Sequence[Example], method: Predict | None = None) -> Parsed:
        """Of one call, to `call` if no other method is given."""
        return self.read(texts, partial(self.fetch, texts, method), method is None)

    def fetch(self, texts: Sequence[Example], method: Predict | None = None) -> Any:
        """The call itself. Under `pace.at_once`, several threads make one each."""
        with nullcontext() if self.is_paced else self.pace.turn():
            return (self.call if method is None else method)(list(texts))

    def read(
        self, texts: Sequence[Example], result: Callable[[], Any], is_of_call: bool = True
    ) -> Parsed:
        some = f"{len(texts):,} text(s), such as {_quoted(texts[0])}"
        with waiting_for(lambda: f"{self.name} on {some}"):
            answer = self.finish(result()) if is_of_call else result()
            if hasattr(answer, "columns") and is_of_call:
                self.columns = self.columns or list(map(str, answer.columns))
                answer = answer.rename(columns=str)[self.columns]
            return parsed(answer, len(texts))

    def answers_to(self, texts: Sequence[Example]) -> list[Parsed]:
        """Without those of the calls that fail."""
        seen = []
        for part in self.in_calls(texts, PROBE_TEXTS):
            with suppress(Exception, SystemExit):
                seen.append(self.answers(part))
        return seen

    def first_answers(self, texts: Sequence[Example], all_of_them: bool) -> list[Parsed]:
        """Enough to tell how to read it."""
        failures = []
        for text in texts[:PROBE_TEXTS]:
            try:
                # Copies, since a row for one text looks like one number for each of several.
                first = self.answers([text] * min(3, self.pace.batch_size or 3))
                break
            except (Exception, SystemExit) as error:
                failures.append(explained(error))
        else:
            raise InputError(
                f"The model failed on every text it was tried on, such as {_quoted(texts[0])}. "
                f"{failures[0]}. {_EXPECTED}"
            )
        if self.form == "answers":
            return [first]
        # One answer shows neither every name nor what a number stands for. Of a row of fractions
        # only the order counts, unless a goal picks a column.
        is_plain_row = not isinstance(first, list) and first.ndim == 2 and (first[:, 0] % 1).any()
        count = PROBE_TEXTS if is_plain_row and not all_of_them else None
        return [first, *self.answers_to(texts[:count])]


def as_function(model: Any, name: str) -> Function:
    """A function, or an object with one of scikit-learn's methods."""
    if isinstance(model, Function):
        return model
    if type(model).__name__ == "TextClassificationPipeline":
        return _of_pipeline(model, name)
    classes = getattr(getattr(model, "__self__", model), "classes_", None)
    labels = None if classes is None else list(map(str, np.asarray(classes).tolist()))
    for method in ("predict_proba", "decision_function", "__call__", "predict"):
        if callable(function := getattr(model, method, None)):
            called = getattr(model, "__name__", "") if method == "__call__" else method
            decide = None if method == "predict" else getattr(model, "predict", None)
            if SharedFeatures.fits(model, method):
                shared = SharedFeatures(model, method)
                function, decide = shared.scores, shared.predict
            return Function(
                function,
                labels,
                "labels" if labels and called == "predict" else None,
                decide,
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


def _quoted(text: Example) -> str:
    return repr(str(text)[:60])
