"""The record of one cell. `docs/record.schema.json` is generated from these classes."""

import zlib
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, field_validator, model_validator

import bench
from bench.core.digests import digest
from bench.core.errors import InputError
from bench.results.examples import Examples, packed, summarised, unpacked
from bench.results.outcome import Outcome
from bench.spec.parts import GoalSpec, Stored, Trained
from bench.spec.spec import Spec
from bench.threats.text.named import USUAL_THREAT

if TYPE_CHECKING:
    from pandas import DataFrame

SCHEMA_VERSION: Final = 2
ID_LENGTH = 12
#: What a warning and the gate say of `Guidance.lacks_scores`.
NEEDS_SCORES = (
    "This attack needs scores, and the model gives only labels, or scores that tell no more, so "
    "the figure may be far too high."
)
# Outside these, some systems cannot give a date its timestamp.
YEARS = range(1971, 3000)


class Fields(BaseModel):
    # Fields that a later release adds are kept, so that a record passes through whole.
    model_config = ConfigDict(
        extra="allow", allow_inf_nan=False, serialize_by_alias=True, use_attribute_docstrings=True
    )


class Estimate(Fields):
    """A fraction, with its 95% Wilson interval."""

    value: float = Field(ge=0, le=1)
    low: float = Field(ge=0, le=1)
    high: float = Field(ge=0, le=1)

    @model_validator(mode="after")
    def _is_ordered(self) -> Self:
        if not self.low - 1e-6 <= self.value <= self.high + 1e-6:
            raise ValueError("the value is outside its interval")
        return self


class RecordedPlugin(Fields):
    name: str
    settings: dict[str, Any]
    """One that came after a release is left out while it changes nothing."""
    checksum: str | None
    """Of the plugin's version or source, and its resources; null for a user's function."""


class RecordedDefense(RecordedPlugin):
    words: list[str] = []
    """Those that a wrapper learnt from the training texts."""


class RecordedAttack(RecordedPlugin):
    standard: bool = False
    """Whether it is the ensemble that the board ranks by."""
    own_threat: bool = False
    """Whether it edits texts by rules of its own, and so stays out of the worst case."""


class RecordedData(Fields):
    name: str
    settings: dict[str, Any]
    checksum: str = Field(pattern="^[0-9a-f]+$")
    """Of the evaluated split's texts and labels."""
    split: str
    rows: int = Field(ge=1)
    """In the evaluated split."""
    rows_for_the_goal: int | None = None
    """Those of them that the goal and the threat apply to, if that is not all."""
    left_out: int
    """Further rows of that split, which have no gold label."""
    labels: list[str]
    source: Literal["plugin", "file", "memory"]
    synthetic: bool = False
    places: dict[int, str] = {}
    """Of a user's file: where the rows that the record names stand in it, such as `line 968`."""


class RecordedTraining(Fields):
    settings: dict[str, Any]
    checksum: str
    """Of the training and validation rows."""
    rows: int
    vectors: str | None
    """Null for a model that brings its own."""
    vectors_checksum: str | None
    """Of a user's file."""
    vocabulary: int
    words_without_vectors: int
    validation_scores: list[float]
    """The defense's own score after each epoch."""
    best_epoch: int
    device: str


