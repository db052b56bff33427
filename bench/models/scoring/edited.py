"""The candidates of several examples as ids, which is what a scorer reads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from bench.core.arrays import Ints, places_of
from bench.core.devices import to_device
from bench.models.words import Words, padded
from bench.threats.text.edits import Edits
from bench.threats.text.vocabulary import EncodedTarget


@dataclass(frozen=True)
class Edited:
    """Candidate n is `bases[source[n]]`, with `ids[n]` in `columns[n]`. Rows end in padding."""

    targets: Sequence[EncodedTarget]
    originals: Ints  # (targets, tokens)
    bases: Ints  # (bases, tokens)
    #: The target of each base.
    owners: Ints
    source: Ints
    columns: Ints
    ids: Ints
    device: torch.device

    @classmethod
    def of(
        cls, targets: Sequence[EncodedTarget], candidates: Sequence[Edits], device: torch.device
    ) -> "Edited":
        originals = padded([target.sentences[-1] for target in targets])
        owners = np.repeat(np.arange(len(targets)), [len(edits.bases) for edits in candidates])
        bases, first, parts = originals[owners], 0, []
        for (_, places, options, _), edits in zip(targets, candidates, strict=True):
            rows, positions = places_of(edits.bases != 0)
            bases[first + rows, places[positions]] = options[
                positions, edits.bases[rows, positions]
            ]
            at = edits.positions
            parts.append((first + edits.source, places[at], options[at, edits.choices]))
            first += len(edits.bases)
        source, columns, ids = map(np.concatenate, zip(*parts, strict=True))
        return cls(targets, originals, bases, owners, source, columns, ids, device)

    @cached_property
    def target_of(self) -> Ints:
        """For each candidate."""
        return self.owners[self.source]

    @cached_property
    def premises(self) -> Ints | None:
        """Of each target."""
        pairs = len(self.targets[0].sentences) == 2
        return padded([target.sentences[0] for target in self.targets]) if pairs else None

    def texts(self) -> Ints:
        """(candidates, tokens)"""
        texts = self.bases[self.source]
        texts[np.arange(len(texts)), self.columns] = self.ids
        return texts

    def tensor(self, array: Ints) -> Tensor:
        return to_device(array, self.device)

    def once(self, name: str, work: Callable[[Ints], Tensor]) -> Tensor:
        """A row for each target. `work` is given those targets for which it has not run yet."""
        new = [row for row, target in enumerate(self.targets) if name not in target.memory]
        for row, result in zip(new, work(np.array(new)) if new else (), strict=True):
            self.targets[row].memory[name] = result
        return torch.stack([target.memory[name] for target in self.targets])

    def premise_encodings(self, encode: Callable[[Words], Tensor]) -> Tensor:
        """For each candidate. A premise is encoded once, however long its search."""
        premises = self.premises
        assert premises is not None
        known = self.once(
            "premise", lambda new: encode(Words.from_host(premises[new], 0, self.device))
        )
        return known.index_select(0, self.tensor(self.target_of))


#: A vector for each id.
Embed = Callable[[Tensor], Tensor]
