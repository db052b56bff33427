"""What the site and a report share: the templates, and the texts of examples."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from bench.core.errors import InputError
from bench.core.progress import printable
from bench.records.outcome import Outcome
from bench.records.record import Record
from bench.records.texts import Texts
from bench.reports.doubts.beside import MEANINGS, cell_beside
from bench.reports.results import pieces
from bench.reports.table import mean_of, percent
from bench.storage.downloads import no_downloads


def rendered(template: str, **values: Any) -> bytes:
    return _templates().get_template(template).render(values).encode(errors="replace")


def with_texts(record: Record, texts: Texts) -> list[Outcome]:
    """Without the data, those that the record quotes have their texts, and the rest only swaps."""
    if not (texts.dataset or any(outcome.swaps for outcome in record.outcomes)):
        return record.outcomes
    try:
        with no_downloads():
            return texts.restore(record).outcomes
    except InputError:
        if texts.dataset:
            raise
        quoted = {q.row: {"text": q.text, "premise": q.premise} for q in record.quotes}
        return [o.model_copy(update=quoted.get(o.row, {})) for o in record.outcomes]


def plainest(outcomes: list[Outcome], count: int) -> list[Outcome]:
    """The fooled ones that have their text, and the fewest swaps."""
    fooled = [outcome for outcome in outcomes if outcome.swaps]
    return sorted(fooled, key=lambda outcome: (outcome.text is None, len(outcome.swaps)))[:count]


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
    templates.globals |= {"pieces": pieces, "percent": percent, "mean_of": mean_of}
    templates.globals |= {"cell_beside": cell_beside, "meanings": MEANINGS}
    return templates


def _visible(value: object) -> object:
    return printable(value) if isinstance(value, str) and not hasattr(value, "__html__") else value
