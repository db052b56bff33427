"""A user's model as it is: opened by its adapter, tried on some texts, and matched to the data."""

import hashlib
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from bench.core.arrays import Floats
from bench.core.digests import digest, file_digest
from bench.core.errors import InputError
from bench.core.files import users_path
from bench.core.python_files import file_and_name, is_python
from bench.core.versions import code_key
from bench.data.dataset import Example, Split, sentences_of
from bench.data.splits import evaluation_sample
from bench.threats.target import Target
from bench.threats.text.synonyms import Synonyms
from bench.threats.threat_model import ThreatModel
from bench.victims.adapters.adapter import Adapter
from bench.victims.adapters.hub import Classifier, HubVictim
from bench.victims.adapters.in_memory import is_in_memory
from bench.victims.batching import Batcher
from bench.victims.columns import Asked, Understanding, by_name, match_columns, named_output
from bench.victims.function import PROBE_TEXTS, as_function
from bench.victims.function_victim import SAMPLE_TEXTS, FunctionVictim
from bench.victims.paid_answers import PaidAnswers
from bench.victims.transformer import TransformerVictim
from bench.victims.victim import Victim

CLASSES_NAMED, SUBSTITUTES_TRIED = 12, 8
#: An endpoint is tried on fewer texts, which with their repeats and swaps come to `REMOTE_CHECKS`.
REMOTE_TEXTS, REMOTE_CHECKS = 4, 120
#: Those on which the logits of a checkpoint are looked at.
LOGIT_TEXTS = 16
#: What a costly model is taken to need for a token, where that cannot be seen: BERT's.
USUAL_MULTIPLY_ADDS = 85_000_000
_FIXED_TEXTS = (
    "A good film, and a fine price.",
    "The service was bad, and we will not call again.",
)


