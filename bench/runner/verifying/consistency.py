"""A record against itself and against the board. These checks need no data and no model."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from math import inf

from bench.core.digests import digest
from bench.core.errors import InputError
from bench.data.splits import fixed_shuffle
from bench.results import metrics
from bench.results.goals import applies_to, labels_named
from bench.results.names import within_threat
from bench.results.outcome import Outcome
from bench.results.record import Record, fields_from
from bench.results.verdicts import failing_rows
from bench.spec.parts import flat
from bench.spec.spec import differences

NOT_THE_SAMPLE = "Its examples are not the evaluation sample."


def against_its_spec(record: Record) -> Iterator[str]:
    """The board groups by the spec and shows the other fields, so the two must agree."""
    given = fields_from(record.spec)
    stated = {
        part: dict(record if part == "record" else getattr(record, part) or {}) for part in given
    }
    for plugin, member in zip(record.threat.plugins, record.spec.threat.members, strict=False):
        stated[member.name], given[member.name] = plugin.settings, member.settings
    ours, theirs = flat(given), flat(stated)
    if found := differences(ours, {name: theirs.get(name) for name in ours}):
        yield f"Its spec contradicts its other fields: {'; '.join(found)}."


def against_its_outcomes(record: Record) -> Iterator[str]:
    outcomes, goal, counts = record.outcomes, record.goal, record.counts
    rows, order = [outcome.row for outcome in outcomes], fixed_shuffle(record.dataset.rows)
    # Which rows a goal or a threat passes over shows only in the data.
    is_narrowed = goal or record.dataset.rows_for_the_goal
    order = list(filter({*rows}.__contains__, order)) if is_narrowed else order
    if rows != order[: record.examples] or not all(applies_to(goal, o.label) for o in outcomes):
        yield NOT_THE_SAMPLE
    if unknown := {*labels_named(goal)} - {*record.dataset.labels}:
        yield f"Its goal names {min(unknown)!r}, which is none of its labels."
    for name, figure in metrics.of_sample(outcomes, counts is not None, True).items():
        if record.metrics.get(name, figure) != figure:
            yield f"Its {name} does not follow from its outcomes, which give {figure.value:.4f}."
    median = metrics.median_edits_proven(outcomes)
    is_stated = not record.metrics.keys().isdisjoint(metrics.CERTIFIED_WITHIN.values())
    if record.median_edits_proven != median or (is_stated and median is None):
        yield "Its edits proven do not follow from its outcomes."
    if counts and any(
        getattr(counts, name) not in (None, found) for name, found in metrics.count(outcomes)
    ):
        yield "Its counts do not follow from its outcomes."
    alarms = record.others and metrics.false_alarms(record.others)
    if record.metrics.get("false_alarms") != alarms:
        yield "Its false alarms do not follow from its examples of the other labels."
    if (others := record.others) and (bands := others.by_length):
        examples, flagged = sum(b.examples for b in bands), sum(b.false_alarms for b in bands)
        if (examples, examples - flagged) != (others.examples, len(others.passed.split())):
            yield "Its false alarms by length do not add up to its false alarms."
    if record.breakdown:
        sides = (metrics.breakdown(outcomes), record.breakdown)
        if len({side.model_dump_json(exclude={"mean_swap_share"}) for side in sides}) > 1:
            yield "Its breakdown does not follow from its outcomes."
    incoherent = [outcome for outcome in outcomes if not _is_coherent(outcome, record)]
    yield from failing_rows(record, "contradict themselves", incoherent)


def _is_coherent(outcome: Outcome, record: Record) -> bool:
    status, limit = outcome.status, record.threat.max_queries
    if status == "error":
        return True
    said, target = outcome.adversarial_prediction, record.goal and record.goal.target_label
    if outcome.prediction != outcome.label:
        before_attack = "no-label" if outcome.prediction is None else "wrong"
        expected = [] if outcome.swaps else [before_attack]
    elif not outcome.swaps:
        is_told_apart = outcome.is_open and record.counts and record.counts.open is not None
        expected = ["open"] if is_told_apart else ["held", "correct"]
    elif said is None:
        expected = ["no-label"]
    else:
        expected = ["fooled"] if said != outcome.label and target in (None, said) else []
    return (
        status in expected
        and not (outcome.proof and outcome.no_label)
        and not (outcome.edits_proven and outcome.prediction != outcome.label)
        and not 0 < len(outcome.swaps) <= (outcome.edits_proven or 0)
        and (not outcome.proof or (status in ("held", "correct") and not record.model.randomised))
        and (limit is None or not outcome.swaps or outcome.queries <= limit)
    )


class OtherAttacks:
    """The board's attacks on each victim under each threat, whatever their limits."""

    def __init__(self, board: Iterable[Record]) -> None:
        self._by_contest: dict[str, list[Record]] = defaultdict(list)
        for record in filter(within_threat, board):
            self._by_contest[_contest(record)].append(record)

    def against_proofs_of(self, record: Record) -> Iterator[str]:
        limit = record.threat.max_swaps
        for other in self._by_contest[_contest(record)]:
            is_alike = limit in (None, other.threat.max_swaps)
            most = inf if is_alike else limit if isinstance(limit, int) else 1
            with suppress(InputError):  # That is the other record's failure.
                edits = other.each["edits"]
                fooled = ~other.each["stands"] & (edits > 0) & (edits <= most)
                # In one contest, the smaller sample is the start of the larger.
                each = zip(record.outcomes, fooled, strict=False)
                said = f"are recorded as proven, but record {other.id} fools them"
                yield from failing_rows(record, said, [o for o, fell in each if o.proof and fell])


def _contest(record: Record) -> str:
    spec = record.spec
    threat = spec.threat.but(max_swaps=None, max_queries=None)
    unlimited = spec.but(threat=threat, protocol=spec.protocol.but(settings={})).contest_key
    defenses = [one.identity for one in spec.system.defenses], record.defense.words
    return digest(record.model.weights, defenses, spec.system.labels, unlimited)
