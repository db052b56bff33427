"""A probe's indicator words, laid out like table 3 of Belinkov et al. (2019)."""

from collections.abc import Sequence

from bench.core.errors import InputError, unknown_name
from bench.data.labelled import label_key
from bench.records.record import Indicator, Record
from bench.reports.table import Table

LEGEND = (
    "Count: {split} hypotheses with the word. p(label|word): the share of those with the label. "
    "Then the share that each model gives that label. Fall: how far that is below the undefended "
    "model's, in percent of it."
)


def indicator_tables(records: Sequence[Record], label: str | None) -> list[Table]:
    """One for each label, with a column for each record's model."""
    first = records[0]
    for record in records:
        if not record.indicators:
            raise InputError(
                f"Record {record.id} has no indicator words. They come from a probe, as with "
                "--attack hypothesis-only, where a word of ten examples or more is tied to a label."
            )
        if list(map(_facts, record.indicators)) != list(map(_facts, first.indicators)):
            raise InputError(f"Records {first.id} and {record.id} are not of the same data.")
    labels = [one for one in first.dataset.labels if label is None or _is(one, label)]
    if not labels:
        raise unknown_name("label", str(label), first.dataset.labels)
    tables = [_table(records, one) for one in labels]
    tables[-1].notes.append(LEGEND.format(split=first.dataset.split))
    return tables


def _is(label: str, asked: str) -> bool:
    return label_key(label) == label_key(asked)


def _facts(word: Indicator) -> tuple[object, ...]:
    return word.label, word.word, word.count, word.label_share


def _table(records: Sequence[Record], label: str) -> Table:
    words = [[word for word in record.indicators if word.label == label] for record in records]
    columns = [
        ["Word", *(word.word for word in words[0])],
        ["Count", *(str(word.count) for word in words[0])],
        ["p(label|word)", *(f"{word.label_share:.2f}" for word in words[0])],
    ]
    for record, own in zip(records, words, strict=True):
        header = "Predicted" if len(records) == 1 else f"{record.defense.name} {record.id[:6]}"
        columns.append([header, *(f"{word.predicted_share:.2f}" for word in own)])
        if any(word.undefended_share is not None for word in own):
            if len(records) == 1:
                columns.append(["Undefended", *(f"{word.undefended_share:.2f}" for word in own)])
            columns.append(["Fall", *map(fall_of, own)])
    headers, *rows = map(list, zip(*columns, strict=True))
    return Table(f"Indicator words for {label}", headers, rows, [])


def fall_of(word: Indicator) -> str:
    if not word.undefended_share:
        return "-"
    return f"{100 * (1 - word.predicted_share / word.undefended_share):.1f}"
