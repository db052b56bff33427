"""--threat and --train-synonyms: what a cell is attacked with, and what its defense trains on."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from bench import registry
from bench.core.errors import InputError, shortened
from bench.core.files import is_bare_name, users_path
from bench.core.plugin import Plugin
from bench.evaluation.evaluator import Evaluator
from bench.records.cell import Cell, Part
from bench.records.goals import goal_of
from bench.records.outcome import Outcome
from bench.records.record import PluginFacts, ThreatFacts
from bench.registry import Choice
from bench.runner.combinations import expand
from bench.runner.flags import Flags
from bench.runner.inputs import Inputs
from bench.runner.opening import Opened
from bench.runner.sweep import Assignment, listed
from bench.text.named import NAMED_TABLES, USUAL_THREAT
from bench.text.synonyms import load_synonyms
from bench.text.tokens import Tokens, is_word
from bench.threats.threat import Threat
from bench.threats.threat_model import ThreatModel, ThreatSettings

Union = tuple[str, ...]


def parts_of(union: str) -> list[str]:
    """A `+` inside a path divides nothing."""
    return re.split(r"\s*\+\s*(?=py:|[\w-]+\s*(?:\+|$))", union.strip(), flags=re.IGNORECASE)


@dataclass(frozen=True)
class Threats:
    """What the two flags ask for."""

    unions: Sequence[Union]
    #: Of --train-synonyms: its table, if it names one, and all that it names.
    table: str | Mapping[str, Sequence[str]] | None
    trained: Union

    @classmethod
    def of(cls, flags: Flags) -> "Threats":
        unions: list[Union] = []
        for given in listed("--threat", USUAL_THREAT if flags.threat is None else flags.threat):
            names = expand("threat", parts := parts_of(given))
            for name in names:
                registry.load("threat", name, Threat)
            unions += [tuple(sorted(names))] if len(parts) > 1 else [(name,) for name in names]
        return cls(list(dict.fromkeys(unions)), *_training(flags.train_synonyms))

    @property
    def sections(self) -> list[str]:
        """Of --set."""
        return sorted({name for union in (*self.unions, self.trained) for name in union})

    def applied(
        self, cell: Cell, union: Union, values: Assignment, inputs: Inputs
    ) -> tuple[Cell, dict[str, Any]]:
        """The cell under one of the unions, and the settings of that union's parts."""

        def choices(names: Sequence[str]) -> list[Choice[Threat]]:
            return [Choice.of("threat", Threat, name, values, cell.dataset.name) for name in names]

        def parts(names: Sequence[str]) -> list[Part]:
            return [Part(choice.name, choice.values) for choice in choices(names)]

        cell = replace(cell, threats=[] if union == (USUAL_THREAT,) else parts(union))
        if self.table is not None and not cell.stored:
            tables = (
                inputs.once("synonyms", load_synonyms, t) for t in (self.table, cell.synonyms)
            )
            is_same = _uses_table(union) and len({table.checksum for table in tables}) == 1
            cell = replace(cell, train_synonyms=None if is_same else self.table)
        if not _uses_table(union):
            cell = replace(cell, synonyms=cell.own_table, train_synonyms=None)
        defense = registry.load("defense", cell.defense.name, Plugin)
        if getattr(defense, "trains_on", None) and not (cell.stored and cell.trains_beyond_a_table):
            own = (USUAL_THREAT,) if cell.stored else self.trained or _for_training(union)
            is_plain = {*own, *_for_training(union)} == {USUAL_THREAT}
            cell = replace(cell, train_threats=[] if is_plain else parts(own))
        return cell, {choice.name: choice.settings for choice in choices(union)}


def _training(given: object) -> tuple[str | Mapping[str, Sequence[str]] | None, Union]:
    if given is None or isinstance(given, Mapping):
        return given, () if given is None else (USUAL_THREAT,)
    parts, known = parts_of(str(given)), registry.names("threat")
    tables = [part for part in parts if part.lower() not in known]
    unknown = [t for t in tables if is_bare_name(users_path(t)) and t.lower() not in NAMED_TABLES]
    if len(tables) > 1 or unknown or not all(parts):
        raise InputError(
            f"--train-synonyms cannot be {shortened(given)!r}. It takes one table "
            f"({', '.join(NAMED_TABLES)} or a file), threats such as typos, or both, as "
            "wordnet+typos. To compare several, give each a [[run]] of a grid."
        )
    names = [USUAL_THREAT if part in tables else part.lower() for part in parts]
    for name in names:
        if name != USUAL_THREAT and _uses_table([name]):
            raise InputError(f"No defense can train on {name} alone. Name its table instead.")
    return next(iter(tables), None), _for_training(names)


def _for_training(names: Sequence[str]) -> Union:
    """A threat that picks from a table is trained on as the whole table."""
    return tuple(sorted({USUAL_THREAT if _uses_table([name]) else name for name in names}))


def _uses_table(names: Sequence[str]) -> bool:
    return any(registry.load("threat", name, Threat).uses_table for name in names)


def threat_of(cell: Cell, inputs: Inputs, opened: Opened) -> ThreatModel:
    table = inputs.attack_table(cell)
    if table and cell.threat["min_count"] and opened.checkpoint:
        table = table.restricted_to(set(opened.checkpoint.vocabulary.words))
    table = table or opened.synonyms
    return ThreatModel(
        *(table, cell.max_swaps, cell.max_queries, frozenset(cell.protected)),
        goal=goal_of(cell.goal, opened.labels, opened.victim.may_give_no_label),
        members=inputs.members(cell.threats, table),
        remembers=inputs.data(cell.dataset).kind != "memory",
    )


def threat_facts(
    cell: Cell, evaluator: Evaluator, opened: Opened, outcomes: Sequence[Outcome]
) -> ThreatFacts:
    threat, words, sizes = evaluator.threat, 0, []
    # Asking what fits is slow, so the unread end of a text is left out then.
    read = evaluator.victim.max_tokens if threat.reads_context else None
    for tokens in (Tokens(outcome.text or "") for outcome in outcomes):
        words += sum(map(is_word, tokens.texts[:read]))
        sizes += [len(own) - 1 for own in threat.options_in(tokens, read) if len(own) > 1]
    mean = sum(sizes) / max(1, len(sizes)) if threat.members else threat.synonyms.mean_substitutes
    is_apart = cell.train_synonyms is not None
    return ThreatFacts(
        name=threat.name,
        plugins=[PluginFacts(**member.facts) for member in threat.members],
        uses_table=threat.uses_table,
        edits_first=threat.edits_first,
        synonyms=threat.synonyms.name,
        synonyms_checksum=threat.synonyms.checksum,
        train_synonyms=opened.synonyms.name if is_apart else None,
        train_threats=[part.name for part in cell.train_threats],
        train_checksum=opened.synonyms.checksum if is_apart or cell.train_threats else None,
        mean_substitutes=round(mean, 4),
        swappable_share=round(len(sizes) / max(1, words), 4),
        max_swaps=threat.max_swaps,
        max_queries=threat.max_queries,
        protected=sorted(threat.protected),
        settings=ThreatSettings.parse("threat", cell.threat).stored(),
    )
