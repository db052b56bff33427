"""Tables as Markdown, LaTeX and CSV. Users' text stays text in each."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from bench.core.progress import printable
from bench.data.files.writing import starts_like_a_formula
from bench.reports import filters
from bench.reports.rows import COLUMNS, flat_rows
from bench.reports.swaps import in_a_line
from bench.reports.table import FEWER, Hint, Shown, Table, numbered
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
_ROWS_A_PAGE, _LETTERS_A_ROW = 45, 100
#: A figure, then any spread, interval and certified share, and whatever else its cell says.
_FIGURE = re.compile(
    r"(?P<figure>\d+\.\d)(?: ± (?P<sd>[\d.]+))?(?: \((?P<low>[\d.]+)-(?P<high>[\d.]+)\))?"
    r"(?: / (?:(?P<certified>[\d.]+)|-))? ?(?P<remark>.*)"
)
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
    lines = (line for table in tables for line in _floats(table, legend or table.legend))
    return "\n".join([_LATEX_START, *lines, r"\benchend", ""]) if tables else ""


def _floats(table: Table, legend: str) -> Iterator[str]:
    def line(cells: Iterable[str]) -> str:
        # The braces keep a leading `[` or `*` from being read as part of the line break before it.
        return "{}" + " & ".join(cells) + r" \\"

    headers, rows, row_notes = _for_a_paper(table)
    marks, of_rows = numbered(row_notes)
    body = [list(map(_latex, row)) for row in rows]
    for place in (n for n in range(len(headers)) if any("±" in row[n] for row in rows)):
        # Or the figure of a single seed would stand under the others' deviations.
        for cells in (cells for cells in body if re.fullmatch(r"[\d.]+|-", cells[place])):
            cells[place] += r"\phantom{ $\pm$ 0.0}"
    for cells, own in zip(body, marks, strict=True):
        if own:
            cells[headers.index("Defense")] += rf"\textsuperscript{{[{','.join(own)}]}}"
    said = list(filter(None, [legend, *table.general_notes, *of_rows]))
    notes = [rf"{{\footnotesize\raggedright\noindent {_latex(note)}\par}}" for note in said]
    # Notes float with their table, unless they are so many that they must run over a page.
    fits = len(rows) + sum(1 + len(note) // _LETTERS_A_ROW for note in said) * 0.7 <= _ROWS_A_PAGE
    columns = "".join("l" if header in _WORDS else "r" for header in headers)
    for start in range(0, len(rows), _ROWS_A_PAGE):
        end = " (continued)}" if start else rf"}}\label{{tab:{table.label}}}"
        yield from (r"\begin{table}[!ht]", r"\centering", rf"\caption{{{_latex(table.title)}{end}")
        yield from (r"\smallskip", _SHRUNK, rf"\begin{{tabular}}{{{columns}}}", r"\toprule")
        yield from (line(map(_latex, headers)), r"\midrule")
        yield from map(line, body[start : start + _ROWS_A_PAGE])
        yield from (r"\bottomrule", r"\end{tabular}}\par\smallskip", *(notes if fits else ()))
        yield r"\end{table}"
    yield from (*(() if fits else notes), r"\benchbreak", "")


def _for_a_paper(table: Table) -> tuple[list[str], list[list[str]], list[list[str]]]:
    """Its headers, rows and rows' notes, without what is of use only beside bench."""
    headers = [header for header in table.headers if header not in ("Id", "Notes")]
    rows = table.by_header()
    for row in (row for row in rows if row.get("Id") == "published"):
        row["Model"] += " (published)"
    notes = [[note for note in own if not isinstance(note, Hint)] for own in table.row_notes]
    return headers, [[row[header] for header in headers] for row in rows], notes


def table_as_csv(table: Table) -> str:
    """Figures are plain numbers, in percent. What else their cells say gets columns beside them."""
    headers, rows, row_notes = _for_a_paper(table)
    columns: dict[str, list[str]] = {}
    for place, header in enumerate(headers):
        parts = [_parts(row[place]) for row in rows]
        for part in _FIGURE.groupindex:
            if part == "figure" or any(one.get(part) for one in parts):
                name = header if part == "figure" else f"{header} {part}"
                columns[name] = [one.get(part) or "" for one in parts]
    if any(row_notes):
        columns["Notes"] = [" ".join(own) for own in row_notes]
    flat = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    return _csv([*columns], flat, line_end="\n")


def _parts(cell: str) -> dict[str, str]:
    if isinstance(cell, Shown) and cell.value is not None:
        if found := _FIGURE.fullmatch(cell):
            return found.groupdict()
        if cell.endswith(FEWER):
            return {"figure": cell.removesuffix(FEWER)}
    return {"figure": "" if cell == "-" else cell}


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
    return Table("", [str(_inert(one, "")) for one in headers], cells).cells.to_csv(
        index=False, lineterminator=line_end
    )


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