class UsersModel:
    #: Of an endpoint: a checksum of its scores on a few texts, or if those vary, of its labels.
    behaviour: str | None = None

    def __init__(
        self, adapter: Adapter, opened: Any, split: Split, asked: Asked, table: Synonyms
    ) -> None:
        self.adapter, request = adapter, adapter.request
        #: What else its record says of it.
        self.facts: dict[str, Any] = {"revision": getattr(adapter, "revision", None)}
        #: How a function's numbers are read, on which its outcomes depend as on its weights.
        self.reading: list[str] = []
        #: The class whose version its results have.
        self.versioned: type = HubVictim if type(adapter) is Classifier else type(adapter)
        if asked.scale:
            self.facts["scores"] = asked.scale
        if adapter.takes_prompt:
            self.facts |= {"prompt": request.prompt, "answer_words": list(request.answer_words)}
            asked = asked._replace(given=request.labels)
        size = REMOTE_TEXTS if adapter.is_remote else SAMPLE_TEXTS
        self._sample = sample = split.take(evaluation_sample(split, size)).examples
        if isinstance(opened, HubVictim):
            opened.fit(asked, [*sample[:LOGIT_TEXTS], *request.as_examples(_FIXED_TEXTS)])
        elif not isinstance(opened, Victim):
            opened = self._of_function(opened, sample, asked, table)
        elif asked.scale:
            raise InputError("--scores does not fit: this adapter reads its model itself.")
        self.victim: Victim = opened
        if adapter.is_costly(adapter.settings) and not opened.multiply_adds:
            opened.multiply_adds = USUAL_MULTIPLY_ADDS
        self._match_labels(asked)

    def _of_function(
        self, model: Any, sample: Sequence[Example], asked: Asked, table: Synonyms
    ) -> FunctionVictim:
        request = self.adapter.request
        request.pace.at_once = self.adapter.calls_at_once
        function = replace(as_function(model, request.place), pace=request.pace)
        fixed = request.as_examples(_FIXED_TEXTS)
        swapped = partial(_with_swaps, sample[:PROBE_TEXTS], table)
        victim = FunctionVictim(function, sample, asked, lambda: fixed + swapped())
        self.adapter.require_usable()
        self.reading = [victim.reader.form, victim.reader.scale]
        if not is_in_memory(request.place):
            # Its file or its prompt, and what can be told of its weights whatever the data.
            own, scores = (
                digest(request.prompt, list(request.answer_words)),
                Batcher(victim).predict,
            )
            if is_python(request.place):
                own = file_digest(users_path(file_and_name(request.place)[0]))
            self.facts["code"] = digest(own, victim.is_provable and _checksum(scores(fixed).scores))
            answers = _checksum(scores(swapped()).scores) if victim.is_provable else None
            self.facts["answers"] = answers
            if self.adapter.is_remote:
                self.behaviour = answers or digest(scores(swapped()).scores.argmax(-1).tolist())
        victim.require_rightly_read()
        return victim

    def tried_with(self, table: Synonyms) -> Self:
        """With the `answers` that it would have had, had it been opened with that table."""
        other = copy(self)
        if self.facts.get("answers"):
            scores = Batcher(self.victim).predict(_with_swaps(self._sample[:PROBE_TEXTS], table))
            other.facts = self.facts | {"answers": _checksum(scores.scores)}
        return other

    def _match_labels(self, asked: Asked) -> None:
        _, _, own, output = self._understanding
        columns = output.labels_in(asked) if output else asked.given
        columns = columns or (own and by_name(asked.labels, own, asked.about))
        #: The data's name for each of its classes, and its own where it has one.
        self.labels = match_columns(asked.labels, columns, self.victim.classes)[0]
        self.own_labels = own or self.labels
        if asked.has_threshold and isinstance(self.victim, FunctionVictim):
            for names in (self.own_labels, self.labels):  # The data's names go before the model's.
                if found := named_output(names, asked.about[:1]):
                    self.victim.reader.pinned = found.column

    @property
    def _understanding(self) -> Understanding:
        if isinstance(self.victim, FunctionVictim | TransformerVictim):
            return self.victim.understanding
        return Understanding()

    @property
    def settings(self) -> dict[str, Any]:
        """Those that its results depend on."""
        own, output = self.adapter.settings.stored(), self._understanding.output
        kept = {name: value for name, value in own.items() if name not in self.adapter.unrecorded}
        return kept | ({"output": output.name} if output else {})

    @property
    def trouble(self) -> str | None:
        return self.victim.function.trouble() if isinstance(self.victim, FunctionVictim) else None

    def keep_answers(self, *known_by: object) -> None:
        """An endpoint's from now on, under all that can be told of it and of how it is read."""
        if isinstance(victim := self.victim, FunctionVictim) and victim.function.reuse is not None:
            key = digest("answers", code_key(self.versioned), self.settings, self.reading, known_by)
            victim.paid = PaidAnswers(key, victim.function.reuse)

    def understood(self, columns: str, threshold: str | None) -> str:
        """One line on how it was understood. Raises if an answer has since shown that wrong."""
        victim, classes = self.victim, self.labels
        if isinstance(victim, FunctionVictim):
            victim.require_rightly_read()
        more = f" and {len(classes) - CLASSES_NAMED:,} more" if len(classes) > CLASSES_NAMED else ""
        steady = "deterministic" if victim.is_provable else "may sample"
        steady = "depends on its batch" if victim.depends_on_batch else steady
        gives, decided_by, _, output = self._understanding
        parts = [
            f"reads {columns}",
            f"classes in order {', '.join(classes[:CLASSES_NAMED])}{more}",
            f"gives {gives}",
            *([f"is measured on its label {output.name}"] if output else []),
            steady if victim.deterministic else "randomised",
            f"decided by {threshold or decided_by}",
        ]
        return "; ".join(parts)


def _with_swaps(sample: Sequence[Example], table: Synonyms) -> list[Example]:
    """The texts whose scores stand for weights that cannot be seen."""
    threat, texts = ThreatModel(table), list(sample)
    for example in sample:
        *premise, text = sentences_of(example)
        target = Target.under(threat, 0, text, 0, None, *premise)
        choices = range(1, min(target.is_option.shape[1], 1 + SUBSTITUTES_TRIED))
        texts += [target.example(target.render(np.minimum(n, target.sizes - 1))) for n in choices]
    return texts


def _checksum(scores: Floats) -> str:
    return hashlib.sha256((scores.round(4) + 0.0).tobytes()).hexdigest()
