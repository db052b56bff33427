"""The defense to try after a scan, by what docs/defenses.md and the board have measured."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, replace
from os import PathLike
from typing import Any, NamedTuple

from bench.core.settings import as_typed
from bench.results.record import Record
from bench.runner.flagging import HARMLESS
from bench.runner.scanning import ATTACK, THREATS, Scanner
from bench.spec.flags import Flags, is_stored
from bench.spec.lists import as_mapping, labels_text, listed, parts_of, section_of
from bench.spec.parts import NO_DEFENSE, External, Stored

#: Those that describe a model, and so do not carry over to another.
_OF_THE_MODEL = (
    *("defense", "labels", "scores", "name", "prompt", "batch_size", "rate", "remote_code"),
    *("threshold", "vectors", "train_synonyms"),
)
#: Hardens a fine-tuned transformer in minutes. From `benchmarks/hardening.py`.
QUICK_DNE: dict[str, Any] = {
    **{"dne.predict": "mean", "dne.steps": 1, "train.epochs": 1, "train.rows": 600},
    **{"train.tokens": 64, "train.validation_rows": 16, "train.batch_size": 16},
    "train.learning_rate": 1e-4,
}
_QUERY = re.compile(r"(?<=://)([^?#]*)[?#].*", re.DOTALL)
_FOR_FILTERS = "If the model is a filter, scan it with --source-label: filters have defenses."
_ONE_TABLE = "That holds for the table that it trains on, and far less for another."


class Remedy(NamedTuple):
    name: str
    #: Of the scan that tries it.
    flags: Flags
    #: What it is known to do against one threat, and what not.
    why: str
    #: What it is, said once whatever the threats.
    what: str = ""


class Advice(NamedTuple):
    sentences: list[str]
    #: Of the scan to run next, if any defense is worth one.
    flags: Flags | None = None


def advice_for(worst: Sequence[Record], scanner: Scanner) -> Advice:
    """Of several equally bad threats, it answers as many as one defense can."""
    # Backwards, since filters meet the last threats first, and the last table is the larger.
    records = {record.threat.name: record for record in worst}
    threats = [name for name in reversed(THREATS) if name in records]
    offered = {name: [*_Remedies(scanner.flags, records[name]).against(name)] for name in threats}
    names = [[remedy.name for remedy in own] for own in offered.values()]

    def merit(remedy: Remedy) -> tuple[object, ...]:
        places = [own.index(remedy.name) if remedy.name in own else len(THREATS) for own in names]
        return places.count(len(THREATS)), places

    spec, is_filter = worst[0].spec, bool(worst[0].goal and worst[0].goal.source_label)
    hint = [_FOR_FILTERS] if {"padding", "disguise"} & {*threats} and not is_filter else []
    for best in sorted((remedy for own in offered.values() for remedy in own), key=merit):
        if (tried := scanner.spec_under(best.flags)) is None:
            continue
        said = [*filter(None, [best.what])]
        said += [one.why for own in offered.values() for one in own if one.name == best.name]
        if rest := [name for name, own in zip(threats, names, strict=True) if best.name not in own]:
            said.append(f"It is not known to help against {' or '.join(rest)}.")
        if tried.data.split != spec.data.split:
            said.append(
                "It trains on a part of your rows, and is tested on the rest. To compare on the "
                "same examples, repeat the scan above with --split test."
            )
        return Advice([*dict.fromkeys(said), *hint], best.flags)
    threats_said = " or ".join(threats)
    if spec.system.defense_name != NO_DEFENSE or spec.system.source.name == "monotone":
        return Advice(
            [
                f"No other defense that fits here is known to do better against {threats_said}.",
                *hint,
            ]
        )
    return Advice([f"No defense that fits is known to hold against {threats_said}.", *hint])


class _Remedies:
    """For the model of one record. They may not fit it, which only planning tells."""

    def __init__(self, flags: Flags, record: Record) -> None:
        self.record, self.spec, self.source = record, record.spec, record.spec.system.source
        # A baseline's folder must not get the records of another model.
        self.flags = flags if is_stored(str(flags.model)) else replace(flags, board=None)
        self.has = {one.name for one in self.spec.system.defenses} - {NO_DEFENSE}
        self.model = "" if isinstance(self.source, External) else self.source.model.name
        label = record.goal and record.goal.source_label
        self.flagged = label if label and not HARMLESS.fullmatch(label) else None

    def against(self, threat: str) -> Iterator[Remedy]:
        """The best first."""
        if self.model == "monotone":  # A wrapper would only take its proofs away.
            return
        if threat == "padding":
            yield from self._windows(
                "windows scores every part of a text, so that added text cannot dilute it. It "
                "costs several passes a text, and some false alarms."
            )
            yield from self._monotone("It is proven to catch the same texts with any text added.")
        elif threat == "disguise":
            yield from self._monotone("It is proven against all disguises but masks, as in fr*e.")
            yield from self._wrapped(
                "normalise",
                "No wrapper is known to hold against disguise. normalise undoes one style on a "
                "whole text, but an attacker who tries word by word still gets past.",
            )
        elif threat == "lookalikes":
            yield from self._wrapped(
                "normalise",
                "normalise undoes look-alike letters. On our models it gives back nearly all the "
                "accuracy, and needs no training.",
            )
            yield from self._monotone("It reads most look-alike letters as the plain ones.")
        elif threat == "typos":
            if self.model not in ("", "bert"):
                yield from self._trained(
                    "adv",
                    "typos",
                    "adv trains on typos. On our word model it gives back about half the accuracy.",
                )
            yield from self._wrapped(
                "spelling",
                "spelling mends careless typos. No wrapper is known to hold against a search, "
                "which picks a typo that is corrected to another word.",
            )
            yield from self._monotone("On our spam, two typos a text cost it little.")
        else:
            yield from self._against_synonyms()

    def _against_synonyms(self) -> Iterator[Remedy]:
        table = self.record.threat.synonyms if self.flags.synonyms is None else None
        proven = f"minimax is our most robust defense against synonyms, with proofs. {_ONE_TABLE}"
        trained = f"adv trains the model on with the swaps that hurt it most. {_ONE_TABLE}"
        yield from self._trained("minimax", table, proven)
        if self.model in ("", "bert"):
            why = (
                "dne trains the model on, and reads each word as the mean of its synonyms. On our "
                "small transformer it gains the most for its time, and loses some clean accuracy. "
                + _ONE_TABLE
            )
            # `bert` starts from a bare encoder, which so short a training would not teach the task.
            usual = {"dne.predict": "mean"} if self.model else QUICK_DNE
            yield from self._trained("dne", table, why, usual)
        else:
            yield from self._trained("adv", table, trained)
        if self.flagged:  # A model that is proven against synonyms falls to one added line.
            yield from self._monotone("On our spam, synonyms cost it little.")
        elif "minimax" not in self.has:
            flags = self._another(model="linear", defense="minimax", train_synonyms=table)
            why = f"This replaces the model by a linear one, which may be less accurate. {proven}"
            yield Remedy("linear", flags, why)

    def _windows(self, why: str) -> Iterator[Remedy]:
        goal = self.record.goal
        for remedy in self._wrapped("windows", why) if goal and self.flagged else ():
            if goal and goal.threshold_label not in (None, self.flagged):  # It would flag that.
                settings = as_mapping(self.flags.set or {}) | {"windows.label": self.flagged}
                remedy = remedy._replace(flags=replace(remedy.flags, set=settings))
            yield remedy

    def _monotone(self, why: str) -> Iterator[Remedy]:
        if self.flagged:
            what = "monotone replaces the model by a filter that reads letters, and not meaning."
            yield Remedy("monotone", self._another(model="monotone"), why, what)

    def _wrapped(self, wrapper: str, why: str) -> Iterator[Remedy]:
        if wrapper not in self.has:
            stack = self._stack()
            # No other wrapper can read a word that still has a look-alike letter.
            stack.insert(int([one.lower() for one in stack[:1]] == ["normalise"]), wrapper)
            yield Remedy(wrapper, replace(self.flags, defense="+".join(stack)), why)

    def _trained(
        self, defense: str, swaps: str | None, why: str, usual: Mapping[str, Any] | None = None
    ) -> Iterator[Remedy]:
        """The same model, trained under it, with the `usual` settings where the user gave none."""
        wrappers = {one.name for one in self.spec.system.wrappers}
        if self.has == wrappers and not isinstance(self.source, Stored):
            own = [self.source.adapter.name] if isinstance(self.source, External) else []
            settings = {**(usual or {}), **as_mapping(self.flags.set or {})}
            flags = replace(
                self.flags,
                defense="+".join([*self._stack(), defense]),
                train_synonyms=swaps,
                scores=None,
                set={name: v for name, v in settings.items() if section_of(name) not in own},
            )
            yield Remedy(f"{defense} on {swaps}", flags, why)

    def _stack(self) -> list[str]:
        """As the user spelt its members, since one may be from a file."""
        if self.flags.defense is None:
            return [one.name for one in self.spec.system.wrappers]
        parts = parts_of(listed("--defense", self.flags.defense)[0])
        return [part for part in parts if part.lower() != NO_DEFENSE]

    def _another(self, **model: Any) -> Flags:
        """The same test of another model, which knows the labels only by the data's names."""
        flags, goal = self.flags, self.record.goal
        kept = (ATTACK, *THREATS, "threat", "protocol", self.spec.data.name)
        settings = {n: v for n, v in as_mapping(flags.set or {}).items() if section_of(n) in kept}
        changes: dict[str, Any] = dict.fromkeys((*_OF_THE_MODEL, "board")) | {"set": settings}
        if goal:
            changes |= {"source_label": goal.source_label, "target_label": goal.target_label}
        if flags.dataset is None:
            changes |= _data_flags(self.record)
        return replace(flags, **changes | model)


