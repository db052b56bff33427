"""Putting the texts back into stored outcomes, which hold only their hashes."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from bench.core.digests import digest
from bench.core.errors import InputError
from bench.data.source import Source, remembered_place
from bench.migrations.schema_1 import AS_SINGLE_TEXTS
from bench.results.record import Record
from bench.spec.parts import Ref
from bench.spec.plugins import choice_of
from bench.threats.marks import Marks, has_marks
from bench.threats.text.synonyms import Synonyms
from bench.threats.threat import Threat


class Texts:
    """Opens each data set once. `dataset` says where a record's data file is now."""

    def __init__(self, dataset: str | None = None) -> None:
        self.dataset = dataset
        self._opened: dict[str, Source | InputError] = {}

    def source(self, record: Record) -> Source:
        facts = record.dataset
        source = self._open(record, facts.settings)
        if facts.source == "file" and source.data.test.premises is not None:
            with suppress(InputError):
                for columns in (facts.settings, facts.settings | AS_SINGLE_TEXTS):
                    read = self._open(record, columns)
                    if read.split(facts.split).checksum == facts.checksum:
                        return read
        return source

    def _open(self, record: Record, settings: Mapping[str, Any]) -> Source:
        name, place = record.dataset.name, self.dataset or place_of(record)
        if (key := digest(place, name, settings)) not in self._opened:
            try:
                self._opened[key] = Source.open(place or name, settings)
            except InputError as error:
                self._opened[key] = error
        if isinstance(found := self._opened[key], InputError):
            raise InputError(f"{found} {_remedy(record) if place else ''}".strip())
        return found

    def restore(self, record: Record) -> Record:
        source = self.source(record)
        split = source.split(record.dataset.split)
        for outcome in record.outcomes:
            if outcome.row >= len(split) or split.text_hash(outcome.row) != outcome.text_hash:
                raise InputError(
                    f"In {source.name}, the text that was attacked at {record.where(outcome.row)} "
                    f"is no longer in its place: the data has changed. {_remedy(record)}"
                )
        # In the file as it is now, which may have other titles or another format.
        places = split.places_of(outcome.row for outcome in record.outcomes)
        facts = record.dataset.model_copy(update={"places": places})
        marks = _marks(record, split.texts)
        outcomes = [outcome.with_text_from(split, marks) for outcome in record.outcomes]
        return record.model_copy(update={"dataset": facts}).with_outcomes(outcomes)


def threats_with_their_files(record: Record) -> list[Ref]:
    """Its threats, with the folders that their settings leave out."""

    def placed(ref: Ref) -> Ref:
        files = {n: record.files.get(f"{ref.name}.{n}", own) for n, own in ref.settings.items()}
        return ref if files == ref.settings else ref.but(values=files)

    return list(map(placed, record.spec.threat.members))


def _marks(record: Record, texts: Sequence[str]) -> Marks:
    """Where a threat or its file is not at hand, its marks are shown."""
    passages, threats = list[str](), []
    if any(has_marks(swap) for outcome in record.outcomes for swap in outcome.swaps):
        for ref in threats_with_their_files(record):
            with suppress(InputError):
                choice = choice_of("threat", Threat, ref)
                passages += choice.plugin.users_texts(choice.settings)
                if choice.plugin.hides_words:
                    threats.append(choice.plugin(choice.settings, Synonyms("", {}), "cpu"))
    return Marks(lambda: [*texts, *passages], threats)


def place_of(record: Record) -> str | None:
    """Where its data file was last seen; None for a named data set."""
    if record.dataset.source == "plugin":
        return None
    return remembered_place(record.dataset.checksum) or f"./{record.dataset.name}"


def _remedy(record: Record) -> str:
    if record.dataset.source == "memory":
        return f"Record {record.id} is of data in memory. Save that as a file, for --dataset."
    return f"Give the file that record {record.id} was run on with --dataset."
