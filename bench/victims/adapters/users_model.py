"""A user's model as it is: opened by its adapter, tried on some texts, and matched to the data."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bench.core.arrays import Floats
from bench.core.digests import digest, file_digest
from bench.core.errors import InputError
from bench.core.files import users_path
from bench.core.python_files import PREFIX, file_and_name, is_python
from bench.data.dataset import Example, Split, sentences_of
from bench.data.labelled import is_number, label_key
from bench.data.splits import evaluation_sample
from bench.threats.target import Target
from bench.threats.text.synonyms import Synonyms
from bench.threats.threat_model import ThreatModel
from bench.victims.adapters.adapter import Adapter
from bench.victims.adapters.hub import Classifier
from bench.victims.batching import Batcher
from bench.victims.columns import Asked, by_name, match_columns, named_output
from bench.victims.function import PROBE_TEXTS, SAMPLE_TEXTS, Function, FunctionVictim, as_function
from bench.victims.hub_victim import HubVictim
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


@dataclass(frozen=True)
class UsersModel:
    adapter: Adapter
    victim: Victim
    #: The data's name for each of its classes.
    labels: Sequence[str]
    #: What else its record says of it.
    facts: dict[str, Any]
    #: Of an endpoint: a checksum of its scores on a few texts, or if those vary, of its labels.
    behaviour: str | None

    @property
    def own_labels(self) -> Sequence[str]:
        """Its own name for each, where it has one."""
        return getattr(self.victim, "own_labels", None) or self.labels

    @property
    def settings(self) -> dict[str, Any]:
        """Those that its results depend on."""
        own, output = self.adapter.settings.stored(), getattr(self.victim, "output", None)
        kept = {name: value for name, value in own.items() if name not in self.adapter.unrecorded}
        return kept | ({"output": output.name} if output else {})

    @property
    def trouble(self) -> str | None:
        return self.victim.function.trouble() if isinstance(self.victim, FunctionVictim) else None

    @property
    def reading(self) -> list[object]:
        """How a function's numbers are read, on which its outcomes depend as on its weights."""
        if not isinstance(self.victim, FunctionVictim):
            return []
        return [self.victim.reader.form, self.victim.reader.scale]

    @property
    def versioned(self) -> type:
        """The class whose version its results have."""
        return HubVictim if type(self.adapter) is Classifier else type(self.adapter)

    def understood(self, columns: str, threshold: str | None) -> str:
        """One line on how it was understood. Raises if an answer has since shown that wrong."""
        victim, classes = self.victim, self.labels
        if isinstance(victim, FunctionVictim):
            victim.require_rightly_read()
        more = f" and {len(classes) - CLASSES_NAMED:,} more" if len(classes) > CLASSES_NAMED else ""
        steady = "deterministic" if victim.is_provable else "may sample"
        steady = "depends on its batch" if victim.depends_on_batch else steady
        output = getattr(victim, "output", None)
        parts = [
            f"reads {columns}",
            f"classes in order {', '.join(classes[:CLASSES_NAMED])}{more}",
            f"gives {getattr(victim, 'gives', 'a score for each class')}",
            *([f"is measured on its label {output.name}"] if output else []),
            steady if victim.deterministic else "randomised",
            f"decided by {threshold or getattr(victim, 'decided_by', 'the greatest score')}",
        ]
        return "; ".join(parts)