class RecordedModel(RecordedPlugin):
    weights: str | None
    """The checksum of the trained weights."""
    checkpoint: str | None = Field(pattern="^[0-9a-f]+$")
    """The name of their file, among the trained weights."""
    training: RecordedTraining | None
    adapter: str | None = None
    """Of a user's model that bench trained on: the model plugin that holds it."""
    versions: dict[str, int] = {}
    """Of the model, the defense and the stages that trained it, where that is not 1."""
    trained_on: str | None = None
    """The name of the data that bench trained it on, if that is not the record's."""
    loading: str | None = None
    """Of a function, whose weights are unseen: a random mark that one run's records share."""
    code: str | None = None
    """Of a function: a checksum of its file, and of its scores on a few fixed texts."""
    answers: str | None = None
    """Of a deterministic function from a file: a checksum of its scores on some of the texts."""
    revision: str | None = None
    """Of a model from the Hugging Face hub: its commit there. Of a chat model: its name."""
    opened_by: str | None = None
    """Of a user's model as it is: the adapter, whose settings `settings` are."""
    prompt: str | None = None
    answer_words: list[str] | None = None
    """Of a prompted model: the content of --prompt, and the answer that stands for each label."""
    understood: str | None = None
    """Of a user's model: what it reads, what it gives, and what decides its prediction."""
    scores: Literal["probabilities", "logits", "signed", "percent"] | None = None
    """Of a user's model: what --scores said that its numbers are."""
    score_step: float | None = None
    """Of a function or an endpoint: how coarse its probabilities are. 0 if they are not rounded,
    0.1 if to one decimal, and 1 if they tell no more than labels."""
    score_ties: float | None = None
    """Of 16 different texts, the share whose scores repeat another's, as clipped ones do."""
    randomised: bool
    max_tokens: int | None
    """The model reads this many tokens of a text; null if all, or if unknown."""
    texts_cut: int


class RecordedThreat(Fields):
    name: str = USUAL_THREAT
    """As --threat takes it. The parts of a union are in alphabetical order."""
    plugins: list[RecordedPlugin] = []
    """Its parts; none for `synonyms` alone."""
    uses_table: bool = True
    edits_first: bool = False
    """Whether the accuracy within 1, 2 and 3 edits is its headline."""
    synonyms: str
    """The attack's table. If the threat uses none, the one that the model was given."""
    synonyms_checksum: str
    train_synonyms: str | None = None
    """The table that the defense was given, if that is another."""
    train_threats: list[str] = []
    """What the defense trained on, unless that and the threat are both just a table."""
    train_checksum: str | None = None
    """Of the defense's swaps, where one of those two fields is set."""
    mean_substitutes: float
    """Over the words that have any: the table's under `synonyms`, and otherwise the sample's."""
    swappable_share: float
    """The share of the sample's words that have substitutes; 1 if whole texts are in play."""
    max_swaps: int | str | None
    max_queries: int | None
    protected: list[str] = []
    """Words that may not be swapped."""
    settings: dict[str, Any]

    @property
    def is_usual(self) -> bool:
        return self.name == USUAL_THREAT

    @property
    def trained_on(self) -> str | None:
        """As --train-synonyms takes it; None if there is nothing to say."""
        names = [name for name in self.train_threats if name != USUAL_THREAT]
        if USUAL_THREAT in self.train_threats or (self.train_synonyms and not names):
            names.insert(0, self.train_synonyms or self.synonyms)
        return "+".join(names) or None


class Guidance(Fields):
    """What the search had to go by. The gate fails one that had less than its baseline's."""

    has_gradients: bool = False
    """Of a user's model."""
    lacks_scores: bool = False
    """Whether examples stand against an attack that needs scores, which the model does not give."""
    misleads: bool = False
    """Whether the standard attack's blind members fooled many that its guided ones could not."""


class Counts(Fields):
    wrong: int = Field(ge=0)
    fooled: int = Field(ge=0)
    held: int = Field(ge=0)
    open: int | None = Field(None, ge=0)
    """Examples whose search a limit cut off. Null up to 0.6.0, which counted them as held."""
    error: int = Field(ge=0)
    no_label: int = Field(0, ge=0)
    """Examples whose original or edited text the model answered with no label."""
    claimed: int
    """Successes that the attack claimed."""
    refused: int
    """Claims that the referee refused."""
    out_of_queries: int
    """Searches that --max-queries cut short."""


class LengthBand(Fields):
    """The examples of the other labels that have so many characters, with a pair's premise."""

    shortest: int = Field(ge=0)
    longest: int | None
    """Null in the last band, which has no limit."""
    examples: int = Field(ge=1)
    false_alarms: int = Field(ge=0)
    """How many of them were flagged, or got no answer."""

    @model_validator(mode="after")
    def _is_a_share(self) -> Self:
        if self.false_alarms > self.examples:
            raise ValueError("it has more false alarms than examples")
        return self


