"""A filter whose score no added text can lower, and no disguise that keeps the skeleton."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from pydantic import Field
from torch import Tensor, nn

from bench.core.arrays import Floats, Ints
from bench.core.errors import InputError
from bench.core.progress import notice, track
from bench.core.settings import Flagging
from bench.data.dataset import Split
from bench.models.model import Task
from bench.models.monotone.runs import LONGEST
from bench.models.monotone.weights import Weights
from bench.models.text_model import TextModel
from bench.threats.text.skeleton import skeleton
from bench.threats.threat import Slot

FOLDS = 5
#: A threshold rests on enough harmless texts if so many of them are false alarms.
ENOUGH_ALARMS = 20
#: The logits between a usual harmless text and a usual flagged one.
SPREAD = 10
#: The logit of a label that it never says, and a bound on one that has none.
NEVER, UNBOUNDED = -50.0, 1e9


class Monotone(TextModel):
    """A filter for one label, proven against all added text and most disguises."""

    class Settings(Flagging):
        false_alarms: float = Field(0.005, gt=0, lt=1)
        """The share of harmless texts that it may flag. Texts that training did not see set it."""
        window: int = Field(100, ge=LONGEST, le=10_000)
        """A text's score is that of its highest window of so many letters and digits."""

    version = 1
    dataset_defaults = {"sms": {"label": "spam"}}
    settings: Settings

    def __init__(self, settings: Settings, task: Task) -> None:
        super().__init__(settings, task)  # type: ignore[arg-type]
        self.flagged = settings.class_among(task.labels)
        self.keys: Tensor
        self.values: Tensor
        self.otherwise: Tensor
        self.register_buffer("keys", torch.empty(0, dtype=torch.int64))
        self.register_buffer("values", torch.empty(0, dtype=torch.int64))
        #: The class of a text that is not flagged.
        self.register_buffer("otherwise", torch.tensor(0))
        #: The threshold, and the logits for each point of score above it.
        self.scale = nn.Parameter(torch.zeros(2, dtype=torch.float64), requires_grad=False)
        self.register_load_state_dict_pre_hook(_make_room)  # type: ignore[no-untyped-call]

    def fit(self, training: Split, validation: Split, rng: Generator) -> None:
        from bench.models.monotone.fitting import fit_weights, threshold_for  # scipy is slow.

        rate, width, label = self.settings.false_alarms, self.settings.window, self.settings.label
        sides = flagged, harmless = self._sides(training)
        if min(map(len, sides)) < FOLDS:
            raise InputError(
                f"monotone needs {FOLDS} training texts of {label}, and {FOLDS} others. It has "
                f"{len(flagged)} and {len(harmless)}."
            )
        with track("Training", 1 + FOLDS) as advance:
            weights = fit_weights(flagged, harmless, width, rng)
            if not len(weights.keys):
                raise InputError(f"monotone finds nothing that tells {label} from other texts.")
            unseen: list[Ints] = [weights.scores(side) for side in self._sides(validation)]
            # A small rate needs more texts than a validation split has, so folds lend theirs.
            for fold in range(FOLDS):
                advance(1)
                if rate * len(unseen[1]) < ENOUGH_ALARMS:
                    rest = [[t for n, t in enumerate(own) if n % FOLDS != fold] for own in sides]
                    without = fit_weights(rest[0], rest[1], width, rng)
                    scores = [without.scores(side[fold::FOLDS]) for side in sides]
                    unseen = list(map(np.concatenate, zip(unseen, scores, strict=True)))
            advance(1)
        if rate * (len(unseen[1]) + 1) < 1:
            notice(
                f"{len(unseen[1]):,} harmless texts are too few for monotone.false_alarms={rate}. "
                f"Expect up to {1 / (len(unseen[1]) + 1):.1%}."
            )
        apart = np.median(weights.scores(flagged)) - np.median(unseen[1])
        others = Counter(one for one in training.classes if one != self.flagged)
        learnt = {
            "keys": weights.keys,
            "values": weights.values,
            "otherwise": others.most_common(1)[0][0],
            "scale": np.array([threshold_for(rate, *unseen), SPREAD / max(1, apart)]),
        }
        self.load_state_dict({name: torch.as_tensor(value) for name, value in learnt.items()})

    def logits(self, texts: Sequence[str]) -> Floats:
        return self._logits_at(self._weights.scores(texts))

    def bounds(self, text: str, slots: Sequence[Slot], most: int) -> Floats:
        bounds = self._logits_at(np.array([self._weights.least_score(text, slots, most)] * 2))
        bounds[1, self.flagged] = UNBOUNDED
        return bounds

    def reading(self, part: str) -> str:
        return skeleton(part)

    @cached_property
    def _weights(self) -> Weights:
        return Weights(self.keys.cpu().numpy(), self.values.cpu().numpy(), self.settings.window)

    def _logits_at(self, scores: Ints) -> Floats:
        (threshold, slope), logits = self.scale.tolist(), np.zeros((len(scores), self.classes))
        logits[:, self.flagged] = (scores - threshold) * slope
        logits[:, [n for n in range(self.classes) if n not in (self.flagged, self.otherwise)]] = (
            NEVER
        )
        return logits

    def _sides(self, split: Split) -> list[list[str]]:
        """The flagged texts, and the others."""
        each = list(zip(split.texts, split.classes, strict=True))
        return [[t for t, own in each if (own == self.flagged) == side] for side in (True, False)]


def _make_room(model: Monotone, state: Mapping[str, Tensor], prefix: str, *_: Any) -> None:
    for name in ("keys", "values"):
        getattr(model, name).resize_(state[prefix + name].shape)
    vars(model).pop("_weights", None)
