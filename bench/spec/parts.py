"""The parts of a spec: its data, its model and defenses, its threat, its goal and its sample."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo
from pydantic.json_schema import SkipJsonSchema

from bench.core import registry
from bench.threats.text.named import ANY_EDITS, ANY_THREAT, USUAL_THREAT

NO_DEFENSE = "orig"
#: The context in which a file is validated.
FROM_A_FILE = {"from_a_file": True}
SHORT_CHECKSUM = 12
TRAINING_COPIES = "the checksum of the training copies"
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
    """A defense that trains nothing, and goes around the model."""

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


class Copies(Value):
    """The edited copies of its texts that a defense trains on, beside its table."""

    threats: tuple[str, ...]
    """Those that they are drawn under. One that has no edit of any training text is not here."""
    source_label: str | None = None
    """The label that was taken for the attacker's. Texts of the others were taken as harmless."""
    checksum: str
    """Of that label, and of the threats' code, settings and files."""


class Trained(Value):
    """A model that bench trains."""

    kind: Literal["trained"] = "trained"
    name: str
    """On the board. It is not the plugin's if training starts from a user's transformer."""
    model: Ref
    defense: Ref
    trains_on: tuple[Ref, ...] = ()
    """The threats that the defense trains on, unless they and the attack's are just a table."""
    copies: Copies | None = None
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
        named = flat({ref.name: all_settings(kind, ref) for kind, ref in each.items()})
        for name in unused:
            named.pop(f"{self.defense.name}.{name}", None)
        named["the training data"] = short(self.rows)
        named["--vectors"] = self.vectors and (short(self.vectors.checksum) or self.vectors.name)
        if self.trains_beyond_a_table:
            named["--train-synonyms"] = "+".join(threat.name for threat in self.trains_on)
        return named | self.named_copies()

    def named_copies(self) -> dict[str, Any]:
        return {TRAINING_COPIES: short(self.copies.checksum)} if self.copies else {}

    def identity(self, unused: Collection[str]) -> tuple[object, ...]:
        """With its data, all that decides its weights. A later setting leaves it as it was."""
        kept = {name: v for name, v in self.defense.settings.items() if name not in unused}
        threats = self.trains_on if self.trains_beyond_a_table else ()
        refs = (self.model, self.defense.but(settings=kept), self.train, *threats)
        vectors = self.vectors and (self.vectors.checksum or self.vectors.name)
        copies = [self.copies.checksum] if self.copies else []
        return [ref.identity for ref in refs], vectors, self.rows, self.stages, *copies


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

    def with_its_usual_limit(self) -> Self:
        is_missing = self.max_swaps is None and self.name == ANY_THREAT
        return self.but(max_swaps=ANY_EDITS) if is_missing else self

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
    #: What it adds to the seconds of --max-time, which the cells of a run spend together.
    max_time: Local[float | None] = None


def flat(sections: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    return {f"{s}.{name}": value for s, own in sections.items() for name, value in own.items()}


def all_settings(kind: str, ref: Ref) -> dict[str, Any]:
    """With the later ones of a built-in plugin. Another package's is not imported for this."""
    added = registry.described(kind, ref.name).get("added", {})
    return ref.settings | {name: v for name, v in added.items() if name not in ref.settings}


def _raised(*refs: Ref) -> dict[str, int]:
    return {ref.name: ref.version for ref in refs if ref.version != 1}


def short(checksum: str | None) -> str | None:
    return checksum and checksum[:SHORT_CHECKSUM]