class Others(Fields):
    """Under a source label: the examples of the other labels, with no attack.

    Each is given by the start of its text's hash, with spaces between, so that the gate can match
    them when the data changes.
    """

    flagged: str
    """Those that the model gave the source label: the false alarms."""
    passed: str
    unanswered: str
    """Those on which it failed, or answered with no label."""
    errors: int = Field(ge=0)
    """How many of those were failures."""
    by_length: list[LengthBand] = []
    """The bands that have examples, the shortest first. Older records have none."""

    @property
    def examples(self) -> int:
        return len(f"{self.flagged} {self.passed} {self.unanswered}".split())


class RecordedVote(Fields):
    """How the metrics that start with `vote_` were certified."""

    confidence: float = Field(gt=0, lt=1)
    """The chance, at least, that an example gets no false certificate."""
    draws: int = Field(ge=1)
    """The random copies that vote in a prediction."""
    copies: int = Field(ge=1)
    """The further ones that vote for its certificate."""
    median_edits: int | None = Field(ge=0)
    """Under `any`: the most edits against which at least half of the examples are certified."""

    @property
    def passes(self) -> int:
        """Of the model, for one certified text. Copies that are equal share one."""
        return self.draws + self.copies


class Cost(Fields):
    train_seconds: float
    attack_seconds: float
    queries: int
    """Distinct candidates scored; under the published protocol, every draw counts."""
    texts_a_second: float | None = None
    """Of a model that bench trained: how fast it predicts, with its defense."""
    max_time: float | None = None
    """The seconds of --max-time, divided by the cells of its run."""
    examples_left: int = 0
    """Those of the sample that it did not reach in that time."""
    batch_size: int | None = None
    rate: float | None = None
    """As --batch-size and --rate gave them."""


class Environment(Fields):
    versions: dict[str, str]
    commit: str | None
    """Of bench, if it ran from a checkout; ends in `+dirty` if its code had been edited."""
    device: str
    platform: str
    threads: int
    search_precision: str | None = None
    """Of searches that take shortcuts through a transformer. Verdicts are always in float32."""


class Quote(Fields):
    row: int
    label: str
    premise: str | None
    text: str
    adversarial: str


class ClassFigures(Fields):
    examples: int = Field(ge=1)
    clean_accuracy: Estimate
    robust_accuracy: Estimate


class Breakdown(Fields):
    by_class: dict[str, ClassFigures]
    fooled_by_swaps: dict[int, int]
    """How many of the fooled examples have each number of swaps."""
    mean_swap_share: float | None = Field(ge=0, le=1)
    """Of a fooled example's words; null if none was fooled."""


class Indicator(Fields):
    """A word of the hypothesis that gives a label away. Figures are on the whole split."""

    label: str
    word: str
    count: int = Field(ge=1)
    """Examples whose hypothesis has the word."""
    label_share: float = Field(ge=0, le=1)
    """The share of those that have the label."""
    predicted_share: float = Field(ge=0, le=1)
    """The share of those that the model gives the label."""
    undefended_share: float | None = Field(ge=0, le=1)
    """The same for the model without its defense, if it has one."""


