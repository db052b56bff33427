"""A report's findings in plain words."""

import sys
from collections.abc import Iterator, Sequence
from itertools import product
from statistics import fmean

from bench import registry
from bench.evaluation.caveats import ONE_LABEL
from bench.records.metrics import edits_shown, holds_within
from bench.records.record import Record
from bench.reports.groups import arena, goal_flags, spelt
from bench.reports.site.findings import Finding, Subject, on
from bench.reports.standings import Marks
from bench.reports.table import percent

THREATS = {
    "synonyms": "synonym swaps",
    "strict": "synonyms that fit the sentence",
    "typos": "typos",
    "lookalikes": "look-alike letters",
}
OTHER_EDITS = (
    "Other kinds of edit: rewording a sentence, adding or removing words, instructions hidden in "
    "the text, or any change to the first sentence of a pair."
)


def threat_words(record: Record, table: bool = True) -> str:
    """With all that narrows it, so that no figure is read as a wider claim."""
    threat = " with ".join(THREATS.get(part, part) for part in record.threat.name.split("+"))
    source = [f"{record.threat.synonyms} table"] * (table and record.threat.uses_table)
    details = "; ".join([*source, *_limits(record)])
    return f"{threat} ({details})" if details else threat


def headline(subject: Subject) -> str:
    """By the threat that took the largest share of its right answers."""
    if not any(finding.attacked for finding in subject.findings):
        return f"{subject.name} has not been attacked, so its robustness is unknown."
    worst = max(subject.findings, key=lambda finding: finding.fooled() / max(1, finding.right))
    fooled, right = worst.fooled(), worst.right
    if not any(finding.right for finding in subject.findings):
        return f"{subject.name} is wrong on every example, even with no attack."
    if not fooled and all(ONE_LABEL in finding.lead.warnings for finding in subject.findings):
        return f"{subject.name} gives every example the same label, so its figures mean nothing."
    if not fooled:
        has_failed = any(finding.failed for finding in subject.findings)
        errors = ", but some attacks ended in an error" * has_failed
        return f"None of the attacks below changed a right answer of {subject.name}{errors}."
    verdict = "is easy to fool" if fooled > right / 2 else "can be fooled"
    cause = threat_words(worst.lead, table=False)
    return f"{subject.name} {verdict}: {cause} changed {fooled:,} of its {right:,} right answers."


def account(finding: Finding) -> str:
    lead, figures = finding.lead, {k: percent(v, False) for k, v in finding.bracket.items()}
    clean = f"It is right on {figures['Clean']}% of {lead.examples:,} examples"
    clean += f" from {lead.dataset.name}"
    if not finding.attacked:
        return f"{clean}."
    said = [f"{clean}, and on {figures['Robust']}% under attack."]
    if at_once := finding.fooled(edits=1):
        said.append(f"A single edit changed {at_once:,} of its right answers.")
    if finding.failed:
        said.append(f"On {finding.failed:,} the attack ended in an error, which counts as wrong.")
    proven, robust = finding.bracket["Certified"], finding.bracket["Robust"]
    if proven and proven.value:
        said.append(f"{figures['Certified']}% are proven to hold against this threat.")
    elif robust and robust.value:
        said.append("Nothing is proven, so a better attack could go lower.")
    if (left := finding.without_standard) and robust != proven:
        said.append(f"The standard attack has not run on {left:,} of them, and may go far lower.")
    return " ".join(said)


def comparisons(one: Subject, other: Subject) -> list[str]:
    """On the examples that both have, and by the best attack that both have met."""
    said = []
    for pair in product(one.findings, other.findings):
        if arena(pair[0].lead) != arena(pair[1].lead):
            continue
        names, lead = (one.name, other.name), pair[0].lead
        clean = [finding.run.clean() for finding in pair]
        said.append(f"With no attack, on {lead.dataset.name}: {_contest(names, clean)}")
        under = f"Under {threat_words(lead)}"
        if not (records := _attacked_alike(*pair)):
            said.append(f"{under}: they have met no attack in common, so there is no verdict.")
            continue
        budgets = [n for n in edits_shown(records[0]) if n in edits_shown(records[1])]
        edits = f", as the mean within {', '.join(map(str, budgets))} edit(s)" * bool(budgets)
        held = [_held(record, budgets or [sys.maxsize]) for record in records]
        attack = records[0].attack and records[0].attack.name
        said.append(f"{under}, by {attack}{edits}: {_contest(names, held)}")
    tests = ("; ".join(finding.title for finding in each.findings) for each in (one, other))
    apart = "They cannot be compared. One was measured on {}, and the other on {}.".format(*tests)
    return list(dict.fromkeys(said)) or [apart]


