"""A report's findings in plain words."""

import sys
from collections.abc import Iterator, Sequence
from itertools import product
from statistics import fmean

from bench import registry
from bench.records.metrics import edits_shown
from bench.records.record import Record
from bench.reports.groups import arena, goal_flags, spelt, within_threat
from bench.reports.site.findings import Finding, Subject, on
from bench.reports.standings import Marks, Run
from bench.reports.table import percent

THREATS = {
    "synonyms": "synonym swaps",
    "strict": "swaps that keep the meaning",
    "typos": "typos",
    "lookalikes": "look-alike letters",
}
OTHER_EDITS = (
    "Other kinds of edit: rewording a sentence, adding or removing words, or instructions hidden "
    "in the text."
)


def threat_words(record: Record) -> str:
    return " with ".join(THREATS.get(part, part) for part in record.threat.name.split("+"))


def headline(subject: Subject) -> str:
    """By the threat that took the largest share of its right answers."""
    if not any(finding.attacked for finding in subject.findings):
        return f"{subject.name} has not been attacked, so its robustness is unknown."
    worst = max(subject.findings, key=lambda finding: finding.lost() / max(1, finding.right))
    lost, right = worst.lost(), worst.right
    if not right:
        return f"{subject.name} is wrong on every example, even with no attack."
    if not lost:
        return f"No attack changed a right answer of {subject.name}."
    verdict = "is easy to fool" if lost > right / 2 else "can be fooled"
    cause = threat_words(worst.lead)
    return f"{subject.name} {verdict}: {cause} changed {lost:,} of its {right:,} right answers."


def account(finding: Finding) -> str:
    lead, figures = finding.lead, {k: percent(v, False) for k, v in finding.bracket.items()}
    said = f"It is right on {figures['Clean']}% of {lead.examples:,} examples"
    said += f" from {lead.dataset.name}"
    if not finding.attacked:
        return f"{said}."
    said += f", and on {figures['Robust']}% under attack."
    said += (
        f" One edit was enough for {finding.lost(1):,} of the {finding.lost():,} that it lost."
        * bool(finding.lost())
    )
    if (proven := finding.bracket["Certified"]) and proven.value:
        return f"{said} {figures['Certified']}% are proven to hold against any such attack."
    if (robust := finding.bracket["Robust"]) and robust.value:
        return f"{said} Nothing is proven, so a better attack could go lower."
    return said


def comparisons(one: Subject, other: Subject) -> list[str]:
    """On the examples that both have, and by the attacks that both have met."""
    said = []
    for pair in product(one.findings, other.findings):
        if arena(pair[0].lead) != arena(pair[1].lead):
            continue
        names, lead = (one.name, other.name), pair[0].lead
        clean = [finding.run.clean() for finding in pair]
        said.append(f"With no attack, on {lead.dataset.name}: {_contest(names, clean)}")
        under = f"Under {threat_words(lead)}{_limits(lead)}"
        if not (shared := _attacks(pair[0]) & _attacks(pair[1])):
            said.append(f"{under}: they have met no attack in common, so there is no verdict.")
            continue
        edits = ", as the mean within 1, 2 and 3 edits" * bool(edits_shown(lead))
        held = [_held(finding, shared) for finding in pair]
        said.append(f"{under}{edits}: {_contest(names, held)}")
    alone = "The two share no data and threat, so their figures cannot be compared."
    return list(dict.fromkeys(said)) or [alone]


def not_tested(subject: Subject) -> list[str]:
    attacked = [finding.lead for finding in subject.findings if finding.attacked]
    met = {part for record in attacked for part in record.threat.name.split("+")}
    missing = [name for name in registry.built_in("threat") if name not in met]
    said = [f"{THREATS.get(name, name).capitalize()} (--threat {name})." for name in missing]
    said += [gap for finding in subject.findings for gap in _gaps(finding)]
    return [*dict.fromkeys(said), OTHER_EDITS, "Texts that are unlike these examples."]


def _gaps(finding: Finding) -> Iterator[str]:
    lead, threat = finding.lead, threat_words(finding.lead)
    if rest := lead.dataset.rows - lead.examples:
        yield f"The other {rest:,} of the {lead.dataset.rows:,} examples of {lead.dataset.name}."
    if absent := [name for name in lead.dataset.labels if name not in finding.by_class()]:
        yield f"Examples of the class(es) {', '.join(absent)}."
    if not finding.attacked:
        return
    if lead.threat.uses_table:
        yield f"Substitutes that are not in the table {lead.threat.synonyms}."
    if not any(record.attack and record.attack.standard for record in finding.attacked):
        yield f"The standard attack (--attack auto) with {threat}. It may go lower."
    if limits := _limits(lead):
        yield f"Attacks with {threat} beyond these limits{limits}."


def _limits(record: Record) -> str:
    threat = record.threat
    limits = {"max-swaps": threat.max_swaps, "max-queries": threat.max_queries}
    limits |= goal_flags(record) | {"protect": (threat.protected and "FILE") or None}
    flags = " ".join(f"--{flag} {value}" for flag, value in limits.items() if value is not None)
    return flags and f" ({flags})"


def _attack_of(record: Record) -> str:
    assert record.attack
    return f"{record.attack.name} {spelt(record.attack.settings)}"


def _attacks(finding: Finding) -> set[str]:
    return set(map(_attack_of, filter(within_threat, finding.run.records)))


def _held(finding: Finding, attacks: set[str]) -> Marks:
    records = [r for r in filter(within_threat, finding.run.records) if _attack_of(r) in attacks]
    run = Run(records, records)
    each = [run.held_within(edits) for edits in edits_shown(run.lead) or [sys.maxsize]]
    return {row: fmean(marks[row] for marks in each) for row in each[0]}


def _contest(names: Sequence[str], marks: Sequence[Marks]) -> str:
    shared = [row for row in marks[0] if row in marks[1]]
    figures = [on(shared, own) for own in marks]
    shown = [f"{percent(figure.estimate, False)}%" for figure in figures]
    on_these = f"on the same {len(shared):,} examples"
    for ahead, behind in ((0, 1), (1, 0)):
        if figures[ahead].beats(figures[behind]):
            gap = f"{shown[ahead]} against {shown[behind]} {on_these}"
            return f"{names[ahead]} is better, with {gap}. That is beyond chance."
    return f"no clear difference. {shown[0]} against {shown[1]} {on_these} could be chance."
