"""`bench check`: the board against a baseline's records of the same cells, and against floors."""

import re
from collections.abc import Callable, Container, Iterator, Mapping, Sequence

from bench.audit.verdicts import Verdict, first_rows
from bench.core.digests import digest
from bench.core.errors import InputError
from bench.records import identity
from bench.records.board import Board, Filed
from bench.records.outcome import Outcome
from bench.records.record import Record
from bench.records.statistics import SIGNIFICANCE, paired_p_value
from bench.reports.groups import grouped, names_of

ROWS_NAMED = 20
PASSES: dict[str, Callable[[Outcome], bool]] = {
    "clean": lambda outcome: outcome.prediction == outcome.label,
    "robust": lambda outcome: outcome.status == "held",
}


def parse_floor(flag: str, given: str) -> float:
    """In percent. `0.6` is 60%, since a gate that read it as 0.6% would never close."""
    found = re.fullmatch(r"(\d+\.?\d*|\.\d+)(%?)", given.strip())
    if not found or float(found[1]) > 100:
        raise InputError(f"{flag} {given} is not allowed. Give an accuracy, such as 60% or 0.6.")
    return float(found[1]) * (1 if found[2] or float(found[1]) > 1 else 100)


def check(
    board: Board, baseline: Board | None, tolerance: float, floors: Mapping[str, float]
) -> list[Verdict]:
    """`tolerance` is in points, and `floors` has a percentage for `clean` or `robust`."""
    apart = baseline.read_folder if baseline else None
    if apart and board.read_folder.resolve().is_relative_to(apart.resolve()):
        raise InputError(
            f"The baseline {apart} is the board itself, or holds it, so nothing could ever fail. "
            "Copy the records to compare with into a folder of their own."
        )
    filed, faults = board.scan(without=apart)
    current, verdicts = _newest(filed), []
    if baseline:
        known, more_faults = baseline.scan()
        faults |= more_faults
        if not known and not more_faults:
            raise InputError(f"There are no records in the baseline {apart}. Check --baseline.")
        wanted = _newest(known)
        keys = {key: _successor(key, one.record, current, wanted) for key, one in wanted.items()}
        compared = {*keys, *keys.values()}
        others = {key: one for key, one in current.items() if key not in compared}
        strangers = [one.record for one in others.values()]
        for key, before in wanted.items():
            after = current.get(keys[key])
            verdicts.append(_compared(before, after, filed, tolerance, floors))
            verdicts[-1].failures += _outdated(after.record, strangers) if after else []
        current = others
    # Cells that the baseline lacks have only the floors to meet.
    for after in current.values():
        verdict = Verdict.on(after.record)
        verdict.notes += ["It has no baseline."] * bool(baseline)
        verdict.failures += _below_floors(after.record, floors)
        verdicts.append(verdict)
    for kind in floors:
        if not any(f"{kind}_accuracy" in one.record.metrics for one in filed):
            said = f"No record in {board.read_folder} has a {kind} accuracy."
            verdicts.append(Verdict(f"--min-{kind}", failures=[said]))
    if "robust" in floors:
        verdicts += _never_attacked([one.record for one in filed])
    # It may be the very record that would have failed.
    return verdicts + [Verdict.unreadable(path, fault) for path, fault in faults.items()]


def _newest(filed: Sequence[Filed]) -> dict[str, Filed]:
    return {digest(identity.run_of(one.record)): one for one in filed}


def _lineage(record: Record) -> str:
    """Equal for the versions of one model, whatever they were measured on."""
    training = record.model.training and (record.dataset.name, record.seed)
    return digest(identity.recipe_of(record), training)


def _successor(
    key: str, before: Record, current: Mapping[str, Filed], wanted: Container[str]
) -> str:
    """The key of the newest record that the baseline's command gives, if a default has changed."""
    same = [
        other
        for other, one in current.items()
        if other == key or (other not in wanted and identity.is_same_command(one.record, before))
    ]
    return max(same, key=lambda other: current[other].record.created.timestamp(), default=key)


