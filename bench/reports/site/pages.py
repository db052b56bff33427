"""Writes the site. It makes no outside request, and every link in it is relative."""

import json
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from bench.core.errors import InputError
from bench.core.files import require_writable, write_atomically, writing
from bench.core.progress import notice, printable
from bench.records.identity import settings_of
from bench.records.outcome import Outcome
from bench.records.record import Record
from bench.records.texts import Texts
from bench.reports import rows
from bench.reports.command import command_for
from bench.reports.indicators import indicator_tables
from bench.reports.leaderboard import LEGEND, leaderboard_tables
from bench.reports.plots.gallery import pictures
from bench.reports.results import facts_of, pieces
from bench.storage.downloads import no_downloads

EXAMPLES = 20
#: Lists the files that the last build wrote, which are the only ones that the next may replace.
MANIFEST = ".bench-site"


def write_site(records: Sequence[Record], folder: Path, papers: bool) -> Path:
    """The records must have their outcomes. Gives the front page."""
    require_writable(folder, "site", "Name another folder with --html.")
    earlier = _earlier_files(folder)
    templates = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    content = {
        name: files(__package__).joinpath(name).read_bytes() for name in ("site.css", "sort.js")
    }
    drawn = pictures(records)
    content |= {f"pictures/{picture.name}.svg": picture.rendered("svg") for picture in drawn}
    tables = leaderboard_tables(records, papers)
    index = templates.get_template("index.html").render(
        root="", tables=tables, legend=LEGEND, pictures=drawn, records=rows.tables(records)
    )
    content |= {"index.html": index.encode(errors="replace"), ".nojekyll": b""}
    texts = Texts()
    for record in records:
        page = templates.get_template("record.html").render(
            root="../",
            record=record,
            tables=rows.tables([record]),
            words=indicator_tables([record], None) if record.indicators else [],
            facts=[fact for fact in facts_of(record) if fact[0] != "Settings"],
            settings=settings_of(record),
            command=command_for(record),
            examples=[(one, list(pieces(one))) for one in _examples(record, texts)],
        )
        content[f"records/{record.id}.html"] = page.encode(errors="replace")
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


def _visible(value: object) -> object:
    return printable(value) if isinstance(value, str) and not hasattr(value, "__html__") else value


def _earlier_files(folder: Path) -> set[str]:
    try:
        names = set(map(str, json.loads((folder / MANIFEST).read_bytes())))
    except (OSError, ValueError, TypeError):
        return set()
    return {name for name in names if (folder / name).resolve().is_relative_to(folder.resolve())}


def _examples(record: Record, texts: Texts) -> list[Outcome]:
    """The fewest swaps first. Without the data, the record's own quotes, and then bare swaps."""
    if not any(outcome.swaps for outcome in record.outcomes):
        return []
    try:
        with no_downloads():
            outcomes = texts.restore(record).outcomes
    except InputError:
        quoted = {q.row: {"text": q.text, "premise": q.premise} for q in record.quotes}
        outcomes = [o.model_copy(update=quoted.get(o.row, {})) for o in record.outcomes]
    fooled = [outcome for outcome in outcomes if outcome.status == "fooled"]
    return sorted(fooled, key=lambda outcome: (outcome.text is None, len(outcome.swaps)))[:EXAMPLES]
