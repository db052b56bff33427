"""Tables as Markdown, LaTeX and CSV. Users' text stays text in each."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence

from bench.core.progress import printable
from bench.data.files.writing import starts_like_a_formula
from bench.reports import filters
from bench.reports.rows import COLUMNS, flat_rows
from bench.reports.swaps import in_a_line
from bench.reports.table import Table
from bench.results.record import Record

_WORDS = ("Model", "Defense", "Attack", filters.TRAINED_ON)
_LATEX = {letter: f"\\{letter}" for letter in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
    "`": "`{}",
}
#: What pdflatex's standard fonts lack.
_UNPRINTABLE = re.compile(r"[^ -~±†‡À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿ]")
_ROWS_A_PAGE = 45
_SHRUNK = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
# Once a document has a class, LaTeX has made \documentclass an error.
_LATEX_START = r"""% Compile this file, or \input it in a document that loads booktabs and graphicx.
\expandafter\ifx\csname @twoclasseserror\endcsname\documentclass
  \def\benchstart{}\def\benchbreak{}\def\benchend{}
\else
  \def\benchstart{\documentclass{article}\usepackage[margin=2cm]{geometry}%
    \usepackage{booktabs,graphicx}\begin{document}}
  \def\benchbreak{\clearpage}\def\benchend{\end{document}}
\fi
\benchstart
"""


def as_markdown(tables: Sequence[Table], legend: str = "") -> str:
    blocks, said = [], set[str]()
    for table in tables:
        notes = "\n".join(f"- {_escaped(note)}" for note in table.new_notes(said))
        blocks += [f"### {_escaped(table.title)}", markdown_table(table), notes]
    return "\n\n".join(filter(None, [*blocks, _escaped(legend)])) + "\n" if tables else ""


def markdown_table(table: Table) -> str:
    head, *rows = (f"| {' | '.join(map(_escaped, row))} |" for row in (table.headers, *table.rows))
    return "\n".join([head, "|" + "---|" * len(table.headers), *rows])


def as_latex(tables: Sequence[Table], legend: str = "") -> str:
    """It compiles by itself, and also as the `\\input` of a document."""

    def row(cells: Iterable[str]) -> str:
        # The braces keep a leading `[` or `*` from being read as part of the line break before it.
        return "{}" + " & ".join(map(_latex, cells)) + r" \\"

    lines = []
    for table in tables:
        columns = "".join("l" if header in _WORDS else "r" for header in table.headers)
        for start in range(0, len(table.rows), _ROWS_A_PAGE):
            title = _latex(table.title) + (" (continued)" if start else "")
            lines += [r"\begin{table}[!ht]", r"\centering", rf"\caption{{{title}}}\smallskip"]
            lines += [_SHRUNK, rf"\begin{{tabular}}{{{columns}}}", r"\toprule"]
            lines += [row(table.headers), r"\midrule"]
            lines += [*map(row, table.rows[start : start + _ROWS_A_PAGE]), r"\bottomrule"]
            lines += [r"\end{tabular}}", r"\end{table}", ""]
        # Outside the float, so that they can run over a page.
        lines += [rf"{{\footnotesize\noindent {_latex(n)}\par}}" for n in [legend, *table.notes]]
        lines += [r"\benchbreak", ""]
    return "\n".join([_LATEX_START, *lines, r"\benchend", ""]) if tables else ""


def as_csv(records: Sequence[Record]) -> str:
    return _csv(COLUMNS, flat_rows(records), line_end="\n")


def filters_as_csv(records: Sequence[Record]) -> str:
    rows = (row for board in filters.filter_boards(records) for row in board.flat_rows())
    return _csv(filters.COLUMNS, rows, line_end="\n")


def adversarial_examples(record: Record, layout: str) -> str:
    """As `csv` or `jsonl`, with columns that `--dataset` reads. The outcomes have their texts."""
    rows = [
        {"row": o.row, **({} if o.premise is None else {"premise": o.premise})}
        | {"text": o.adversarial, "label": o.label, "original": o.text}
        | {"prediction": o.adversarial_prediction, "swaps": len(o.swaps)}
        | ({"place": record.where(o.row)} if record.dataset.places else {})
        | ({"edits": in_a_line(o)} if layout == "csv" else {})
        for o in record.outcomes
        if o.swaps
    ]
    if layout == "jsonl":
        return "".join(json.dumps(row) + "\n" for row in rows)
    return _csv([*rows[0]] if rows else ["row", "text", "label"], rows, "\r\n", keep="\t\r\n")


def _csv(
    headers: Sequence[str], rows: Iterable[Mapping[str, object]], line_end: str, keep: str = ""
) -> str:
    cells = [[_inert(row[header], keep) for header in headers] for row in rows]
    return Table("", headers, cells).cells.to_csv(index=False, lineterminator=line_end)


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*\[\]<>|&~$]|\b_|_\b)", r"\\\1", printable(text))


def _latex(text: str) -> str:
    spelt = _UNPRINTABLE.sub(lambda found: f"<U+{ord(found[0]):04X}>", printable(text))
    return "".join(_LATEX.get(letter, letter) for letter in spelt).replace("--", "-{}-")


def _inert(value: object, keep: str) -> object:
    """A spreadsheet would run a cell that starts like a formula."""
    if not isinstance(value, str):
        return value
    text = printable(value, keep)
    return f"'{text}" if starts_like_a_formula(text) else text
