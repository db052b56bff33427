"""--threat and --train-synonyms: what a model is attacked with, and what its defense trains on."""

from collections.abc import Mapping, Sequence
from functools import partial

from bench.core import registry
from bench.core.errors import InputError, shortened
from bench.core.files import is_bare_name, users_path
from bench.core.plugin import Plugin
from bench.runner.inputs import Inputs
from bench.spec.defaults import Resolver
from bench.spec.flags import Flags
from bench.spec.lists import parts_of, unions_of
from bench.spec.parts import Resource, Stored, Trained
from bench.spec.spec import Spec
from bench.threats.text.named import NAMED_TABLES, USUAL_THREAT
from bench.threats.threat import Threat
from bench.threats.threat_model import require_joinable
from bench.training.defense import Defense

Union = tuple[str, ...]


def table_of(given: object) -> Resource:
    """From a name, a path, or the table itself."""
    if isinstance(given, Mapping):
        return Resource(name="the given table", place=given)
    return Resource(name=str(given), place=str(given))


class ThreatFlags:
    def __init__(self, flags: Flags, inputs: Inputs) -> None:
        unions = unions_of(flags.threat)
        self.unions, self.inputs = unions, inputs
        #: Of --train-synonyms: its table, if it names one, and all that it names.
        self.table, self.trained = _training(flags.train_synonyms)
        for union in (*unions, self.trained):
            require_joinable([registry.load("threat", name, Threat) for name in union])
        #: Of --set.
        self.sections = {name for union in (*unions, self.trained) for name in union}

    def trains_on(self, spec: Spec, union: Union) -> Union:
        """What its defense trains on under this threat, unless both are just a table."""
        if not isinstance(source := spec.system.source, Trained):
            return ()
        own = (
            (USUAL_THREAT,) if isinstance(source, Stored) else self.trained or _for_training(union)
        )
        is_plain = {*own, *_for_training(union)} == {USUAL_THREAT}
        if is_plain or not registry.load("defense", source.defense.name, Defense).trains_on:
            return ()
        return own

    def applied(self, spec: Spec, union: Union, resolver: Resolver) -> Spec:
        load, ref = self.inputs.table, partial(resolver.new, "threat")
        system, source = spec.system, spec.system.source
        table = spec.threat.table if _uses_table(union) else None
        if self.table and not isinstance(source, Stored):
            is_same = table and load(table).checksum == load(self.table).checksum
            system = system.but(table=table if is_same else self.table)
        if isinstance(source, Trained) and not source.trains_beyond_a_table:
            own = tuple(map(ref, self.trains_on(spec, union)))
            system = system.but(source=source.but(trains_on=own))
        threat = spec.threat.but(members=tuple(map(ref, union)), table=table)
        return spec.but(system=system, threat=threat.with_its_usual_limit())

    def require_a_use(self, drafts: Sequence[Spec]) -> None:
        if self.trained and not any(map(self._changes, drafts)):
            raise InputError(
                "--train-synonyms is for a defense that this run trains on swaps, such as adv."
            )

    def _changes(self, draft: Spec) -> bool:
        """Whether --train-synonyms does. A table's words enter any trained vocabulary."""
        if isinstance(draft.system.source, Stored):
            return False
        *_, inner = each = [registry.load("defense", d.name, Plugin) for d in draft.system.defenses]
        reads_table = draft.trains or any(getattr(one, "uses_table", False) for one in each)
        return bool(getattr(inner, "trains_on", None) or (self.table and reads_table))


def _training(given: object) -> tuple[Resource | None, Union]:
    if given is None:
        return None, ()
    if isinstance(given, Mapping):
        return table_of(given), (USUAL_THREAT,)
    parts, known = parts_of(str(given)), registry.names("threat")
    tables = [part for part in parts if part.lower() not in known]
    unknown = [t for t in tables if is_bare_name(users_path(t)) and t.lower() not in NAMED_TABLES]
    if len(tables) > 1 or unknown or not all(parts):
        raise InputError(
            f"--train-synonyms cannot be {shortened(given)!r}. It takes one table "
            f"({', '.join(NAMED_TABLES)} or a file), threats such as typos, or both, as "
            "wordnet+typos. To compare several, give each a [[run]] of a grid."
        )
    names = [USUAL_THREAT if part in tables else part.lower() for part in parts]
    for name in names:
        if name != USUAL_THREAT and _uses_table([name]):
            raise InputError(f"No defense can train on {name} alone. Name its table instead.")
    return next(map(table_of, tables), None), _for_training(names)


def _for_training(names: Sequence[str]) -> Union:
    """A threat that picks from a table is trained on as the whole table."""
    return tuple(sorted({USUAL_THREAT if _uses_table([name]) else name for name in names}))


def _uses_table(names: Sequence[str]) -> bool:
    return any(registry.load("threat", name, Threat).uses_table for name in names)
