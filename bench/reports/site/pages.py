"""Writes the site. It makes no outside request, and every link in it is relative."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from bench.core.errors import InputError
from bench.core.files import require_writable, write_atomically, writing
from bench.core.progress import notice
from bench.records.identity import settings_of
from bench.records.record import Record
from bench.records.texts import Texts
from bench.reports import entries, rows
from bench.reports.command import command_for
from bench.reports.groups import arena, model_title
from bench.reports.indicators import indicator_tables
from bench.reports.leaderboard import LEGEND, leaderboard_tables
from bench.reports.plots.gallery import pictures
from bench.reports.results import facts_of
from bench.reports.site.rendering import plainest, rendered, with_texts

EXAMPLES = 20
#: Lists the files that the last build wrote, which are the only ones that the next may replace.
MANIFEST = ".bench-site"
File = tuple[str, bytes]


def write_site(records: Sequence[Record], folder: Path, papers: bool) -> Path:
    """The records must have their outcomes. Gives the front page."""
    require_writable(folder, "site", "Name another folder with --html.")
    earlier = _earlier_files(folder)
    content = {name: rendered(name) for name in ("site.css", "site.js")} | {".nojekyll": b""}
    content.update([*_top_pages(records), *_other_pages(records, papers), *_record_pages(records)])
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


def _top_pages(records: Sequence[Record]) -> Iterator[File]:
    """A board without entries opens with the best of what it has."""
    tables = entries.entry_tables(records)
    top = tables or entries.overview_tables(records)
    first = top[0].of_record if top else None
    shown = filter(entries.is_entry, records) if tables else records
    drawn = pictures([r for r in shown if first and arena(r) == arena(first)], "trade-off")
    yield from ((f"top/{picture.name}.svg", picture.rendered("svg")) for picture in drawn)
    yield "index.html", rendered("front.html", tables=top, has_entries=bool(tables), pictures=drawn)
    yield "entries.html", rendered("entries.html", tables=tables, legend=entries.LEGEND)


def _other_pages(records: Sequence[Record], papers: bool) -> Iterator[File]:
    drawn, tables = pictures(records), leaderboard_tables(entries.experiments(records), papers)
    yield from ((f"pictures/{picture.name}.svg", picture.rendered("svg")) for picture in drawn)
    yield "experiments.html", rendered("experiments.html", tables=tables, legend=LEGEND)
    yield "pictures.html", rendered("pictures.html", pictures=drawn)
    yield "records.html", rendered("records.html", tables=rows.tables(records), legend=rows.LEGEND)


def _record_pages(records: Sequence[Record]) -> Iterator[File]:
    texts = Texts()
    for record in records:
        page = rendered(
            "record.html",
            root="../",
            record=record,
            model=model_title(record),
            tables=rows.tables([record]),
            words=indicator_tables([record], None) if record.indicators else [],
            facts=[fact for fact in facts_of(record) if fact[0] != "Settings"],
            settings=settings_of(record),
            command=command_for(record),
            places={outcome.row: record.where(outcome.row) for outcome in record.outcomes},
            outcomes=plainest(with_texts(record, texts), EXAMPLES),
        )
        yield f"records/{record.id}.html", page


def _earlier_files(folder: Path) -> set[str]:
    try:
        names = set(map(str, json.loads((folder / MANIFEST).read_bytes())))
    except (OSError, ValueError, TypeError):
        return set()
    return {name for name in names if (folder / name).resolve().is_relative_to(folder.resolve())}
