"""`bench check`: the board against a baseline's records of the same cells, and against floors."""

import re
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence

from bench.core import registry
from bench.core.digests import digest
from bench.core.errors import InputError
from bench.core.versions import version_changes
from bench.results.board import Board, Filed
from bench.results.gate.comparison import compare
from bench.results.marks import verdicts_on_marks
from bench.results.names import grouped, names_of
from bench.results.record import NEEDS_SCORES, Record
from bench.results.statistics import estimate
from bench.results.verdicts import Verdict
from bench.spec.spec import differences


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
    apart = baseline.write_folder if baseline else None
    if apart and any(one.resolve().is_relative_to(apart.resolve()) for one in board.read_folders):
        raise InputError(
            f"The baseline {apart} is the board itself, or holds it, so nothing could ever fail. "
            "Copy the records to compare with into a folder of their own."
        )
    filed, faults = board.scan(without=apart)
    current, verdicts = _newest(filed), []
    records, compared = [one.record for one in current.values()], set()
    if baseline:
        known, more_faults = baseline.scan()
        faults |= more_faults
        if not known and not more_faults:
            raise InputError(f"There are no records in the baseline {apart}. Check --baseline.")
        wanted = _newest(known)
        _require_sound(wanted.values())
        keys = {key: _successor(key, one.record, current, wanted) for key, one in wanted.items()}
        compared = {*keys, *keys.values()}
        expected = {one.record.id for key, one in current.items() if key in compared}
        for key, before in wanted.items():
            after = current.get(keys[key])
            verdicts.append(_compared(before, after, filed, tolerance, floors))
            verdicts[-1].failures += _outdated(after.record, records, expected) if after else []
    # Cells that the baseline lacks have only the floors to meet.
    for after in (one for key, one in current.items() if key not in compared):
        verdict = Verdict.on(after.record)
        if baseline:
            verdict.notes.append("It has no baseline.")
        verdict.notes += [f"Warning: {warning}" for warning in after.record.warnings]
        verdict.failures += _below_floors(after.record, floors)
        if floors:
            verdict.failures += _outdated(after.record, records, {one.id for one in records})
        verdicts.append(verdict)
    verdicts += verdicts_on_marks(board, apart, records)
    for kind in floors:
        if not any(f"{kind}_accuracy" in one.record.metrics for one in filed):
            said = f"No record in {board} has a {kind} accuracy."
            verdicts.append(Verdict(f"--min-{kind}", failures=[said]))
    if "robust" in floors:
        verdicts += _never_attacked([one.record for one in filed])
    # It may be the very record that would have failed.
    return verdicts + [Verdict.unreadable(path, fault) for path, fault in faults.items()]


def _require_sound(baseline: Iterable[Filed]) -> None:
    """An error counts as a lost example, so any model would be as good as such a baseline."""
    for path, record in baseline:
        errors = int((record.each["status"] == b"e").sum())
        if errors := errors + (record.others.errors if record.others else 0):
            raise InputError(
                f"The baseline {path} has {errors:,} example(s) that ended in an error, so a worse "
                "model could pass. Remove it, and run that cell again with a model that answers "
                "every text."
            )


def _newest(filed: Sequence[Filed]) -> dict[str, Filed]:
    return {digest(_command(one.record)): one for one in filed}


def _command(record: Record) -> dict[str, object]:
    """Without the effort that the clock chose for it."""
    named, attack = record.spec.named(), record.spec.attack
    if attack and (effort := f"{attack.name}.effort") not in record.spec.chosen():
        named.pop(effort, None)
    return named


def _lineage(record: Record) -> str:
    """Equal for the versions of one model, whatever they were measured on."""
    training = record.model.training and (record.dataset.name, record.seed)
    return digest(record.spec.recipe(), training)


def _successor(
    key: str, before: Record, current: Mapping[str, Filed], wanted: Container[str]
) -> str:
    """The key of the newest record that the baseline's command gives."""
    same = [
        other
        for other, one in current.items()
        if one.record.model.name == before.model.name
        and (
            other == key
            or (other not in wanted and one.record.spec.is_same_command_as(before.spec))
        )
    ]
    return max(same, key=lambda other: current[other].record.created, default=key)


def _weights(record: Record) -> str | None:
    return record.model.weights or record.model.loading