class Record(Fields):
    schema_version: Literal[2] = Field(alias="schema")
    id: str = Field(pattern="^[0-9a-f]+$")
    """Covers the cell, the seeds, the weights, the sample size and the outcomes."""
    cell: str
    """Covers names, settings, data and protocol: what the record can be compared with."""
    created: datetime
    spec: Spec
    """The run. The names and settings in the fields below repeat it."""
    seed: int
    """Of the training."""
    attack_seed: int = Field(default_factory=lambda fields: fields.get("seed"))
    """Of the attack, and of a randomised model's draws. If it is left out, it is `seed`."""
    examples: int = Field(ge=1)
    dataset: RecordedData
    model: RecordedModel
    defense: RecordedDefense
    attack: RecordedAttack | None
    threat: RecordedThreat
    goal: GoalSpec | None = None
    protocol: dict[str, Any]
    metrics: dict[str, Estimate]
    """`clean_accuracy` always; the others where they apply."""
    median_edits_proven: int | None = Field(None, ge=0)
    """Beside `certified_within_1` and the like: the most edits of the threat `any` against which
    at least half of the examples are proven."""
    vote: RecordedVote | None = None
    counts: Counts | None
    """Null without an attack on the texts."""
    breakdown: Breakdown | None = None
    others: Others | None = None
    guidance: Guidance = Guidance()
    cost: Cost
    warnings: list[str]
    environment: Environment
    quotes: list[Quote]
    """A few short adversarial examples, on public data only."""
    indicators: list[Indicator] = []
    """From a probe: for each label, the words most tied to it, the strongest first."""
    versions: dict[str, int] = {}
    """Of the attack and the stages that measured it, where that is not 1."""
    files: dict[str, str] = {}
    """By flag or setting: the user's files, from the folder of the run. One that was given by a
    full path outside that folder is `YOUR_FOLDER/` and its name."""
    outcomes_checksum: str
    per_example: str = ""
    """The array `Record.each`, compressed by zlib, in base 64."""

    _outcomes: list[Outcome] = PrivateAttr(default=[])
    _each: Examples | None = None

    @field_validator("created")
    @classmethod
    def _is_comparable(cls, created: datetime) -> datetime:
        if created.year not in YEARS:
            raise ValueError(f"no record was made in the year {created.year}")
        return created if created.tzinfo else created.replace(tzinfo=UTC)

    @model_validator(mode="after")
    def _adds_up(self) -> Self:
        if "clean_accuracy" not in self.metrics:
            raise ValueError("it has no clean accuracy")
        if counts := self.counts:
            lost = counts.wrong + counts.no_label + counts.fooled + counts.error
            standing = counts.held + (counts.open or 0)
            if lost + standing != self.examples:
                raise ValueError("its counts do not add up to its examples")
            robust = self.metrics.get("robust_accuracy")
            if robust is None or abs(robust.value - standing / self.examples) > 1e-6:
                raise ValueError("its robust accuracy does not follow from its counts")
        return self

    @property
    def outcomes(self) -> list[Outcome]:
        """One for each example of the sample, in its order."""
        return self._outcomes

    @property
    def each(self) -> Examples:
        """A few numbers for each example. Empty if an older record's outcomes are lost."""
        if (known := self._each) is not None:  # A private attribute is slow to read.
            return known
        if self._outcomes:
            self._each = summarised(self._outcomes, self.dataset.labels)
        else:
            try:
                self._each = unpacked(self.per_example, self.examples)
            except (ValueError, zlib.error):
                raise InputError(f"The per_example of record {self.id} is damaged.") from None
        return self._each

    @property
    def open_examples(self) -> int:
        """Those whose search was cut off."""
        return int(self.each["open"].sum())

    def where(self, row: int) -> str:
        """An example's place, as a reader can find it: `line 968`, or `row 224` of the split."""
        return self.dataset.places.get(row, f"row {row}")

    def with_outcomes(self, outcomes: list[Outcome]) -> Self:
        record = self.model_copy()
        record._outcomes, record._each = outcomes, None
        return record

    def to_dict(self, *, unset: bool = True) -> dict[str, Any]:
        """Without `unset`, it leaves out the fields that an older record lacked."""
        content = self.model_dump(mode="json", exclude_unset=not unset)
        content["spec"] = self.spec.model_dump(mode="json", exclude_defaults=True)
        content["spec"]["system"]["source"]["kind"] = self.spec.system.source.kind
        if self._outcomes:
            content["per_example"] = packed(self.each)
        return content | {"seal": seal_of(content)}

    # These are those of `Results`. It needs the reports, which `bench` loads only when asked.
    def to_frame(self) -> "DataFrame":
        return bench.Results([self]).to_frame()

    def examples_frame(self) -> "DataFrame":
        return bench.Results([self]).examples_frame()

    def report(self, path: str | Path = "report.html") -> Path:
        return bench.Results([self]).report(path)

    def save(self, board: str | Path | None = None) -> Path:
        return bench.Results([self]).save(board)

    def _repr_html_(self) -> str:
        return bench.Results([self])._repr_html_()

    def __str__(self) -> str:
        return str(bench.Results([self]))

    def __repr__(self) -> str:
        return repr(bench.Results([self]))[1:-1]

    def identified(self) -> Self:
        """With the cell and the id that its other fields give.

        A record is checked against its id when it is read, so this never changes.
        """
        data, threat, training = self.dataset, self.threat, self.model.training
        plugins = [self.model, self.defense, self.attack]
        cell = digest(
            (data.name, data.settings, data.checksum, data.split, data.labels),
            [plugin and (plugin.name, plugin.settings) for plugin in plugins],
            training and (training.settings, training.checksum),
            training and (training.vectors, training.vectors_checksum),
            (threat.synonyms, threat.synonyms_checksum, threat.settings),
            (threat.max_swaps, threat.max_queries, self.protocol),
            *threat.protected,
            *([self.goal.flags()] if self.goal else []),
            *([] if threat.is_usual else [(threat.name, threat.uses_table, threat.edits_first)]),
            *((plugin.name, plugin.settings) for plugin in threat.plugins),
            *([(threat.trained_on, threat.train_checksum)] if threat.trained_on else []),
        )
        figures = {name: (m.value, m.low, m.high) for name, m in self.metrics.items()}
        results = (self.seed, self.model.weights, self.examples, self.outcomes_checksum, figures)
        words = [indicator.model_dump() for indicator in self.indicators]
        detail = [self.breakdown.model_dump(mode="json")] if self.breakdown else []
        seeds = {self.attack_seed} - {self.seed}
        name = digest(1, cell, results, *words, *detail, *seeds)
        return self.model_copy(update={"cell": cell[:ID_LENGTH], "id": name[:ID_LENGTH]})


