"""Renders `page.md.jinja`, whose prose takes every figure of ours from a record."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from bench.reports.formats import markdown_table
from bench.reports.table import Table, percent
from bench.results.record import Record
from results import board, claims, papers, proofs, tables
from results.entries import Entry


def headline_table(records: Sequence[Record]) -> str:
    return _table(board.headline(records))


def defense_tables(records: Sequence[Record]) -> list[str]:
    each = [board.defenses(records, dataset) for dataset in ("mr", "imdb", "agnews")]
    return list(map(_table, [*each, board.freelb(records), board.whole_words(records)]))


def proof_tables(entries: Sequence[Entry]) -> list[str]:
    return [_table(proofs.bracket(entries)), _table(proofs.noise(entries))]


def results_page(entries: Sequence[Entry]) -> str:
    def entry(grid: str, dataset: str, model: str, defense: str, **settings: object) -> Entry:
        """`settings` tell it from others of those names. They are given without their section."""
        (found,) = (
            one
            for one in papers.of_grids(entries, grid)
            if (one.dataset, one.model, one.defense) == (dataset, model, defense)
            and settings.items()
            <= {k.partition(".")[2]: v for k, v in one.settings.items()}.items()
        )
        return found

    def ours(one: Entry, measure: str) -> str:
        """Prose about a figure must go when its record does, so a missing one is an error."""
        if (figure := one.measured(measure)) is None:
            raise LookupError(f"{one.grid}: {one.model} with {one.defense} has no {measure}")
        return percent(figure, interval=False)

    jinja = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    jinja.filters["table"] = _table
    modules = {"claims": claims, "papers": papers, "tables": tables}
    return jinja.get_template("page.md.jinja").render(
        modules, entries=entries, entry=entry, ours=ours
    )


def _table(rows: Iterable[tables.Row]) -> str:
    listed = list(rows)
    cells = [[row.get(header, "") for header in listed[0]] for row in listed]
    return markdown_table(Table("", [*listed[0]], cells))
