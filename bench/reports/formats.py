"""Tables as Markdown, LaTeX and CSV. Users' text stays text in each."""

import csv
import io
import json
import re
from collections.abc import Iterable, Sequence

from bench.core.progress import printable
from bench.records.outcome import Outcome
from bench.records.record import Record
from bench.reports.rows import COLUMNS, flat_rows
from bench.reports.table import Table

_WORDS = ("Model", "Defense", "Attack")
_LATEX = {letter: f"\\{letter}" for letter in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
}


def as_markdown(tables: Sequence[Table], legend: str = "") -> str:
    lines = []
    for table in tables:
        lines += [f"### {_escaped(table.title)}", "", *markdown_rows(table), ""]
        lines += [*(f"- {_escaped(note)}" for note in table.notes), ""] if table.notes else []
    return "\n".join([*lines, *[_escaped(legend), ""] * bool(legend)]) if lines else ""


def markdown_rows(table: Table) -> list[str]:
    return [_row(table.headers), "|" + "---|" * len(table.headers), *map(_row, table.rows)]


def as_latex(tables: Sequence[Table], legend: str = "") -> str:
    def row(cells: Iterable[str]) -> str:
        # The braces keep a leading `[` or `*` from being read as part of the line break before it.
        return "{}" + " & ".join(map(_latex, cells)) + r" \\"

    lines = [r"% Needs \usepackage{booktabs} and \usepackage{graphicx}."] * bool(tables)
    for table in tables:
        columns = "".join("l" if header in _WORDS else "r" for header in table.headers)
        lines += [r"\begin{table}", r"\centering", rf"\caption{{{_latex(table.title)}}}"]
        lines += [r"\resizebox{\linewidth}{!}{%", rf"\begin{{tabular}}{{{columns}}}", r"\toprule"]
        lines += [row(table.headers), r"\midrule", *map(row, table.rows), r"\bottomrule"]
        notes = " ".join(map(_latex, [*table.notes, legend]))
        lines += [
            r"\end{tabular}}",
            rf"\par\smallskip{{\footnotesize {notes}}}",
            r"\end{table}",
            "",
        ]
    return "\n".join(lines)


def as_csv(records: Sequence[Record]) -> str:
    output = io.StringIO()
    writer = csv.DictWriter(output, COLUMNS, lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: _inert(v) for name, v in row.items()} for row in flat_rows(records))
    return output.getvalue()


def adversarial_examples(outcomes: Iterable[Outcome], layout: str) -> str:
    """As `csv` or `jsonl`, with columns that `--dataset` reads. The outcomes have their texts."""
    rows = [
        {"row": o.row, **({} if o.premise is None else {"premise": o.premise})}
        | {"text": o.adversarial, "label": o.label, "original": o.text}
        | {"prediction": o.adversarial_prediction, "swaps": len(o.swaps)}
        for o in outcomes
        if o.status == "fooled"
    ]
    if layout == "jsonl":
        return "".join(json.dumps(row) + "\n" for row in rows)
    output = io.StringIO()
    writer = csv.DictWriter(output, rows[0] if rows else ("row", "text", "label"))
    writer.writeheader()
    writer.writerows(
        {name: _inert(value, keep="\t\r\n") for name, value in row.items()} for row in rows
    )
    return output.getvalue()


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(map(_escaped, cells))} |"


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*\[\]<>|&~$]|\b_|_\b)", r"\\\1", printable(text))


def _latex(text: str) -> str:
    return "".join(_LATEX.get(letter, letter) for letter in printable(text))


def _inert(value: object, keep: str = "") -> object:
    """A spreadsheet would run a cell that starts like a formula."""
    if not isinstance(value, str):
        return value
    text = printable(value, keep)
    if re.fullmatch(r"-?\d+", text):  # A label such as -1 must stay that label.
        return text
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
