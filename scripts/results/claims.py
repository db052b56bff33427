"""The papers' claims, each judged by a fixed rule from paired tests or intervals."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import pairwise

from bench.reports.standings import Figure
from bench.reports.table import percent
from bench.results.names import grouped
from bench.results.record import Estimate
from bench.search.caveats import ONE_LABEL
from results.entries import Entry
from results.papers import ABLATIONS, ATTACKS, DEFENSES, strengths


class Says(StrEnum):
    FOR = "for"
    OPEN = "open"
    AGAINST = "against"


@dataclass(frozen=True)
class Finding:
    """One comparison that bears on a claim."""

    case: str
    figures: str
    says: Says


def verdict(findings: Sequence[Finding]) -> str:
    count = Counter(finding.says for finding in findings)
    if not count:
        return "Not run"
    if count[Says.AGAINST] > count[Says.FOR]:
        word = "Mostly fails" if count[Says.FOR] else "Does not hold"
    elif count[Says.AGAINST]:
        word = "Holds in part"
    elif count[Says.FOR] > count[Says.OPEN]:
        word = "Mostly holds" if count[Says.OPEN] else "Holds"
    else:
        word = "Not contradicted" if count[Says.FOR] else "Undecided"
    return f"{word}: {', '.join(f'{count[says]} {says}' for says in Says)}"


def dne_is_best(entries: Iterable[Entry]) -> Iterator[Finding]:
    for case, row in _by_defense(entries):
        for attack in (*ATTACKS, "auto"):
            figures = _under(attack, row)
            if figures.keys() == set(DEFENSES):
                dne = figures.pop("dne")
                rival = max(figures, key=lambda name: figures[name].value)
                said = _figures({"dne": dne.estimate, rival: figures[rival].estimate})
                says = _all(_above(dne, other) for other in figures.values())
                yield Finding(f"{case}, {attack}", said, says)


def ran_falls_to_ga(entries: Iterable[Entry]) -> Iterator[Finding]:
    for case, row in _by_defense(entries):
        ran, dne = row.get("ran"), row.get("dne")
        if ran and dne:
            ga, pwws, rival = ran.under("ga"), ran.under("pwws"), dne.under("ga")
            if ga and pwws and rival:
                said = {"ran under ga": ga, "under pwws": pwws, "dne under ga": rival}
                says = _all([_above(pwws, ga), _above(rival, ga)])
                yield Finding(case, _figures({n: f.estimate for n, f in said.items()}), says)


def ibp_pays(entries: Iterable[Entry]) -> Iterator[Finding]:
    for case, row in _by_defense(entries):
        clean = {name: figure for name, e in row.items() if (figure := e.measured("clean"))}
        if {"orig", "ibp"} <= clean.keys():
            said = {name: clean[name] for name in clean if name not in ("adv", "ran")}
            yield Finding(case, _figures(said), _apart(clean["orig"], clean["ibp"]))


def ablations_rank(rows: Mapping[str, Entry]) -> Iterator[Finding]:
    figures = _under("ga", rows)
    unlearnt = {name for name, e in rows.items() if any(ONE_LABEL in r.warnings for r in e.shown)}
    for lesser, greater in pairwise(ABLATIONS):
        if {lesser, greater} <= figures.keys():
            said = _figures({name: figures[name].estimate for name in (lesser, greater)})
            says = _above(figures[lesser], figures[greater])
            says = Says.OPEN if unlearnt & {lesser, greater} else says
            yield Finding(f"{greater} is below {lesser}", said, says)


def advcls_hides(entries: Iterable[Entry]) -> Iterator[Finding]:
    for entry in entries:
        adversary, probe, floor = map(entry.measured, ("adversary", "probe", "random_encoder"))
        if entry.defense == "advcls" and adversary and probe and floor:
            said = {"own adversary": adversary, "probe": probe, "random encoder": floor}
            # An adversary that is not beaten says nothing about what beating it does.
            if _apart(floor, adversary) is Says.FOR:
                yield Finding(f"λ = {strengths(entry)}", _figures(said), _apart(probe, floor))


def advdat_removes(entries: Sequence[Entry]) -> Iterator[Finding]:
    plain = next((entry.measured("probe") for entry in entries if entry.defense == "orig"), None)
    for entry in entries:
        probe, task, floor = map(entry.measured, ("probe", "test", "hypothesis_only"))
        if entry.defense == "advdat" and plain and probe and task and floor:
            said = {"probe": probe, "undefended": plain, "NLI accuracy": task}
            has_learnt = _apart(task, floor) is Says.FOR
            says = _apart(plain, probe) if has_learnt else Says.OPEN
            yield Finding(f"λ = {strengths(entry)}", _figures(said), says)


def _by_defense(entries: Iterable[Entry]) -> Iterator[tuple[str, dict[str, Entry]]]:
    for row in grouped(entries, lambda entry: (entry.dataset, entry.model)):
        yield f"{row[0].dataset}, {row[0].model}", {entry.defense: entry for entry in row}


def _under(attack: str, entries: Mapping[str, Entry]) -> dict[str, Figure]:
    return {name: figure for name, e in entries.items() if (figure := e.under(attack))}


def _above(one: Figure, other: Figure) -> Says:
    return Says.FOR if one.beats(other) else Says.AGAINST if other.beats(one) else Says.OPEN


def _apart(one: Estimate, other: Estimate) -> Says:
    """For whole splits, of which records keep no outcomes to pair."""
    return Says.FOR if one.low > other.high else Says.AGAINST if other.low > one.high else Says.OPEN


def _all(parts: Iterable[Says]) -> Says:
    return max(parts, key=list(Says).index)


def _figures(estimates: Mapping[str, Estimate]) -> str:
    return ", ".join(f"{name} {percent(one, interval=False)}" for name, one in estimates.items())
