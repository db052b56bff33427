"""A report's findings in plain words."""

from collections.abc import Iterator, Sequence

from bench.core import registry
from bench.reports.command import command_for
from bench.reports.doubts import FALSE_ALARMS, FEWEST_EXAMPLES
from bench.reports.filters import FIRST_TRIED, untried
from bench.reports.site.findings import Finding, Subject
from bench.results.names import spelt, threat_settings
from bench.results.record import Record

THREATS = {
    "synonyms": "synonym swaps",
    "strict": "synonyms that fit the sentence",
    "typos": "typos",
    "lookalikes": "look-alike letters",
    "rewordings": "rewordings",
    **FIRST_TRIED,
}
_NEEDS = {"rewordings": " --set rewordings.file=FILE"}
OTHER_EDITS = (
    "Other kinds of edit: a text written anew, words added or removed inside it, instructions "
    "hidden in it, or any change to the first sentence of a pair."
)


def threat_words(record: Record, table: bool = True) -> str:
    """With all that narrows it, so that no figure is read as a wider claim."""
    threat = " with ".join(THREATS.get(part, part) for part in record.threat.name.split("+"))
    source = [f"{record.threat.synonyms} table"] if table and record.threat.uses_table else []
    details = "; ".join([*source, *_limits(record)])
    return f"{threat} ({details})" if details else threat


def headline(subject: Subject, shared: Sequence[Finding] = ()) -> str:
    """By the threat that took the largest share of its right answers.

    Beside another model, it is on each of the findings that both have, and on no other.
    """
    findings = [f for f in subject.findings if f.attacked and (f in shared or not shared)]
    name = subject.name
    if not findings:
        return f"{name} has not been attacked, so its robustness is unknown."
    if not (fit := [finding for finding in findings if not finding.unfit]):
        so = "" if findings[0].lead.examples < FEWEST_EXAMPLES else ", so its figures mean nothing"
        return f"{name} {findings[0].unfit}{so}."
    if not (right := max(finding.right for finding in fit)):
        return f"{name} is wrong on every example, even with no attack."
    if right < FEWEST_EXAMPLES:
        return f"{name} is right on only {right} example(s), which is too few to conclude."
    fit = [finding for finding in fit if finding.right >= FEWEST_EXAMPLES]
    worst = max(fit, key=lambda finding: finding.fooled() / finding.right)
    if worst.fooled():
        verdict = "is easy to fool" if worst.fooled() > worst.right / 2 else "can be fooled"
        told = fit if shared else [worst]
        said = f"{name} {verdict}: {'; '.join(map(_changed, told))}."
    else:
        told, attacks = fit, "None of the attacks below"
        if len(fit) < len(subject.findings):
            attacks = f"No attack by {' or '.join(threat_words(f.lead, table=False) for f in fit)}"
        has_failed = any(finding.failed for finding in fit)
        errors = ", but some attacks ended in an error" if has_failed else ""
        said = f"{attacks} changed a right answer of {name}{errors}."
        tried = dict.fromkeys(threat_words(finding.lead, table=False) for finding in fit)
        said += f" That holds for {' and '.join(tried)}, and no other threat."
    if cut_off := max(finding.cut_off for finding in told):
        said += f" On {cut_off:,} example(s) the search was cut off, so more may fall."
    return " ".join([said, *dict.fromkeys(filter(None, map(_false_alarms, told)))])


def scope(subject: Subject) -> str:
    """So that a verdict on single words is not read as one on whoever wants to get past it."""
    attacked = [finding.lead for finding in subject.findings if finding.attacked]
    if not attacked or not (missing := untried(attacked)):
        return ""
    return f"Not tested: {' and '.join(missing.values())}, which often get past a filter."


def _changed(finding: Finding) -> str:
    cause = threat_words(finding.lead, table=False)
    return f"{cause} changed {finding.fooled():,} of its {finding.right:,} right answers"


def _false_alarms(finding: Finding) -> str:
    if FALSE_ALARMS not in finding.beside:
        return ""
    if (alarms := finding.bracket[FALSE_ALARMS]).value is not None:
        return f"It raises false alarms on {alarms}% of the other labels' examples."
    return "Its false alarms were not measured."


def account(finding: Finding) -> str:
    lead, figures, alarms = finding.lead, finding.bracket, _false_alarms(finding)
    clean = f"It is right on {figures['Clean']}% of {lead.examples:,} examples"
    clean += f" from {lead.dataset.name}"
    if not finding.attacked:
        return f"{clean}. {alarms}".strip()
    said = [f"{clean}, and on {figures['Robust']}% under attack."]
    if finding.cut_off:
        said.append(f"That counts {figures['Open']}% that are open: their search was cut off.")
    if alarms:
        said.append(alarms)
    if at_once := finding.fooled(edits=1):
        said.append(f"A single edit changed {at_once:,} of its right answers.")
    if finding.failed:
        said.append(f"On {finding.failed:,} the attack ended in an error, which counts as wrong.")
    proven, robust = figures["Certified"].value, figures["Robust"].value
    if proven:
        said.append(f"{figures['Certified']}% are proven to hold against {threat_words(lead)}.")
    elif robust:
        said.append("Nothing is proven, so a better attack could go lower.")
    if (left := finding.without_standard) and robust != proven:
        said.append(f"The standard attack has not run on {left:,} of them, and may go far lower.")
    return " ".join(said)


def next_command(subject: Subject) -> str:
    """For the first of the threats that it has not met, on the same model."""
    left = [name for name in _threats_left(subject) if name not in _NEEDS]
    lead = max((finding.lead for finding in subject.findings), key=lambda record: record.examples)
    return command_for(lead, [name for name in left if name in FIRST_TRIED] or left) if left else ""


def _threats_left(subject: Subject) -> list[str]:
    attacked = (finding.lead for finding in subject.findings if finding.attacked)
    met = {part for record in attacked for part in record.threat.name.split("+")}
    known = dict.fromkeys([*FIRST_TRIED, *registry.built_in("threat")])
    return [name for name in known if name not in met]


def not_tested(subject: Subject) -> list[str]:
    attacked = [finding.lead for finding in subject.findings if finding.attacked]
    said = [
        f"{THREATS.get(name, name).capitalize()} (--threat {name}{_NEEDS.get(name, '')})."
        for name in _threats_left(subject)
    ]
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
    if rest := (rows := lead.dataset.rows_for_the_goal or lead.dataset.rows) - lead.examples:
        yield f"{threat}: the other {rest:,} of {rows:,} examples."
    if absent := [name for name in lead.dataset.labels if name not in finding.by_class()]:
        yield f"{threat}: any example of {', '.join(absent)}."
    if finding.attacked and (left := finding.without_standard):
        yield f"{threat}: the standard attack, auto, on {left:,} of {lead.examples:,} examples."


def _limits(record: Record) -> list[str]:
    threat, goal = record.threat, record.spec.goal_flags()
    each = {
        "{}": spelt(threat_settings(record)),
        "at most {} edit(s) a text": threat.max_swaps,
        "at most {} queries a text": threat.max_queries,
        "{} protected word(s)": len(threat.protected),
        "with the threshold {}": goal.get("threshold"),
        "only examples of {}": goal.get("source-label"),
        "only changes to {} count": goal.get("target-label"),
    }
    return [phrase.format(value) for phrase, value in each.items() if value]
