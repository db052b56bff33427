"""The threat that `prove` is asked about."""

from dataclasses import replace

from bench.core import registry
from bench.core.errors import InputError
from bench.core.settings import as_typed
from bench.runner.cell import Cell
from bench.runner.opening import OpenSystem
from bench.spec.lists import Overrides, Sweep, expand, listed, parts_of
from bench.spec.parts import Ref
from bench.spec.plugins import choice_of
from bench.spec.spec import Spec
from bench.threats.threat import Threat
from bench.threats.threat_model import ThreatModel, parse_max_swaps


def asked_threat(
    spec: Spec, named: str | None, settings: Overrides | None, max_swaps: int | str | None
) -> Spec:
    """A record's spec with another threat, or with other settings or another limit for its own."""
    threat, sweep = spec.threat, Sweep(settings or {})
    if named is not None:
        given, *more = listed("`threat`", named)
        if more:
            raise InputError("`prove` takes one threat. Join several with +, as padding+disguise.")
        names = sorted(expand("threat", parts_of(given)))
        uses_table = any(registry.load("threat", name, Threat).uses_table for name in names)
        own = spec.system.table
        if spec.system.trains_beyond_a_table:  # Its checksum covers the other threats' swaps too.
            own = own.but(checksum=None)
        table = (threat.table or own) if uses_table else None
        members = tuple(Ref(name=name, values={}) for name in names)
        threat = threat.but(members=members, table=table, max_swaps=None, protected=())
    names = [member.name for member in threat.members]
    sweep.require_sections({*names}, "")
    if sweep.count(names) > 1:
        raise InputError("`prove` takes one value for each setting, and no sweep.")
    (values,) = sweep.assignments(names)

    def changed(ref: Ref) -> Ref:
        own = {
            n.rpartition(".")[2]: v for n, v in values.items() if n.rpartition(".")[0] == ref.name
        }
        return ref.but(values=choice_of("threat", Threat, ref).settings.as_given() | own)

    limit = threat.max_swaps if max_swaps is None else parse_max_swaps(max_swaps)
    threat = threat.but(members=tuple(map(changed, threat.members)), max_swaps=limit)
    return spec.but(threat=threat.with_its_usual_limit())


def threat_to_prove(opened: OpenSystem, cell: Cell, record: str) -> ThreatModel:
    threat, table = opened.threat(cell), cell.spec.threat.table
    if table and table.checksum not in (None, threat.synonyms.checksum):
        raise InputError(
            f"{table.name} has changed since record {record}, so a proof would "
            "be of another threat. Restore the table, or run the model again."
        )
    # A threshold decides the label. Any other goal would leave some changes unchecked.
    return replace(threat, goal=replace(threat.goal, source=None, target=None), max_queries=None)


def in_words(cell: Cell, threat: ThreatModel) -> str:
    """As `synonyms+typos, table wordnet, at most 2 edits`, without default settings."""
    spec, limit = cell.spec.threat, threat.max_swaps
    words = [spec.name, *([f"table {spec.table.name}"] if spec.table else [])]
    for ref in spec.members:
        settings = cell.inputs.choice("threat", Threat, ref).settings
        usual, own = type(settings)().to_dict(), settings.to_dict()
        words += [f"{ref.name}.{n}={as_typed(v)}" for n, v in own.items() if v != usual[n]]
    if spec.min_count and spec.table:
        words.append(f"threat.min_count={spec.min_count}")
    if isinstance(limit, str):
        words.append(f"at most {limit} of the words")
    elif limit:
        words.append(f"at most {_counted(limit, 'edit')}")
    if threat.protected:
        words.append(_counted(len(threat.protected), "protected word"))
    return ", ".join(words)


def _counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"
