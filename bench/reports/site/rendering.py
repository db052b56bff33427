"""What the site and a report share: the templates, and the texts of examples."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from bench.core.errors import BenchError, InputError
from bench.core.progress import printable
from bench.core.storage.downloads import no_downloads
from bench.data.source import traits_of
from bench.reports.command import command_for
from bench.reports.doubts import MEANINGS
from bench.reports.site.glossary import terms_of
from bench.reports.site.quoting import lines_of, quoted, with_marks
from bench.reports.swaps import MARK_MEANS, in_a_line, lacks_texts, pieces, readable
from bench.reports.table import mean_of
from bench.results.outcome import Outcome
from bench.results.record import Record
from bench.results.texts import Texts


def rendered(template: str, **values: Any) -> bytes:
    return _templates().get_template(template).render(values).encode(errors="replace")


def is_withheld(record: Record) -> bool:
    """Whether it is of a named data set whose texts may not be published."""
    try:
        # Only the records of public data have quotes.
        is_named = record.dataset.source == "plugin"
        return is_named and not (record.quotes or traits_of(record.dataset.name).public)
    except BenchError:  # Its plugin is not installed here.
        return True


def plainest(
    records: Sequence[Record], fooled: Sequence[Outcome], texts: Texts, count: int
) -> list[tuple[str, Outcome]]:
    """Those with the fewest swaps, each with its place and its text.

    Without the data, those that the records quote come first, and the rest have only their swaps.
    """
    shown = sorted(fooled, key=lambda outcome: len(outcome.swaps))
    try:
        if texts.dataset or any(one.text is None for one in shown[:count]):
            with no_downloads():
                shown = texts.restore(records[0].with_outcomes(shown[:count])).outcomes
    except InputError:
        if texts.dataset:
            raise
        kept = {q.row: {"text": q.text, "premise": q.premise} for r in records for q in r.quotes}
        shown.sort(key=lambda outcome: outcome.row not in kept)
        shown = [one.model_copy(update=kept.get(one.row, {})) for one in shown[:count]]
    places = {row: place for record in records for row, place in record.dataset.places.items()}
    return [(places.get(one.row) or records[0].where(one.row), one) for one in shown[:count]]


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {one.__name__: one for one in (command_for, mean_of, pieces, readable)}
    templates.globals |= {one.__name__: one for one in (in_a_line, lines_of, quoted, with_marks)}
    templates.globals |= {"meanings": MEANINGS, "mark_means": MARK_MEANS}
    templates.globals |= {"terms_of": terms_of}
    templates.tests["lacking_texts"] = lacks_texts
    return templates


def _visible(value: object) -> object:
    return printable(value) if isinstance(value, str) and not hasattr(value, "__html__") else value
