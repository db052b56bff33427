"""What a plan is made of."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch

from bench.evaluation.attack import AnyAttack
from bench.evaluation.choice import Choice
from bench.evaluation.protocol import ProtocolSettings
from bench.runner.failures import Failure
from bench.runner.source import Source
from bench.runner.spec import Spec
from bench.runner.subject import Subject
from bench.runner.trained import Trained
from bench.text.threat import ThreatSettings


@dataclass(frozen=True)
class Job:
    """One model, and the attacks on it: a cell for each."""

    spec: Spec
    source: Source
    subject: Subject
    #: The same model without a defense, for a probe's baselines.
    undefended: Trained | None
    seed: int
    threat: ThreatSettings
    protocol: ProtocolSettings
    device: torch.device
    attacks: list[Choice[AnyAttack]] = field(default_factory=list)

    @property
    def cells(self) -> Sequence[Choice[AnyAttack] | None]:
        """Each cell's attack. Without any, the model's clean accuracy is a cell."""
        return self.attacks or (None,)

    def __str__(self) -> str:
        return f"{' with '.join(self.subject.names)}, on {self.source.name}, seed {self.seed}"

    def swept(self, attack: Choice[AnyAttack] | None) -> str:
        """The cell's value of each setting that the run sweeps."""
        sections = {c.name: c.settings.to_dict() for c in (*self.subject.choices, attack) if c}
        sections |= {"threat": self.threat.to_dict(), "protocol": self.protocol.to_dict()}
        sections[self.source.name] = self.source.settings
        if isinstance(core := self.subject.core, Trained):
            sections["train"] = core.settings.to_dict()
        swept = [s for axis in self.spec.sweep.axes if len(axis.values) > 1 for s in axis.settings]
        return " ".join(f"{s}.{n}={sections[s][n]}" for s, n in swept if s in sections)

    def failures(
        self, error: BaseException, cells: Sequence[Choice[AnyAttack] | None] = ()
    ) -> list[Failure]:
        """Of these cells, or of all."""
        names = ((str(self), cell and cell.name, self.swept(cell)) for cell in cells or self.cells)
        return [Failure(", ".join(map(str, filter(None, parts))), error) for parts in names]
