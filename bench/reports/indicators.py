"""A probe's indicator words, laid out like table 3 of Belinkov et al. (2019)."""

from collections.abc import Iterator, Sequence

from bench.core.errors import InputError, unknown_name
from bench.data.labelled import label_key
from bench.reports.table import Table
from bench.results.record import Indicator, Record

LEGEND = (
    "Count: {split} hypotheses with the word. p(label|word): the share of those with the label. "
    "Then the share that each model gives that label. Fall: how far that is below the undefended "
    "model's, in percent of it."
)


def indicator_tables(records: Sequence[Record], asked: str | None) -> Iterator[Table]:
    """One for each label, with a column for each record's model."""
    first, data = records[0], records[0].dataset
    facts = [[(w.label, w.word, w.count, w.label_share) for w in r.indicators] for r in records]
    for record, own in zip(records, facts, strict=True):
        if not own:
            raise InputError(
                f"Record {record.id} has no indicator words. They come from a probe, as with "
                "--attack hypothesis-only, where a word of ten examples or more is tied to a label."
            )
        if own != facts[0]:
            raise InputError(f"Records {first.id} and {record.id} are not of the same data.")
    labels = [one for one in data.labels if asked is None or label_key(one) == label_key(asked)]
    if not labels:
        raise unknown_name("label", str(asked), data.labels)
    for label in labels:
        headers, *rows = zip(*_columns(records, label), strict=True)
        notes = [LEGEND.format(split=data.split)] if label == labels[-1] else []
        yield Table(f"Indicator words for {label}", headers, rows, notes)


def _columns(records: Sequence[Record], label: str) -> Iterator[list[str]]:
    words = [[word for word in record.indicators if word.label == label] for record in records]
    yield ["Word", *(word.word for word in words[0])]
    yield ["Count", *(str(word.count) for word in words[0])]
    yield ["p(label|word)", *(f"{word.label_share:.2f}" for word in words[0])]
    for record, own in zip(records, words, strict=True):
        header = "Predicted" if len(records) == 1 else f"{record.defense.name} {record.id[:6]}"
        yield [header, *(f"{word.predicted_share:.2f}" for word in own)]
        if any(word.undefended_share is not None for word in own):
            if len(records) == 1:
                yield ["Undefended", *(f"{word.undefended_share:.2f}" for word in own)]
            yield ["Fall", *map(fall_of, own)]


def fall_of(word: Indicator) -> str:
    usual = word.undefended_share
    return f"{100 * (1 - word.predicted_share / usual):.1f}" if usual else "-"
