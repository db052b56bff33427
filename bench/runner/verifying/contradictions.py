"""A record's proofs against the successes in other records of the same model."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from math import inf

from bench.core.digests import digest
from bench.core.errors import InputError
from bench.results.board import Filed
from bench.results.names import within_threat
from bench.results.record import Record
from bench.results.verdicts import failing_rows


class OtherAttacks:
    """The attacks on each victim under each threat, whatever their limits."""

    def __init__(self, board: Iterable[Filed]) -> None:
        self._by_contest: dict[str, list[Filed]] = defaultdict(list)
        for filed in board:
            if within_threat(filed.record):
                self._by_contest[_contest(filed.record)].append(filed)

    def against(self, record: Record) -> Iterator[str]:
        limit, proven = record.threat.max_swaps, [o for o in record.outcomes if o.proof]
        for other in self._by_contest[_contest(record)]:
            is_alike = limit in (None, other.record.threat.max_swaps)
            most = inf if is_alike else limit if isinstance(limit, int) else 1
            with suppress(InputError):  # That is the other record's failure.
                outcomes = other.whole().outcomes
                fooled = {o.row for o in outcomes if not o.stands and 0 < len(o.swaps) <= most}
                yield from failing_rows(
                    record,
                    f"are recorded as proven, but record {other.record.id} fools them",
                    [outcome for outcome in proven if outcome.row in fooled],
                )


def _contest(record: Record) -> str:
    spec = record.spec
    threat = spec.threat.but(max_swaps=None, max_queries=None)
    unlimited = spec.but(threat=threat, protocol=spec.protocol.but(settings={})).contest_key
    defenses = [one.identity for one in spec.system.defenses], record.defense.words
    return digest(record.model.weights, defenses, spec.system.labels, unlimited)