def _data_flags(record: Record) -> dict[str, Any]:
    """Those that a stored model's record stood in for."""
    data = record.spec.data
    columns = data.settings if data.kind == "file" else {}
    return {"dataset": record.files.get("dataset", data.name), **columns}


def _asked(flags: Flags) -> dict[str, Any]:
    """Without an address's query, which may hold a secret."""
    usual = {one.name: one.default for one in fields(Flags)}
    given = {name: value for name, value in flags.given().items() if value != usual[name]}
    given["model"] = _QUERY.sub(r"\1", str(flags.model))
    return {name: value for name, value in given.items() if name != "set" or value}


def hides_a_query(flags: Flags) -> bool:
    return bool(_QUERY.search(str(flags.model)))


def as_command(flags: Flags) -> str:
    words = ["bench", "scan"]
    for name, value in _asked(flags).items():
        flag, values = f"--{name.replace('_', '-')}", [str(value)]
        if name == "set":
            values = [f"{key}={as_typed(one)}" for key, one in as_mapping(value).items()]
        elif name == "labels" and not isinstance(value, str):
            values = [labels_text(map(str, value))]
        for one in values:
            words += [flag] if value is True else [flag, one]
    return shlex.join(words)


def as_call(flags: Flags, given: Flags, named: Flags) -> str:
    """After a call with `given`, whose objects in memory got the names in `named`."""
    asked = _asked(replace(flags, name=flags.name and given.name))
    model, dataset = (repr(str(asked.pop(name, None))) for name in ("model", "dataset"))
    if flags.model == named.model and not isinstance(given.model, str | PathLike):
        model = "model"
    if given.dataset is not None and not isinstance(given.dataset, str | PathLike):
        dataset = "frame"
    keywords = (f"{name}={_spelt(name, value)}" for name, value in asked.items())
    first = [model] if flags.dataset is None else [model, dataset]
    return f"bench.scan({', '.join([*first, *keywords])})"


def _spelt(name: str, value: object) -> str:
    """A table or a list of words may be long, so it is named and not spelt out."""
    if name == "set" or isinstance(value, str | int | float) or name == "labels":
        return repr(value)
    return name if isinstance(value, Mapping | Sequence) else repr(str(value))
