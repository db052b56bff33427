"""`bench check`: the board against a baseline's records of the same cells, and against floors."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from bench.audit.verdicts import Verdict
from bench.core.errors import InputError
from bench.records.board import Board, Filed
from bench.records.outcome import Outcome
from bench.records.record import Record
from bench.records.statistics import SIGNIFICANCE, paired_p_value
from bench.reports.groups import settings_of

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
        for key, before in _newest(known).items():
            verdicts.append(_compared(before, current.pop(key, None), filed, tolerance, floors))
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
    # It may be the very record that would have failed.
    return verdicts + [Verdict.unreadable(path, fault) for path, fault in faults.items()]


def _newest(filed: Sequence[Filed]) -> dict[tuple[str, int], Filed]:
    return {(one.record.cell, one.record.seed): one for one in filed}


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
        named = ", ".join(map(str, lost[:ROWS_NAMED])) + ", ..." * (len(lost) > ROWS_NAMED)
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
    def names(record: Record) -> list[str | None]:
        plugins = (record.dataset, record.model, record.defense, record.attack)
        return [plugin.name if plugin else None for plugin in plugins]

    near = [record for record in board if names(record) == names(wanted)]
    if not near:
        return "The board has no record of this cell of the baseline."
    ours, theirs = _protocol(near[-1]), _protocol(wanted)
    differences = [
        f"{name} is {ours.get(name)}, not {theirs.get(name)}"
        for name in {**ours, **theirs}
        if ours.get(name) != theirs.get(name)
    ]
    return (
        f"The board's nearest record, {near[-1].id}, was measured in another way than the "
        f"baseline's: {'; '.join(differences[:8])}."
    )


def _protocol(record: Record) -> dict[str, object]:
    data, threat, training = record.dataset, record.threat, record.model.training
    return {
        **{"the data": data.checksum[:8], "--split": data.split, "the labels": data.labels},
        **{"--synonyms": threat.synonyms, "the table": threat.synonyms_checksum[:8]},
        **{"--max-swaps": threat.max_swaps, "--max-queries": threat.max_queries},
        **{"--seed": record.seed, "--vectors": training and training.vectors},
        "--protect": threat.protected,
        "the vector file": training and training.vectors_checksum,
        "the training data": training and training.checksum[:8],
        **settings_of(record),
    }
