"""Verdicts on records, for a terminal, a CI system and a pull request."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from bench.core.progress import printable
from bench.reports.formats import as_markdown
from bench.reports.table import Table
from bench.results.verdicts import Verdict


def summary(verdicts: Sequence[Verdict]) -> str:
    failed = sum(bool(verdict.failures) for verdict in verdicts)
    return f"{failed} of {len(verdicts)} failed" if failed else f"All {len(verdicts)} passed"


def as_lines(verdicts: Sequence[Verdict]) -> str:
    lines = []
    for verdict in verdicts:
        lines.append(f"{verdict.result}  {verdict.record or '-'}  {verdict.name}")
        lines += [f"    {said}" for said in (*verdict.failures, *verdict.notes)]
    return "\n".join(map(printable, [*lines, f"{summary(verdicts)}."]))


def as_summary(verdicts: Sequence[Verdict]) -> str:
    rows = [[v.result, v.name, v.record or "-", " ".join(v.failures + v.notes)] for v in verdicts]
    rows.sort(key=lambda row: row[0] == "passed")
    headers = ["Result", "Cell", "Record", "Details"]
    return as_markdown([Table(f"Robustness gate: {summary(verdicts)}", headers, rows)])


def as_junit(verdicts: Sequence[Verdict]) -> bytes:
    def text(said: str) -> str:
        return printable(said).translate({0xFFFE: "?", 0xFFFF: "?"})  # XML has no place for these.

    failed = str(sum(bool(verdict.failures) for verdict in verdicts))
    counts = {"tests": str(len(verdicts)), "failures": failed, "errors": "0"}
    root = Element("testsuites", counts)
    suite = SubElement(root, "testsuite", {"name": "bench check", **counts})
    for verdict in verdicts:
        name = f"{verdict.name} ({verdict.record})" if verdict.record else verdict.name
        case = SubElement(suite, "testcase", classname="bench.check", name=text(name))
        if verdict.failures:
            failure = SubElement(case, "failure", message=text(verdict.failures[0]))
            failure.text = "\n".join(map(text, verdict.failures))
        SubElement(case, "system-out").text = "\n".join(map(text, verdict.notes))
    indent(root)
    content: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return content
