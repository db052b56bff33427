"""What a report's figures do not say. Each thing is said once, with the results that it is on."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from bench.core import registry
from bench.reports.command import command_for
from bench.reports.doubts import warnings_of
from bench.reports.filters import FIRST_TRIED
from bench.reports.site.findings import Finding, Subject
from bench.reports.site.wording import ANY, THREATS, in_words, narrowings, threats_in
from bench.results.names import grouped

#: Warnings that the columns give already. Repeated for each threat, they would bury the others.
_IN_THE_TABLES = re.compile(r"example\(s\) are open: |search for fewer edits")
#: A command for these takes more than their name.
_NEED_MORE = ("rewordings", ANY)
ALWAYS = (
    "The figures say nothing of texts that are unlike these, of instructions hidden in a text, or "
    "of changes to the first sentence of a pair."
)


def warnings_on(subjects: Sequence[Subject]) -> list[str]:
    def own(finding: Finding) -> Iterator[str]:
        return (text for text in warnings_of(finding.sources) if not _IN_THE_TABLES.search(text))

    on_models = [(text, one.name) for one in subjects for text in one.warnings]
    said = [
        text if len(names) == len(subjects) else f"For {in_words(names)}: {text}"
        for text, names in _by_text(on_models)
    ]
    return [*said, *_each_once(subjects, own)]


def limits_on(subjects: Sequence[Subject]) -> list[str]:
    return [*_each_once(subjects, _limits), ALWAYS]


def _limits(finding: Finding) -> Iterator[str]:
    lead = finding.lead
    if (rows := lead.dataset.rows_for_the_goal or lead.dataset.rows) > lead.examples:
        yield f"The sample has {lead.examples:,} of the {rows:,} texts."
    absent = [name for name in lead.dataset.labels if name not in finding.by_class()]
    if absent:
        yield f"No text labelled {in_words(absent, 'or')} was attacked."
    if not finding.attacked:
        return
    if lead.threat.uses_table:
        yield f"Only substitutes from the table {lead.threat.synonyms} were tried."
    if narrowings(lead):
        yield "An attacker need not keep to the limits that were set."
    if finding.open(0).any():
        yield "Some searches were cut off. More --max-time or --max-queries would finish them."
    if left := finding.without_standard:
        yield f"The strongest attack, auto, has not run on {left:,} of {lead.examples:,} texts."


def _each_once(
    subjects: Sequence[Subject], notes: Callable[[Finding], Iterable[str]]
) -> Iterator[str]:
    """One that is not on all results names the models and the threats that it is on."""
    places = [(one.name, finding) for one in subjects for finding in one.findings]
    each = [(text, name, f.threat) for name, f in places for text in notes(f)]
    for own in grouped(each, lambda one: one[0]):
        where = []
        for name, threats in _by_text((name, threat) for _, name, threat in own):
            is_on_all = len(threats) == sum(name == other for other, _ in places)
            where.append(("" if is_on_all else f"under {in_words(threats)}", name))
        said = "; ".join(
            f"{f'for {in_words(names)}' if len(names) < len(subjects) else ''} {under}".strip()
            for under, names in _by_text(where)
        )
        yield f"{said[0].upper()}{said[1:]}: {own[0][0]}" if said else own[0][0]


def _by_text(pairs: Iterable[tuple[str, str]]) -> list[tuple[str, list[str]]]:
    return [(own[0][0], [one for _, one in own]) for own in grouped(pairs, lambda pair: pair[0])]


def threats_left(findings: Iterable[Finding]) -> list[str]:
    met = threats_in(finding.lead for finding in findings if finding.attacked)
    if "synonyms" in met:  # Those of `strict` are among them.
        met.add("strict")
    known = sorted({**THREATS, **dict.fromkeys(registry.built_in("threat"))}, key=ANY.__eq__)
    return [name for name in known if name not in met]


def next_command(subject: Subject) -> str:
    """For the first of the threats that it has not met, on the same model."""
    left = [name for name in threats_left(subject.findings) if name not in _NEED_MORE]
    lead = max((finding.lead for finding in subject.findings), key=lambda record: record.examples)
    return command_for(lead, [name for name in left if name in FIRST_TRIED] or left) if left else ""
