"""A user's model as it is: opened by its adapter, tried on some texts, and matched to the data."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bench.core.digests import digest, file_digest
from bench.core.errors import InputError
from bench.core.files import users_path
from bench.core.python_files import PREFIX, file_and_name, is_python
from bench.data.dataset import Example, Split, sentences_of
from bench.data.splits import evaluation_sample
from bench.threats.target import Target
from bench.threats.text.synonyms import Synonyms
from bench.threats.threat_model import ThreatModel
from bench.victims.adapters.adapter import Adapter, Request
from bench.victims.adapters.hub import Classifier, HubVictim
from bench.victims.batching import Batcher
from bench.victims.columns import Asked, Understanding, by_name, match_columns, named_output
from bench.victims.function import PROBE_TEXTS, as_function
from bench.victims.function_victim import SAMPLE_TEXTS, FunctionVictim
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
        return _understanding(self.victim).labels or self.labels

    @property
    def settings(self) -> dict[str, Any]:
        """Those that its results depend on."""
        own, output = self.adapter.settings.stored(), _understanding(self.victim).output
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
        gives, decided_by, _, output = _understanding(victim)
        parts = [
            f"reads {columns}",
            f"classes in order {', '.join(classes[:CLASSES_NAMED])}{more}",
            f"gives {gives}",
            *([f"is measured on its label {output.name}"] if output else []),
            steady if victim.deterministic else "randomised",
            f"decided by {threshold or decided_by}",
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
    fixed: list[Example] = [
        (_FIXED_TEXTS[0], one) if request.pairs else one for one in _FIXED_TEXTS
    ]
    if isinstance(model, Victim):
        victim = model
        if isinstance(victim, HubVictim):
            victim.fit(asked, [*sample[:LOGIT_TEXTS], *fixed])
        elif asked.scale:
            raise InputError("--scores does not fit: this adapter reads its model itself.")
    else:
        function = replace(as_function(model, request.place), pace=request.pace)
        swapped = partial(_with_swaps, sample[:PROBE_TEXTS], table)
        victim = FunctionVictim(function, sample, asked, lambda: fixed + swapped())
        adapter.require_usable()
        if request.place != PREFIX:
            facts["code"], texts = _code_digest(victim, request, fixed), swapped()
            facts["answers"] = _scores_digest(victim, texts) if victim.is_provable else None
            if adapter.is_remote:
                behaviour = facts["answers"] or _labels_digest(victim, texts)
        victim.require_rightly_read()
    if adapter.is_costly(adapter.settings) and not victim.multiply_adds:
        victim.multiply_adds = USUAL_MULTIPLY_ADDS
    opened = UsersModel(adapter, victim, _labels_of(victim, asked), facts, behaviour)
    if asked.has_threshold and isinstance(victim, FunctionVictim):
        for names in (opened.own_labels, opened.labels):  # The data's names go before the model's.
            if column := named_output(names, asked.about[:1]):
                victim.reader.pinned = column.column
    return opened


def _understanding(victim: Victim) -> Understanding:
    if isinstance(victim, FunctionVictim | TransformerVictim):
        return victim.understanding
    return Understanding()


def _labels_of(victim: Victim, asked: Asked) -> Sequence[str]:
    """The data's name for each of its classes."""
    _, _, own, output = _understanding(victim)
    if output:
        return match_columns(asked.labels, output.labels_in(asked), victim.classes)[0]
    columns = asked.given or (own and by_name(asked.labels, own, asked.about))
    return match_columns(asked.labels, columns, victim.classes)[0]


def _with_swaps(sample: Sequence[Example], table: Synonyms) -> list[Example]:
    """The texts whose scores stand for weights that cannot be seen."""
    threat, texts = ThreatModel(table), list(sample)
    for example in sample:
        *premise, text = sentences_of(example)
        target = Target.under(threat, 0, text, 0, None, *premise)
        choices = range(1, min(target.is_option.shape[1], 1 + SUBSTITUTES_TRIED))
        texts += [target.example(target.render(np.minimum(n, target.sizes - 1))) for n in choices]
    return texts


def _code_digest(victim: Victim, request: Request, texts: Sequence[Example]) -> str:
    """Its file or its prompt, and what can be told of its weights whatever the data."""
    own = digest(request.prompt, list(request.answer_words))
    if is_python(request.place):
        own = file_digest(users_path(file_and_name(request.place)[0]))
    return digest(own, victim.is_provable and _scores_digest(victim, texts))


def _scores_digest(victim: Victim, texts: Sequence[Example]) -> str:
    scores = Batcher(victim).predict(texts).scores
    return hashlib.sha256((scores.round(4) + 0.0).tobytes()).hexdigest()


def _labels_digest(victim: Victim, texts: Sequence[Example]) -> str:
    return digest(Batcher(victim).predict(texts).scores.argmax(-1).tolist())
