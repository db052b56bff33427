"""Writes the site. It makes no outside request, and every link in it is relative."""

import gc
import json
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

from bench.core.errors import InputError
from bench.core.files import require_writable, write_atomically, writing
from bench.core.progress import notice
from bench.reports import filters, leaderboard, rows
from bench.reports.entries import experiments, is_entry
from bench.reports.indicators import indicator_tables
from bench.reports.plots.gallery import pictures
from bench.reports.results import facts_of
from bench.reports.site.rendering import is_withheld, plainest, rendered
from bench.results.board import Filed, with_outcomes
from bench.results.names import model_title, title
from bench.results.record import Record
from bench.results.texts import Texts

EXAMPLES = 20
#: From so many on, the pictures are worth the start of a second process.
MANY_RECORDS = 200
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
def write_site(filed: Sequence[Filed], folder: Path, papers: bool) -> Path:
    """Gives the front page."""
    require_writable(folder, "site", "Name another folder with --html.")
    earlier = _earlier_files(folder)
    content = {name: rendered(name) for name in ("site.css", "site.js")} | {".nojekyll": b""}
    records, texts, listed = [], Texts(), [one.record for one in filed]
    with ProcessPoolExecutor(1, get_context("spawn")) as other_core:
        drawing = other_core.submit(_drawn, listed) if len(listed) >= MANY_RECORDS else None
        for one in filed:
            # One at a time, since a board's outcomes are large, and only these pages need them.
            for record in with_outcomes([one]):
                content[f"records/{record.id}.html"] = _record_page(one.record, record, texts)
                records.append(one.record)
        # A damaged record is passed over, and must not be in a picture either.
        gallery = drawing.result() if drawing and len(records) == len(listed) else _drawn(records)
    content.update(_pages(records, papers, gallery))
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


class Drawn(NamedTuple):
    name: str
    caption: str
    svg: bytes


def _drawn(records: Sequence[Record], kind: str | None = None) -> list[Drawn]:
    return [Drawn(one.name, one.caption, one.rendered("svg")) for one in pictures(records, kind)]


def _pages(
    records: Sequence[Record], papers: bool, gallery: list[Drawn]
) -> Iterator[tuple[str, bytes]]:
    """A board without entries opens with the best of what it has."""
    entries = leaderboard.entry_tables(records)
    top = entries or leaderboard.overview_tables(records)
    first = {table.records[0].spec.contest_key for table in top[:1]}
    shown = [r for r in records if r.spec.contest_key in first and (is_entry(r) or not entries)]
    drawn = {"top": _drawn(shown, "trade-off"), "pictures": gallery}
    for folder, own in drawn.items():
        yield from ((f"{folder}/{picture.name}.svg", picture.svg) for picture in own)
    flagging = filters.filter_tables(records)
    front = rendered(
        "front.html", tables=top, has_entries=bool(entries), filters=flagging, pictures=drawn["top"]
    )
    yield "index.html", front
    yield "pictures.html", rendered("pictures.html", pictures=drawn["pictures"])
    others = leaderboard.leaderboard_tables(experiments(records), papers)
    for name, tables, legend in (
        ("entries.html", entries, leaderboard.ENTRIES_LEGEND),
        ("filters.html", flagging, filters.LEGEND),
        ("experiments.html", others, leaderboard.LEGEND),
        ("records.html", rows.tables(records), rows.LEGEND),
    ):
        yield name, rendered(name, tables=tables, legend=legend)


def _record_page(record: Record, whole: Record, texts: Texts) -> bytes:
    # Even the bare swaps are left out, since a disguise of every word spells out the text.
    fooled = [outcome for outcome in whole.outcomes if outcome.swaps]
    withheld = bool(fooled) and is_withheld(record)
    return rendered(
        "record.html",
        root="../",
        record=record,
        model=model_title(record),
        tables=rows.record_tables([record], title(record)),
        words=indicator_tables([record], None) if record.indicators else [],
        facts=facts_of(whole),
        outcomes=[] if withheld else plainest([record], fooled, texts, EXAMPLES),
        withheld=withheld,
    )


def _earlier_files(folder: Path) -> set[str]:
    try:
        names = set(map(str, json.loads((folder / MANIFEST).read_bytes())))
    except (OSError, ValueError, TypeError):
        return set()
    return {name for name in names if (folder / name).resolve().is_relative_to(folder.resolve())}