def open_users_model(
    adapter: Adapter, model: Any, split: Split, asked: Asked, table: Synonyms
) -> UsersModel:
    """`model` is what the adapter opened."""
    request = adapter.request
    facts: dict[str, Any] = {"revision": getattr(adapter, "revision", None)}
    facts |= {"scores": asked.scale} if asked.scale else {}
    behaviour = None
    if adapter.takes_prompt:
        facts |= {"prompt": request.prompt, "answer_words": list(request.answer_words)}
        asked = asked._replace(given=request.labels)
    size = REMOTE_TEXTS if adapter.is_remote else SAMPLE_TEXTS
    sample = split.take(evaluation_sample(split, size)).examples
    if isinstance(model, Victim):
        victim = model
        if isinstance(victim, HubVictim):
            victim.fit(asked, [*sample[:LOGIT_TEXTS], *_fixed_texts(request.pairs)])
        elif asked.scale:
            raise InputError("--scores does not fit: this adapter reads its model itself.")
    else:
        function = model if isinstance(model, Function) else as_function(model, request.place)
        swapped = partial(_with_swaps, sample[:PROBE_TEXTS], table)
        victim = FunctionVictim(
            function, sample, asked, request.pace, lambda: _fixed_texts(request.pairs) + swapped()
        )
        adapter.require_usable()
        if asked.has_threshold and not asked.given:
            _require_clear_probability(victim, asked.about[0])
        if request.place != PREFIX:
            facts["code"], texts = _code_digest(victim, adapter), swapped()
            facts["answers"] = _scores_digest(victim, texts) if victim.is_provable else None
            if adapter.is_remote:
                behaviour = facts["answers"] or digest(_scores(victim, texts).argmax(-1).tolist())
        victim.require_rightly_read()
    if adapter.is_costly(adapter.settings) and not victim.multiply_adds:
        victim.multiply_adds = USUAL_MULTIPLY_ADDS
    opened = UsersModel(adapter, victim, _labels_of(victim, asked), facts, behaviour)
    if asked.has_threshold and isinstance(victim, FunctionVictim):
        for names in (opened.own_labels, opened.labels):  # The data's names go before the model's.
            if column := named_output(names, asked.about[:1]):
                victim.pin(column.column)
    return opened


def _labels_of(victim: Victim, asked: Asked) -> Sequence[str]:
    """The data's name for each of its classes."""
    own, output = getattr(victim, "own_labels", None), getattr(victim, "output", None)
    if output:
        columns = output.labels_in(asked)
    else:
        columns = asked.given or (own and by_name(asked.labels, own, asked.about))
    return match_columns(asked.labels, columns, victim.classes)[0]


def _require_clear_probability(victim: FunctionVictim, label: str) -> None:
    """One number is the second class's, but a threshold on the first suggests otherwise."""
    reader = victim.reader
    if reader.form == "number" and not reader.is_named:
        first, second = reader.classes
        if label_key(label) == label_key(first) and not is_number(first):
            raise InputError(
                f"The model gives one probability. If it is that of {first}, give --labels "
                f"{second},{first}. If it is that of {second}, give --labels {first},{second}."
            )


def _with_swaps(sample: Sequence[Example], table: Synonyms) -> list[Example]:
    """The texts whose scores stand for weights that cannot be seen."""
    threat, texts = ThreatModel(table), list(sample)
    for example in sample:
        *premise, text = sentences_of(example)
        target = Target.under(threat, 0, text, 0, None, *premise)
        choices = range(1, min(target.is_option.shape[1], 1 + SUBSTITUTES_TRIED))
        texts += [target.example(target.render(np.minimum(n, target.sizes - 1))) for n in choices]
    return texts


def _fixed_texts(pairs: bool) -> list[Example]:
    return [(_FIXED_TEXTS[0], text) if pairs else text for text in _FIXED_TEXTS]


def _code_digest(victim: Victim, adapter: Adapter) -> str:
    """Its file or its prompt, and what can be told of its weights whatever the data."""
    request = adapter.request
    texts = _fixed_texts(request.pairs)
    own = digest(request.prompt, list(request.answer_words))
    if is_python(request.place):
        own = file_digest(users_path(file_and_name(request.place)[0]))
    return digest(own, victim.is_provable and _scores_digest(victim, texts))


def _scores_digest(victim: Victim, texts: Sequence[Example]) -> str:
    return hashlib.sha256((_scores(victim, texts).round(4) + 0.0).tobytes()).hexdigest()


def _scores(victim: Victim, texts: Sequence[Example]) -> Floats:
    return Batcher(victim).predict(texts, np.zeros(len(texts), dtype=np.int64)).scores
