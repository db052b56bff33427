"""A spec: one model under its defenses and one attack, on one sample, as a frozen value.

Flags resolve to it, a worker is sent it, and a record stores it. Its checksums are None until its
inputs have been opened. Whether two runs are "the same" is decided here, and nowhere else.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo
from pydantic.json_schema import SkipJsonSchema

from bench.core import registry
from bench.core.digests import digest
from bench.data.labelled import label_key
from bench.threats.text.named import USUAL_THREAT

NO_DEFENSE = "orig"
#: The context in which a file is validated.
FROM_A_FILE = {"from_a_file": True}
DIFFERENCES_NAMED, SHORT_CHECKSUM = 8, 12
T = TypeVar("T")


def _not_from_a_file(value: T, info: ValidationInfo) -> T:
    if info.context == FROM_A_FILE:
        raise ValueError("a record may not name anything on this machine")
    return value


#: Only this process needs it. No record holds it, since it may be a path, code or a secret.
Local = Annotated[T, Field(exclude=True), SkipJsonSchema(), AfterValidator(_not_from_a_file)]


class Value(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="allow", allow_inf_nan=False, use_attribute_docstrings=True
    )

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class Ref(Value):
    """A plugin with its settings, or a section of --set such as `train`."""

    name: str
    version: int = 1
    settings: dict[str, Any] = {}
    """All of them, except one that came after a release while it changes nothing."""
    checksum: str | None = None
    """Of its code and the files that it reads. Null where a built-in's version says it all."""
    chosen: tuple[str, ...] = ()
    """The settings that were not at their defaults when the spec was made."""
    #: Its settings as the plugin reads them, with their folders. None if it came from a record.
    values: Local[dict[str, Any] | None] = None

    @property
    def identity(self) -> tuple[object, ...]:
        return self.name, self.version, self.settings, self.checksum


class Wrapper(Ref):
    """A defense that changes the texts before the model sees them."""

    words: tuple[str, ...] | None = None
    """Those that it learnt from the training texts."""


class Resource(Value):
    """A synonym table, or word vectors."""

    name: str
    checksum: str | None = None
    #: A path, or the table itself.
    place: Local[Any] = None
    #: Of a stored model's, which is not read again: the file that it came from.
    origin: Local[Any] = None

    @property
    def reference(self) -> Any:
        return self.name if self.place is None else self.place


class DataSpec(Ref):
    """The settings of a user's file are its columns. The checksum is of the evaluated split."""

    kind: Literal["plugin", "file", "memory"]
    split: str = "test"
    place: Local[str | None] = None


class Trained(Value):
    """A model that bench trains."""

    kind: Literal["trained"] = "trained"
    name: str
    """On the board. It is not the plugin's if training starts from a user's transformer."""
    model: Ref
    defense: Ref
    trains_on: tuple[Ref, ...] = ()
    """The threats that the defense trains on, unless they and the attack's are just a table."""
    train: Ref
    vectors: Resource | None = None
    rows: str | None = None
    """The checksum of the training and validation rows."""
    stages: dict[str, int] = {}
    """The versions of the plugins' bases and of the stages that train, where they are not 1."""

    #: The user's transformer that it starts from; of a stored model, the folder of its export.
    place: Local[str | None] = None

    @property
    def is_a_users(self) -> bool:
        return self.name != self.model.name

    @property
    def trains_beyond_a_table(self) -> bool:
        return any(threat.name != USUAL_THREAT for threat in self.trains_on)

    @property
    def versions(self) -> dict[str, int]:
        return self.stages | _raised(self.model, self.defense)

    def named(self, unused: Collection[str]) -> dict[str, Any]:
        """What decides its weights, but for its code. `unused` are settings of the defense."""
        each = {"model": self.model, "defense": self.defense, "harness": self.train}
        named = flat({ref.name: _all_settings(kind, ref) for kind, ref in each.items()})
        for name in unused:
            named.pop(f"{self.defense.name}.{name}", None)
        named["the training data"] = _short(self.rows)
        named["--vectors"] = self.vectors and (_short(self.vectors.checksum) or self.vectors.name)
        if self.trains_beyond_a_table:
            named["--train-synonyms"] = "+".join(threat.name for threat in self.trains_on)
        return named

    def identity(self, unused: Collection[str]) -> tuple[object, ...]:
        """With its data, all that decides its weights. A later setting leaves it as it was."""
        kept = {name: v for name, v in self.defense.settings.items() if name not in unused}
        threats = self.trains_on if self.trains_beyond_a_table else ()
        refs = (self.model, self.defense.but(settings=kept), self.train, *threats)
        vectors = self.vectors and (self.vectors.checksum or self.vectors.name)
        return [ref.identity for ref in refs], vectors, self.rows, self.stages


