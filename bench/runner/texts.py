"""Putting the texts back into stored outcomes, which hold only their hashes."""

from bench.core.errors import InputError
from bench.records.record import Record
from bench.runner.source import Source, remembered_place


def with_texts(record: Record, dataset: str | None = None) -> Record:
    """`dataset` says where the record's data file is now."""
    facts = record.dataset
    remedy = f"Give the file that record {record.id} was run on with --dataset."
    if dataset is None and facts.source != "plugin":
        dataset = remembered_place(facts.checksum) or f"./{facts.name}"
    try:
        split = Source.open(dataset or facts.name, {facts.name: facts.settings}).split(facts.split)
    except InputError as error:
        raise InputError(f"{error} {remedy if dataset else ''}".strip()) from None
    outcomes = []
    for outcome in record.outcomes:
        if outcome.row >= len(split) or split.text_hash(outcome.row) != outcome.text_hash:
            raise InputError(
                f"Row {outcome.row} of {dataset or facts.name} is not the text that was attacked: "
                f"the data has changed. {remedy}"
            )
        outcomes.append(outcome.with_text_from(split))
    return record.with_outcomes(outcomes)