def not_tested(subject: Subject) -> list[str]:
    attacked = [finding.lead for finding in subject.findings if finding.attacked]
    met = {part for record in attacked for part in record.threat.name.split("+")}
    missing = [name for name in registry.built_in("threat") if name not in met]
    said = [f"{THREATS.get(name, name).capitalize()} (--threat {name})." for name in missing]
    unlimited = {record.threat.name for record in attacked if not _limits(record)}
    said += [
        f"Anything beyond the limits of this test: {threat_words(record, table=False)}."
        for record in attacked
        if record.threat.name not in unlimited
    ]
    if tables := {record.threat.synonyms: None for record in attacked if record.threat.uses_table}:
        said.append(f"Substitutes that are not in the table {' or '.join(tables)}.")
    said += [gap for finding in subject.findings for gap in _gaps(finding)]
    return [*dict.fromkeys(said), OTHER_EDITS, "Texts that are unlike these examples."]


def _gaps(finding: Finding) -> Iterator[str]:
    lead, threat = finding.lead, f"Under {threat_words(finding.lead)}"
    if rest := lead.dataset.rows - lead.examples:
        yield f"{threat}: the other {rest:,} of {lead.dataset.rows:,} examples."
    if absent := [name for name in lead.dataset.labels if name not in finding.by_class()]:
        yield f"{threat}: any example of {', '.join(absent)}."
    if finding.attacked and (left := finding.without_standard):
        yield f"{threat}: the standard attack, auto, on {left:,} of {lead.examples:,} examples."


def _limits(record: Record) -> list[str]:
    threat, goal = record.threat, goal_flags(record)
    each = {
        "at most {} edit(s) a text": threat.max_swaps,
        "at most {} queries a text": threat.max_queries,
        "{} protected word(s)": len(threat.protected),
        "with the threshold {}": goal.get("threshold"),
        "only examples of {}": goal.get("source-label"),
        "only changes to {} count": goal.get("target-label"),
    }
    return [phrase.format(value) for phrase, value in each.items() if value]


def _attacked_alike(one: Finding, other: Finding) -> tuple[Record, Record] | None:
    """A record of each, under one attack: the standard one if possible, on the most examples."""

    def merit(pair: tuple[Record, Record]) -> tuple[bool, int]:
        return bool(pair[0].attack and pair[0].attack.standard), min(r.examples for r in pair)

    pairs = product(reversed(one.attacked), reversed(other.attacked))
    return max((p for p in pairs if _attack_of(p[0]) == _attack_of(p[1])), key=merit, default=None)


def _attack_of(record: Record) -> str:
    assert record.attack
    return f"{record.attack.name} {spelt(record.attack.settings)}"


def _held(record: Record, budgets: Sequence[int]) -> Marks:
    return {o.row: fmean(holds_within(o, edits) for edits in budgets) for o in record.outcomes}


def _contest(names: Sequence[str], marks: Sequence[Marks]) -> str:
    shared = [row for row in marks[0] if row in marks[1]]
    figures = [on(shared, own) for own in marks]
    shown = [f"{percent(figure.estimate, False)}%" for figure in figures]
    on_these = f"on the same {len(shared):,} examples"
    for ahead, behind in ((0, 1), (1, 0)):
        if figures[ahead].beats(figures[behind]):
            gap = f"{shown[ahead]} against {shown[behind]} {on_these}"
            return f"{names[ahead]} is better, with {gap}. That is beyond chance."
    gap = f"{shown[0]} for {names[0]} against {shown[1]} for {names[1]}"
    return f"no clear difference. {gap}, {on_these}, could be chance."