class Stored(Trained):
    """A model that bench has trained, whose weights are used as they are."""

    kind: Literal["stored"] = "stored"  # type: ignore[assignment]
    checkpoint: str = Field(pattern="^[0-9a-f]+$")
    weights: str
    trained_on: str | None = None
    """The name of its training data, if that is not the spec's data."""
    #: The id of the record that it came from.
    record: Local[str] = ""

    def as_trained(self) -> Trained:
        return Trained(**{n: v for n, v in self if n in Trained.model_fields and n != "kind"})


class External(Value):
    """A user's model, as it is."""

    kind: Literal["external"] = "external"
    name: str
    adapter: Ref
    output: str | None = None
    """Of a multi-label model: its own name for the label that is measured."""
    revision: str | None = None
    prompt: str | None = None
    answer_words: tuple[str, ...] | None = None
    """Of a prompted model: the answer that stands for each label."""
    scores: Literal["probabilities", "logits", "signed", "percent"] | None = None
    stages: dict[str, int] = {}
    """The version of the code that reads it, if that is not 1."""
    #: --model, with its prefix.
    place: Local[str] = ""
    #: The labels of the goal as the user typed them, which may be the model's own.
    about: Local[tuple[str, ...]] = ()
    remote_code: Local[bool] = False
    batch_size: Local[int | None] = None
    rate: Local[float | None] = None


class System(Value):
    """What is attacked."""

    source: Trained | Stored | External = Field(discriminator="kind")
    wrappers: tuple[Wrapper, ...] = ()
    """The outermost first."""
    table: Resource
    """The swaps that the model and its defenses are given."""
    labels: tuple[str, ...] | None = None
    """Of the model's outputs."""
    seed: int = 0

    @property
    def defenses(self) -> tuple[Ref, ...]:
        own = self.source.defense if isinstance(self.source, Trained) else Ref(name=NO_DEFENSE)
        return self.wrappers if self.wrappers and own.name == NO_DEFENSE else (*self.wrappers, own)

    @property
    def defense_name(self) -> str:
        return "+".join(defense.name for defense in self.defenses)

    @property
    def labels_flag(self) -> list[str] | None:
        """As --labels takes them."""
        words = self.source.answer_words if isinstance(self.source, External) else None
        each = zip(self.labels or (), words or (), strict=False)
        return [f"{label}={word}" for label, word in each] or [*(self.labels or ())] or None

    @property
    def trains_on(self) -> tuple[Ref, ...]:
        return self.source.trains_on if isinstance(self.source, Trained) else ()

    @property
    def trains_beyond_a_table(self) -> bool:
        return isinstance(self.source, Trained) and self.source.trains_beyond_a_table

    @property
    def versions(self) -> dict[str, int]:
        """Those that are not 1."""
        own = self.source.versions if isinstance(self.source, Trained) else self.source.stages
        return own | _raised(*self.wrappers)


class ThreatSpec(Value):
    """What the attacker may do."""

    members: tuple[Ref, ...]
    """In alphabetical order."""
    table: Resource | None
    """Null if no member uses one."""
    settings: Ref
    max_swaps: int | str | None = None
    max_queries: int | None = None
    protected: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return "+".join(member.name for member in self.members)

    @property
    def min_count(self) -> int:
        return int(self.settings.settings.get("min_count", 0))