def _versions(record: Record) -> dict[str, int]:
    return record.model.versions | record.versions


def _weights(record: Record) -> str | None:
    return record.model.weights or record.model.loading


def _outdated(record: Record, others: Sequence[Record]) -> Iterator[str]:
    """An old record on the board must not answer for a model that has been replaced."""
    for other in others:
        is_newer = other.created > record.created and _weights(other) != _weights(record)
        if is_newer and _lineage(other) == _lineage(record):
            yield (
                f"Record {other.id} is newer, and may be of another version of this model, but "
                f"was measured in another way: {_differences(other, record)}. Run this cell again."
            )
            return


def _never_attacked(records: Sequence[Record]) -> Iterator[Verdict]:
    for lineage in grouped(records, _lineage):
        newest = lineage[-1]
        if not any(one.counts and _weights(one) == _weights(newest) for one in lineage):
            verdict = Verdict.on(newest)
            verdict.failures.append("It was not attacked, so it cannot meet --min-robust.")
            yield verdict


def _compared(
    before: Filed,
    after: Filed | None,
    board: Sequence[Filed],
    tolerance: float,
    floors: Mapping[str, float],
) -> Verdict:
    verdict = Verdict.on((after or before).record)
    if after is None:
        verdict.failures.append(_why_missing(before.record, [one.record for one in board]))
        return verdict
    verdict.failures += _below_floors(after.record, floors)
    versions = identity.version_changes(*(_versions(one.record) for one in (after, before)))
    if news := "; ".join(filter(None, [*versions, _differences(after.record, before.record)])):
        verdict.notes.append(f"Changed since the baseline: {news}.")
    try:
        old, new = ({o.row: o for o in one.whole().outcomes} for one in (before, after))
    except InputError as error:
        verdict.failures.append(str(error))
        return verdict
    if not old.keys() <= new.keys():
        said = f"It has {len(new):,} examples, and the baseline {len(old):,}. Run it with as many."
        verdict.failures.append(said)
        return verdict
    for kind in ("clean", "robust") if before.record.counts else ("clean",):
        was, now = ([PASSES[kind](side[row]) for row in old] for side in (old, new))
        changes = [b - a for a, b in zip(was, now, strict=True)]
        figures = " to ".join(f"{100 * sum(marks) / len(old):.1f}" for marks in (was, now))
        if -100 * sum(changes) / len(old) <= tolerance + 1e-9:
            verdict.notes.append(f"{kind.capitalize()} accuracy went from {figures}.")
            continue
        lost = sorted(row for row, change in zip(old, changes, strict=True) if change < 0)
        chance = paired_p_value(changes)
        named = first_rows(lost, ROWS_NAMED)
        verdict.failures.append(
            f"{kind.capitalize()} accuracy fell from {figures}, which is "
            f"{'beyond' if chance < SIGNIFICANCE else 'within'} chance (p = {chance:.2g}). "
            f"{len(lost):,} example(s) newly fail, and {changes.count(1):,} newly pass. The rows "
            f"that fail: {named}."
        )
        verdict.rows += [row for row in lost if row not in verdict.rows]
    return verdict


def _below_floors(record: Record, floors: Mapping[str, float]) -> Iterator[str]:
    for kind, floor in floors.items():
        figure = record.metrics.get(f"{kind}_accuracy")
        if figure and 100 * figure.value < floor - 1e-9:
            yield f"{kind.capitalize()} accuracy is {100 * figure.value:.1f}, below {floor:g}."


def _why_missing(wanted: Record, board: Sequence[Record]) -> str:
    near = [record for record in board if names_of(record) == names_of(wanted)]
    if not near:
        return "The board has no record of this cell of the baseline."
    return (
        f"The board's nearest record, {near[-1].id}, was measured in another way than the "
        f"baseline's: {_differences(near[-1], wanted)}."
    )


def _differences(record: Record, usual: Record) -> str:
    return "; ".join(identity.differences(identity.run_of(record), identity.run_of(usual)))
