"""Writes the site. It makes no outside request, and works from any folder."""

import gc
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from bench.core.errors import InputError
from bench.core.files import require_writable, write_atomically, writing
from bench.core.progress import notice
from bench.reports import filters, leaderboard, rows, submitting
from bench.reports.entries import experiments
from bench.reports.formats import as_latex, table_as_csv
from bench.reports.indicators import indicator_tables
from bench.reports.plots.gallery import site_pictures
from bench.reports.results import facts_of
from bench.reports.site.rendering import is_withheld, plainest, rendered
from bench.reports.site.sheets import Sheet
from bench.results.board import Filed, with_outcomes
from bench.results.names import title
from bench.results.record import Record
from bench.results.texts import Texts

EXAMPLES = 20
#: Lists the files that the last build wrote, which are the only ones that the next may replace.
MANIFEST = ".bench-site"


@contextmanager
def _no_collection() -> Iterator[None]:
    """Outcomes have no cycles, and looking for some among them would take a third of the time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # Or the first collection would go through all that was made meanwhile.
        gc.enable()


@_no_collection()
def write_site(filed: Sequence[Filed], folder: Path, papers: bool, repository: str = "") -> Path:
    """Gives the front page. `repository` is the address at which bench's source is shown."""
    require_writable(folder, "site", "Name another folder with --html.")
    earlier, site, records, texts = _earlier_files(folder), _Site(repository), [], Texts()
    for one in filed:
        # One at a time, since a board's outcomes are large, and only these pages need them.
        for whole in with_outcomes([one]):
            site.add_record(one.record, whole, texts)
            records.append(one.record)
    site.add_views(records, papers)
    content = site.files
    if any(record.dataset.source == "file" and record.counts for record in records):
        notice(f"The site quotes up to {EXAMPLES} texts of your own data for each record.")

    for name in sorted(content.keys() - earlier):
        if (folder / name).exists():
            raise InputError(f"{folder / name} is not from an earlier site. Name another folder.")
    write_atomically(folder / MANIFEST, json.dumps(sorted({*content, *earlier})).encode())
    for name, data in content.items():
        write_atomically(folder / name, data)
    with writing(folder):
        for name in earlier - content.keys():
            (folder / name).unlink(missing_ok=True)
    write_atomically(folder / MANIFEST, json.dumps(sorted(content)).encode())
    return folder / "index.html"


class _Site:
    """Gathers the files, by their paths."""

    def __init__(self, repository: str) -> None:
        self.files = {name: rendered(name) for name in ("site.css", "site.js")} | {".nojekyll": b""}
        self.facts = {"version": version("robust-text-bench"), "repository": repository.rstrip("/")}

    def add_views(self, records: Sequence[Record], papers: bool) -> None:
        """A board without entries opens with the best of what it has."""
        tables = {
            "entries": leaderboard.entry_tables(records),
            "filters": sorted(filters.filter_tables(records), key=lambda one: -len(one.rows)),
            "experiments": leaderboard.leaderboard_tables(experiments(records), papers),
        }
        views = {view: [Sheet(table, view) for table in own] for view, own in tables.items()}
        views["records"] = [Sheet(one, "records", of_records=True) for one in rows.tables(records)]
        if not views["entries"]:
            views["overview"] = [Sheet(t, "overview") for t in leaderboard.overview_tables(records)]
        for view, sheets in views.items():
            self._add_page(f"{view}.html", "tables.html", sheets, here=view)
        for sheet in (sheet for sheets in views.values() for sheet in sheets):
            self._add_rows(sheet)

        top = views["entries"] or views["overview"]
        pictures = site_pictures([sheet.table for sheet in top])
        for picture in (picture for own in pictures.values() for picture in own):
            self.files[f"pictures/{picture.name}.svg"] = picture.rendered("svg")
        self._add_page("pictures.html", "pictures.html", pictures=pictures)
        newest = max((record.created.date() for record in records), default=None)
        self.files["citation.bib"] = rendered("citation.bib", newest=newest, **self.facts)
        front: dict[str, Any] = {"top": top, "filters": views["filters"], "submitting": submitting}
        self._add_page("index.html", "front.html", newest=newest, **front)

    def _add_rows(self, sheet: Sheet) -> None:
        for row in (row for row in sheet.rows if row.records and not sheet.of_records):
            parts = rows.tables(row.records) if len(row.records) > 1 else []
            sheets = [Sheet(part, Path(row.page).stem, of_records=True) for part in parts]
            self._add_page(row.page, "row.html", sheets, sheet=sheet, row=row)

    def add_record(self, record: Record, whole: Record, texts: Texts) -> None:
        # Even the bare swaps are left out, since a disguise of every word spells out the text.
        fooled = [outcome for outcome in whole.outcomes if outcome.swaps]
        withheld = bool(fooled) and is_withheld(record)
        (table,) = rows.record_tables([record], title(record))
        words = indicator_tables([record], None) if record.indicators else ()
        self._add_page(
            f"records/{record.id}.html",
            "record.html",
            [Sheet(one, record.id) for one in words],
            sheet=Sheet(table, "records", of_records=True),
            record=record,
            facts=facts_of(whole),
            fooled=len(fooled),
            outcomes=[] if withheld else plainest([record], fooled, texts, EXAMPLES),
            withheld=withheld,
        )

    def _add_page(
        self, path: str, template: str, sheets: Sequence[Sheet] = (), **values: Any
    ) -> None:
        """With the downloads of its tables."""
        root = "../" * path.count("/")
        self.files[path] = rendered(template, root=root, sheets=sheets, **self.facts, **values)
        for sheet in sheets:
            self.files[f"{sheet.file}.csv"] = table_as_csv(sheet.table).encode(errors="replace")
            self.files[f"{sheet.file}.tex"] = as_latex([sheet.table]).encode()


def _earlier_files(folder: Path) -> set[str]:
    try:
        names = set(map(str, json.loads((folder / MANIFEST).read_bytes())))
    except (OSError, ValueError, TypeError):
        return set()
    return {name for name in names if (folder / name).resolve().is_relative_to(folder.resolve())}
