"""Packs the outcomes of our records tightly, and moves each record to its folder.

Entries go to `leaderboards/DATA/`, which ships in the package, and all others to
`leaderboards/experiments/DATA/`. Records, ids and outcomes stay as they are.
"""

import bz2
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from bench.core.files import write_atomically
from bench.data.files.decoding import content_of
from bench.reports.entries import about_entries, is_entry, is_filter_entry
from bench.results.board import (
    EXPERIMENTS,
    PACKED,
    READ_FOLDER,
    WRITE_FOLDER,
    Board,
    Filed,
    as_lines,
)
from bench.results.names import grouped, within_threat
from bench.results.record import Record


def shipping(records: Sequence[Record]) -> set[str]:
    """The ids of the entries, and of other attacks on their weights that lower their figures."""
    ids = {record.id for record in records if is_entry(record) or is_filter_entry(record)}
    attacked = filter(within_threat, about_entries(records))
    for own in grouped(attacked, lambda r: (r.spec.contest_key, r.spec.model_key, r.seed)):
        for entry in (record for record in own if is_entry(record)):
            for other in own:
                both = min(entry.examples, other.examples)
                if (entry.each["stands"][:both] > other.each["stands"][:both]).any():
                    ids.add(other.id)
    return ids


def misplaced(root: Path) -> Iterator[tuple[Filed, Path]]:
    """Each with where it belongs. Those whose outcomes are not packed are among them."""
    filed, _ = Board(root / READ_FOLDER).scan(without=root / WRITE_FOLDER)
    ships = shipping([one.record for one in filed])
    for one in filed:
        folder = root / (READ_FOLDER if one.record.id in ships else EXPERIMENTS)
        place = folder / one.record.dataset.name / one.path.name
        if one.outcomes_file != place.with_suffix(PACKED):
            yield one, place


def pack(root: Path) -> None:
    for filed, place in list(misplaced(root)):
        filed.whole()  # Refuses damaged outcomes.
        old = filed.outcomes_file
        lines = as_lines(map(json.loads, content_of(old).splitlines()))
        is_packed = old.name.endswith(PACKED)
        write_atomically(
            place.with_suffix(PACKED), old.read_bytes() if is_packed else bz2.compress(lines)
        )
        old.unlink()
        filed.path.rename(place)


if __name__ == "__main__":
    pack(Path(__file__).parents[1])