class GoalSpec(Value):
    """What the attacker wants, where that is not just any mistake."""

    threshold_label: str | None = None
    threshold: float | None = Field(None, gt=0, lt=1)
    """The model says that label exactly when its probability reaches this."""
    source_label: str | None = None
    """Only examples of this label are sampled."""
    target_label: str | None = None
    """Only a change to this label is a success. Its own examples are not sampled."""

    def flags(self) -> dict[str, str]:
        each = {
            "threshold": self.threshold and f"{self.threshold_label}={self.threshold}",
            "source-label": self.source_label,
            "target-label": self.target_label,
        }
        return {flag: str(value) for flag, value in each.items() if value is not None}


class Sample(Value):
    examples: int
    seed: int = 0
    """Of the attack, and of a randomised model's draws."""
    #: Whether --examples gave their number.
    is_asked: Local[bool] = False
    #: Its share of --max-time, in seconds.
    max_time: Local[float | None] = None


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
        yield from (("harness", ref) for ref in (self.threat.settings, self.protocol))

    def _system_refs(self) -> list[tuple[str, Ref]]:
        source, defenses = self.system.source, [("defense", one) for one in self.system.defenses]
        if isinstance(source, External):
            return [("adapter", source.adapter), *defenses]
        return [("model", source.model), *defenses, ("harness", source.train)]

    def sections(self) -> dict[str, dict[str, Any]]:
        return {ref.name: _all_settings(kind, ref) for kind, ref in self.refs()}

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
        return named | flat({ref.name: _all_settings(k, ref) for k, ref in self._system_refs()})

    def named_training(self) -> dict[str, Any]:
        """The recipe, and what it was trained from."""
        named, source = self.recipe(), self.system.source
        if isinstance(source, Trained):
            named["the training data"] = _short(source.rows)
            named["--vectors"] = source.vectors and source.vectors.name
            named["the vector file"] = source.vectors and _short(source.vectors.checksum)
        # A table's words are in any trained vocabulary.
        if self.trained_on or (isinstance(source, Trained) and self.threat.table is None):
            named["--train-synonyms"] = self.trained_on
            named["the training swaps"] = _short(self.system.table.checksum)
        return named

    def named(self) -> dict[str, Any]:
        """All but the size of its sample and the versions, under the names that users know.

        A file's columns are left out: however they were named, the checksum says what was read.
        """
        data, threat, labels = self.data, self.threat, self.system.labels
        named: dict[str, Any] = {"--dataset": data.name, "the data": _short(data.checksum)}
        named |= {"--split": data.split, "the labels": labels and list(labels)}
        named |= {"--attack": self.attack and self.attack.name, "--threat": threat.name}
        if threat.table:
            named |= {"--synonyms": threat.table.name, "the table": _short(threat.table.checksum)}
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
            free.add("the training swaps")  # They follow the rows.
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


def flat(sections: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    return {f"{s}.{name}": value for s, own in sections.items() for name, value in own.items()}


def differing(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> list[str]:
    return [name for name in {**ours, **theirs} if ours.get(name) != theirs.get(name)]


def differences(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> list[str]:
    names = differing(ours, theirs)[:DIFFERENCES_NAMED]
    a, b = ({n: "unset" if d.get(n) is None else d[n] for n in names} for d in (ours, theirs))
    return [f"{name} is {a[name]}, not {b[name]}" for name in names]


def _all_settings(kind: str, ref: Ref) -> dict[str, Any]:
    """With the later ones of a built-in plugin. Another package's is not imported for this."""
    added = registry.described(kind, ref.name).get("added", {})
    return ref.settings | {name: v for name, v in added.items() if name not in ref.settings}


def _raised(*refs: Ref) -> dict[str, int]:
    return {ref.name: ref.version for ref in refs if ref.version != 1}


def _short(checksum: str | None) -> str | None:
    return checksum and checksum[:SHORT_CHECKSUM]