def _outdated(record: Record, others: Sequence[Record], expected: Container[str]) -> Iterator[str]:
    """An old record on the board must not answer for a model that has been replaced.

    `expected` has the ids of the records that are meant to stand beside it.
    """
    for other in reversed(others):
        if other.created > record.created and _replaces(other, record, other.id in expected):
            yield (
                f"This result is missing for the newest model. Record {other.id} is newer, and may "
                f"be of other weights, but is of another cell: {_differences(other, record)}. Run "
                "this cell again, in one command with the others."
            )
            return


def _replaces(new: Record, old: Record, is_expected: bool) -> bool:
    if new.model.name != old.model.name or _weights(new) == _weights(old):
        return False
    if new.model.training or old.model.training:
        # Another table or other vectors give other weights, which the user may want beside these.
        is_variant = is_expected and _start(new) != _start(old)
        return _lineage(new) == _lineage(old) and not is_variant
    if new.model.weights or new.model.code != old.model.code:
        return True
    # A function's weights cannot be seen. Its answers can, but only on the same texts.
    if len({(one.spec.data.checksum, one.spec.system.table.checksum) for one in (new, old)}) > 1:
        return not is_expected or _is_other_version_of_the_data(new, old)
    return new.model.answers is None or new.model.answers != old.model.answers


def _is_other_version_of_the_data(new: Record, old: Record) -> bool:
    is_one_file = (new.dataset.name, new.dataset.split) == (old.dataset.name, old.dataset.split)
    return is_one_file and new.dataset.checksum != old.dataset.checksum


def _start(record: Record) -> tuple[object, ...]:
    spec, training = record.spec, record.model.training
    return spec.system.table.checksum, spec.threat.min_count, training and training.vectors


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
    verdict.failures += _edited_plugins(before.record, after.record)
    versions = version_changes(
        *(one.model.versions | one.versions for one in (after.record, before.record))
    )
    if news := "; ".join(filter(None, [*versions, _differences(after.record, before.record)])):
        verdict.notes.append(f"Changed since the baseline: {news}.")
    new_warnings = (one for one in after.record.warnings if one not in before.record.warnings)
    verdict.notes += [f"New warning: {warning}" for warning in new_warnings]
    try:
        compare(before.whole(), after.whole(), tolerance, verdict)
    except InputError as error:
        verdict.failures.append(str(error))
    return verdict


def _edited_plugins(before: Record, after: Record) -> Iterator[str]:
    """A user's threat that allows less would make any model look better."""
    then = {one.name: one for one in before.spec.threat.members}
    for now in after.spec.threat.members:
        old, is_built_in = then.get(now.name, now), registry.described("threat", now.name)
        if not is_built_in and old.version == now.version and old.checksum != now.checksum:
            yield f"The code of the threat {now.name} has changed. Store a new baseline."


def _below_floors(record: Record, floors: Mapping[str, float]) -> Iterator[str]:
    if floors and not len(record.each):
        yield "Its outcomes are missing or damaged, so it cannot meet a floor. Run it again."
    for kind, floor in floors.items():
        if (figure := record.metrics.get(f"{kind}_accuracy")) is None:
            continue
        name = f"{kind} accuracy"
        if kind == "robust" and (cut_off := record.open_examples):
            name += f", without the {cut_off:,} open example(s) whose search was cut off,"
            figure = estimate(round(figure.value * record.examples) - cut_off, record.examples)
        if 100 * figure.value < floor - 1e-9:
            yield f"{name.capitalize()} is {100 * figure.value:.1f}, below {floor:g}."
        elif record.cost.examples_left and 100 * figure.low < floor:
            yield (
                f"--max-time left only {record.examples:,} example(s), on which {name} "
                f"may be as low as {100 * figure.low:.1f}, below {floor:g}. Give it more time."
            )
        elif kind == "robust" and floor and record.guidance.lacks_scores:
            yield f"{NEEDS_SCORES} It cannot meet --min-robust. Use --attack auto."


def _why_missing(wanted: Record, board: Sequence[Record]) -> str:
    near = [record for record in board if names_of(record) == names_of(wanted)]
    if not near:
        nearest = min(reversed(board), key=lambda one: len(_differences(one, wanted)), default=None)
        hint = nearest and f" In its nearest, {nearest.id}, {_differences(nearest, wanted)}."
        return f"The board has no record of this cell of the baseline.{hint or ''}"
    return (
        f"The board's nearest record, {near[-1].id}, was measured in another way than the "
        f"baseline's: {_differences(near[-1], wanted)}."
    )


def _differences(record: Record, usual: Record) -> str:
    return "; ".join(differences(record.spec.named(), usual.spec.named()))
