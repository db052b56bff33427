"""A spec: one model under its defenses and one attack, on one sample, as a frozen value.

Flags resolve to it, a worker is sent it, and a record stores it. Its checksums are None until its
inputs have been opened. Whether two runs are "the same" is decided here, and nowhere else.
"""

from collections.abc import Iterator, Mapping
from typing import Any, Self

from bench.core.digests import digest
from bench.data.labelled import label_key
from bench.spec.parts import (
    TRAINING_COPIES,
    DataSpec,
    External,
    GoalSpec,
    Local,
    Ref,
    Sample,
    Stored,
    System,
    ThreatSpec,
    Trained,
    Value,
    all_settings,
    flat,
    short,
)
from bench.threats.text.named import USUAL_THREAT

DIFFERENCES_NAMED = 8


class Spec(Value):
    data: DataSpec
    system: System
    threat: ThreatSpec
    goal: GoalSpec | None = None
    attack: Ref | None = None
    protocol: Ref
    sample: Sample
    #: For a probe's baselines: the same model without a defense.
    undefended: Local["Spec | None"] = None
    #: Its value of each setting that the run sweeps.
    swept: Local[str] = ""
    #: --protect and --prompt as they were given, since it has only their content.
    paths: Local[dict[str, Any]] = {}

    def with_source(self, source: Trained | External) -> Self:
        return self.but(system=self.system.but(source=source))

    def refs(self) -> Iterator[tuple[str, Ref]]:
        """Each section of --set, with its kind."""
        if self.data.kind == "plugin":
            yield "dataset", self.data
        yield from self._system_refs()
        if self.attack:
            yield "attack", self.attack
        yield from (("threat", member) for member in self.threat.members)
        if self.trains and self.system.trains_beyond_a_table:
            attacked = {member.name for member in self.threat.members}
            yield from (("threat", r) for r in self.system.trains_on if r.name not in attacked)
        yield from (("harness", ref) for ref in (self.threat.settings, self.protocol))

    def _system_refs(self) -> list[tuple[str, Ref]]:
        source, defenses = self.system.source, [("defense", one) for one in self.system.defenses]
        if isinstance(source, External):
            return [("adapter", source.adapter), *defenses]
        return [("model", source.model), *defenses, ("harness", source.train)]

    def sections(self) -> dict[str, dict[str, Any]]:
        return {ref.name: all_settings(kind, ref) for kind, ref in self.refs()}

    def settings(self) -> dict[str, Any]:
        return flat(self.sections())

    def chosen(self) -> set[str]:
        return {f"{ref.name}.{name}" for _, ref in self.refs() for name in ref.chosen}

    def recipe(self) -> dict[str, Any]:
        """What its model and its defenses were asked to be, whatever the data and the seed."""
        source = self.system.source
        named = {"--model": source.name, "--defense": self.system.defense_name}
        if isinstance(source, External) and source.output:
            named["the measured label"] = source.output
        return named | flat({ref.name: all_settings(k, ref) for k, ref in self._system_refs()})

    def named_training(self) -> dict[str, Any]:
        """The recipe, and what it was trained from."""
        named, source = self.recipe(), self.system.source
        if isinstance(source, Trained):
            named["the training data"] = short(source.rows)
            named["--vectors"] = source.vectors and source.vectors.name
            named["the vector file"] = source.vectors and short(source.vectors.checksum)
            named |= source.named_copies()
        # A table's words are in any trained vocabulary.
        if self.trained_on or (isinstance(source, Trained) and self.threat.table is None):
            named["--train-synonyms"] = self.trained_on
            named["the training swaps"] = short(self.system.table.checksum)
        return named

    def named(self) -> dict[str, Any]:
        """All but the size of its sample and the versions, under the names that users know.

        A file's columns are left out: however they were named, the checksum says what was read.
        """
        data, threat, labels = self.data, self.threat, self.system.labels
        named: dict[str, Any] = {"--dataset": data.name, "the data": short(data.checksum)}
        named |= {"--split": data.split, "the labels": labels and list(labels)}
        named |= {"--attack": self.attack and self.attack.name, "--threat": threat.name}
        if threat.table:
            named |= {"--synonyms": threat.table.name, "the table": short(threat.table.checksum)}
        named |= {"--max-swaps": threat.max_swaps, "--max-queries": threat.max_queries}
        named["--protect"] = list(threat.protected)
        named |= {f"--{flag}": v for flag, v in (self.goal.flags() if self.goal else {}).items()}
        seeds = {"--seed": self.system.seed, "--attack-seed": self.sample.seed}
        return named | self.named_training() | self.settings() | seeds

    @property
    def contest_key(self) -> str:
        """Equal for results that can be compared."""
        threat = self.threat
        swaps = [one.identity for one in threat.members], threat.table and threat.table.checksum
        limits = threat.max_swaps, threat.max_queries, threat.protected, threat.settings.settings
        goal = self.goal and self.goal.flags()
        return digest(self.data.checksum, swaps, limits, goal, self.protocol.settings)

    @property
    def model_key(self) -> str:
        """Equal for the same model, defenses and training, whatever the seed and the attack."""
        return digest(self.named_training(), self.system.versions)

    @property
    def cell_key(self) -> str:
        """Equal for runs that differ only in their seeds, sample size and versions."""
        return digest(self.named() | {"--seed": None, "--attack-seed": None})

    def is_same_command_as(self, old: "Spec") -> bool:
        """Whether they differ only in a file's name or rows, or in defaults that have changed."""
        ours, theirs = self.named(), old.named()
        free = {*self.settings(), *old.settings()} - self.chosen() - old.chosen()
        # Of the tables, the checksums are compared.
        free |= {"the data", "the training data", "--synonyms", "--train-synonyms"}
        if self.system.trains_on and self.trained_on == old.trained_on:
            free |= {"the training swaps", TRAINING_COPIES}  # They follow the rows.
        if self.data.checksum == old.data.checksum:
            free.add("--dataset")
        if ours.get("the vector file"):
            free.add("--vectors")
        if len({frozenset(map(label_key, one.system.labels or ())) for one in (self, old)}) == 1:
            free.add("the labels")
        return free.issuperset(differing(ours, theirs))

    @property
    def has_two_tables(self) -> bool:
        """Whether the attack's table is not the one that the model was given."""
        attacks, own = self.threat.table, self.system.table
        if attacks is None:
            return False
        # Other threats add their swaps to the model's table, and so change its checksum.
        is_same = self.system.trains_beyond_a_table or attacks.checksum == own.checksum
        return not (is_same and attacks.reference == own.reference)

    @property
    def trained_on(self) -> str | None:
        """As --train-synonyms takes it; None if there is nothing to say."""
        names = [threat.name for threat in self.system.trains_on]
        others = [name for name in names if name != USUAL_THREAT]
        if USUAL_THREAT in names or (self.has_two_tables and not names):
            others.insert(0, self.system.table.name)
        return "+".join(others) or None

    @property
    def trains(self) -> bool:
        return self.system.source.kind == "trained"

    @property
    def is_on_training_data(self) -> bool:
        """Whether its data has the rows that its model was trained and validated on."""
        source = self.system.source
        return source.trained_on is None if isinstance(source, Stored) else self.trains

    def goal_flags(self) -> dict[str, str]:
        """Of a multi-label model, with its own name for the label that was measured."""
        goal, source, labels = self.goal or GoalSpec(), self.system.source, self.system.labels
        if isinstance(source, External) and source.output and labels:
            goal = goal.but(**{name: source.output for name, label in goal if label == labels[-1]})
        return goal.flags()

    @property
    def model_title(self) -> str:
        model = f"{self.system.source.name} with {self.system.defense_name}"
        return f"{model}, on {self.data.name}, seed {self.system.seed}"

    def __str__(self) -> str:
        parts = [self.model_title, self.attack.name if self.attack else ""]
        if self.threat.name != USUAL_THREAT:
            parts.append(self.threat.name)
        if self.sample.seed != self.system.seed:
            parts.append(f"attack seed {self.sample.seed}")
        return ", ".join(filter(None, [*parts, self.swept]))


def differing(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> list[str]:
    return [name for name in {**ours, **theirs} if ours.get(name) != theirs.get(name)]


def differences(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> list[str]:
    names = differing(ours, theirs)[:DIFFERENCES_NAMED]
    a, b = ({n: "unset" if d.get(n) is None else d[n] for n in names} for d in (ours, theirs))
    return [f"{name} is {a[name]}, not {b[name]}" for name in names]
