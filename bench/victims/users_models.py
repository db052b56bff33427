"""Models that a user brings: a Python function, or a Hugging Face classifier."""

import hashlib
from collections.abc import Sequence
from pathlib import PureWindowsPath

import numpy as np

from bench.core.digests import digest, file_digest
from bench.core.errors import InputError
from bench.core.files import users_path
from bench.core.python_files import PREFIX, file_and_name, is_python
from bench.data.dataset import Example, sentences_of
from bench.storage.pretrained import without_folders
from bench.text.synonyms import Synonyms
from bench.threats.target import Target
from bench.threats.threat import Threat
from bench.victims.batching import Batcher
from bench.victims.function import Function, FunctionVictim
from bench.victims.hub_victim import HubVictim
from bench.victims.victim import Victim

HUB_PREFIX = "hf:"
CLASSES_NAMED, SUBSTITUTES_TRIED = 12, 8
_FIXED_TEXTS = (
    "A good film, and a fine price.",
    "The service was bad, and we will not call again.",
)


def is_users(reference: str) -> bool:
    """`reference` is no plugin's name."""
    return reference.lower().startswith((PREFIX, HUB_PREFIX)) or users_path(reference).is_dir()


def traits_offered(reference: str) -> frozenset[str]:
    more = () if is_python(reference) else ("gradients", "training")
    return frozenset({"texts", "pairs", *more})


def board_name(reference: str) -> str:
    """Without folders, which a record must not hold."""
    if is_python(reference):
        file, function = file_and_name(reference)
        return f"{PREFIX}{PureWindowsPath(file).name}:{function}"
    local = users_path(place := hub_place(reference))
    return HUB_PREFIX + (local.resolve().name if local.is_dir() else without_folders(place))


def hub_place(reference: str) -> str:
    """A classifier's name on the hub, or its folder."""
    if reference.lower() == HUB_PREFIX:
        raise InputError(f"{reference!r} must have the form hf:OWNER/NAME, or name a folder.")
    return reference[len(HUB_PREFIX) :] if reference.lower().startswith(HUB_PREFIX) else reference


def function_victim(
    function: Function,
    sample: Sequence[Example],
    labels: Sequence[str],
    given: Sequence[str] | None,
) -> FunctionVictim:
    """`labels` are the data's, and `given` the user's."""
    numbers = ["0", "1"] if {*labels} < {"0", "1"} else None
    return FunctionVictim(function, sample, given or numbers or labels)


def answers_digest(victim: Victim, sample: Sequence[Example], table: Synonyms) -> str | None:
    """Stands for weights that cannot be seen: the scores of some texts, and of their swaps."""
    if not victim.is_provable:
        return None
    threat, texts = Threat(table), list(sample)
    for example in sample:
        *premise, text = sentences_of(example)
        target = Target.under(threat, 0, text, 0, None, *premise)
        choices = range(1, min(target.is_option.shape[1], 1 + SUBSTITUTES_TRIED))
        texts += [target.example(target.render(np.minimum(n, target.sizes - 1))) for n in choices]
    return _scores_digest(victim, texts)


def code_digest(victim: Victim, reference: str, pairs: bool) -> str:
    """Its file, and what can be told of its weights whatever the data."""
    texts: list[Example] = [(_FIXED_TEXTS[0], text) if pairs else text for text in _FIXED_TEXTS]
    file = file_digest(users_path(file_and_name(reference)[0]))
    return digest(file, victim.is_provable and _scores_digest(victim, texts))


def _scores_digest(victim: Victim, texts: Sequence[Example]) -> str:
    scores = Batcher(victim).predict(texts, np.zeros(len(texts), dtype=np.int64)).scores
    return hashlib.sha256((scores.round(4) + 0.0).tobytes()).hexdigest()


def understanding(victim: FunctionVictim | HubVictim, columns: str, classes: Sequence[str]) -> str:
    """One line on how a user's model was understood."""
    more = f" and {len(classes) - CLASSES_NAMED:,} more" * (len(classes) > CLASSES_NAMED)
    steady = "depends on its batch" if victim.depends_on_batch else "deterministic"
    parts = [
        f"reads {columns}",
        f"classes in order {', '.join(classes[:CLASSES_NAMED])}{more}",
        f"gives {victim.gives}",
        steady if victim.deterministic else "randomised",
        f"decided by {victim.decided_by}",
    ]
    return "; ".join(parts)
