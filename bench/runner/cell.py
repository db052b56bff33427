"""A cell: one spec, and through it its data, sample, tables, plugins and training rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bench.core import registry
from bench.core.registry import Choice
from bench.data.dataset import Split
from bench.data.source import Source
from bench.data.splits import fixed_shuffle
from bench.models.model import Model
from bench.results.goals import goal_of, rows_for
from bench.runner.inputs import Inputs
from bench.search.attack import AnyAttack
from bench.search.scene import scene_of
from bench.spec.parts import External, Ref, Stored, Trained
from bench.spec.spec import Spec
from bench.threats.text.synonyms import Synonyms, load_synonyms
from bench.threats.text.vectors import Vectors
from bench.threats.threat import Threat
from bench.threats.threat_model import ThreatModel
from bench.training.corpus import Corpus
from bench.training.defense import Defense
from bench.victims.adapters.kinds import is_remote

MOST_OTHERS, MOST_OTHERS_IF_COSTLY = 10_000, 500


@dataclass(frozen=True)
class Cell:
    spec: Spec
    inputs: Inputs
    #: Whether only `--defense all` asked for it.
    is_optional: bool = False

    @property
    def data(self) -> Source:
        return self.inputs.data(self.spec.data)

    @property
    def labels(self) -> list[str]:
        """The data's, which the classes of its splits index."""
        return list(self.data.data.labels)

    @property
    def split(self) -> Split:
        return self.data.split(self.spec.data.split)

    def rows(self, of_any_threat: bool = False) -> list[int]:
        """All that its goal and its threat apply to, in the order of every sample."""
        rows, refs = rows_for(self.spec.goal, self.split, self.labels), self.spec.threat.members
        plugins = [registry.load("threat", ref.name, Threat) for ref in refs]
        if of_any_threat or any(one.applies_to is Threat.applies_to for one in plugins):
            return rows
        members, texts = self.inputs.members(refs, Synonyms("", {})), self.split.texts
        return [row for row in rows if any(one.threat.applies_to(texts[row]) for one in members)]

    def sample(self) -> list[int]:
        return self.rows()[: self.spec.sample.examples]

    @property
    def texts_to_add(self) -> list[str]:
        """The user's that a threat picks from. An error, if it needs some and has none."""
        refs = self.spec.threat.members
        adding = [one for one in refs if registry.load("threat", one.name, Threat).adds_any_text]
        return self.threat_without_a_model(adding, Synonyms("", {})).passages

    def threat_without_a_model(self, refs: Sequence[Ref], table: Synonyms) -> ThreatModel:
        threat = ThreatModel(table, members=self.inputs.members(refs, table))
        return threat.within(
            lambda: scene_of(goal_of(self.spec.goal, self.labels, False), self.split)
        )

    def others(self, is_costly: bool) -> list[int]:
        """Under a source label, the rows of the other labels on which false alarms are counted."""
        if (goal := self.spec.goal) is None or goal.source_label is None:
            return []
        classes, labels = self.split.classes, self.labels
        rows = [r for r in fixed_shuffle(len(classes)) if labels[classes[r]] != goal.source_label]
        return rows[: MOST_OTHERS_IF_COSTLY if is_costly else MOST_OTHERS]

    def whole_splits(self) -> list[str]:
        """Those on all of which its record has an accuracy.

        That leaves out the evaluated one for a transformer, which is slow, or a user's function.
        And validation, if train.validation_rows says that all of it takes too long.
        """
        if not isinstance(source := self.spec.system.source, Trained):
            return []
        names = {"validation"} if self.spec.is_on_training_data else set()
        if not self._is_transformer:
            names.add(self.spec.data.split)
        if source.train.settings.get("validation_rows"):
            names.discard("validation")
        return sorted(names)

    @property
    def attack(self) -> Choice[AnyAttack] | None:
        ref = self.spec.attack
        return self.inputs.choice("attack", AnyAttack, ref) if ref else None

    @property
    def is_on_a_server(self) -> bool:
        return isinstance(source := self.spec.system.source, External) and is_remote(source.place)

    @property
    def synonyms(self) -> Synonyms:
        """The table that its model and its defenses are given."""
        system = self.spec.system
        if isinstance(system.source, Stored):
            words = self.inputs.checkpoint(self.spec).vocabulary
            return replace(words.synonyms, name=system.table.name)
        return self.inputs.table(system.table)

    @property
    def attack_table(self) -> Synonyms | None:
        """None if it is the model's own, or if the threat needs none."""
        spec = self.spec
        if spec.threat.table and (spec.has_two_tables or spec.system.trains_beyond_a_table):
            return self.inputs.once("attack_table", load_synonyms, spec.threat.table.reference)
        return None

    @property
    def trained(self) -> Trained:
        """Its model, where that is known to be none of a user's."""
        source = self.spec.system.source
        assert isinstance(source, Trained)
        return source

    @property
    def _is_transformer(self) -> bool:
        return registry.load("model", self.trained.model.name, Model).is_transformer()

    @property
    def corpus(self) -> Corpus:
        data, table, source = self.data, self.synonyms, self.trained
        rows = source.train.settings["rows"], source.train.settings.get("validation_rows")
        corpus = Corpus(data, rows[0], table, self.spec.threat.min_count, validation_rows=rows[1])
        names: tuple[object, ...] = (id(data), table.name, id(table.entries))
        if self.spec.trains and source.trains_beyond_a_table:
            members = self.inputs.members(source.trains_on, table)
            swaps = ThreatModel(table, members=members, remembers=data.kind != "memory")
            copies = registry.load("defense", source.defense.name, Defense).trains_on_copies
            corpus = replace(corpus, swaps=swaps, reads_pieces=self._is_transformer)
            corpus = replace(corpus, has_copies=copies)
            names += (source.trains_on, corpus.reads_pieces, copies)
        return self.inputs.once("corpus", lambda *_: corpus, *names, rows, corpus.min_count)

    @property
    def vectors(self) -> Vectors | None:
        if (vectors := self.trained.vectors) is None:
            return None
        if isinstance(self.trained, Stored) and vectors.checksum:  # Its file may be gone.
            return Vectors(vectors.name, Path(vectors.name), vectors.checksum)
        return self.inputs.once("vectors", Vectors.open, vectors.reference)