def fields_from(spec: Spec) -> dict[str, dict[str, Any]]:
    """By part of a record, the fields that only repeat its spec."""
    data, system, threat, source = spec.data, spec.system, spec.threat, spec.system.source
    table, own = threat.table or system.table, {"name", "settings"}
    return {
        "record": {"seed": system.seed, "attack_seed": spec.sample.seed, "goal": spec.goal}
        | {"examples": spec.sample.examples, "protocol": spec.protocol.settings},
        "dataset": data.model_dump(include={*own, "checksum", "split"})
        | {"labels": list(system.labels or ()), "source": data.kind},
        "model": {
            "name": source.name,
            "versions": system.versions,
            "adapter": source.model.name
            if isinstance(source, Trained) and source.is_a_users
            else None,
            "trained_on": source.trained_on if isinstance(source, Stored) else None,
        },
        "defense": {"name": system.defense_name},
        "attack": spec.attack.model_dump(include=own) if spec.attack else dict.fromkeys(own),
        "threat": threat.model_dump(mode="json", include={"max_swaps", "max_queries", "protected"})
        | {"name": threat.name, "settings": threat.settings.settings}
        | {"uses_table": bool(threat.table), "train_threats": [t.name for t in system.trains_on]}
        | {"synonyms": table.name, "synonyms_checksum": table.checksum},
    }


def seal_of(content: dict[str, Any]) -> str:
    """Ties to a record's id the fields that the id does not cover."""
    return digest(content["id"], content["spec"], content.get("per_example"))[:ID_LENGTH]


def outcomes_digest(outcomes: list[Outcome]) -> str:
    return digest([outcome.stored() for outcome in outcomes])


def json_schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **Record.model_json_schema()}
