"""Records that today's code would measure otherwise."""

from bench import registry
from bench.records.identity import versions_of
from bench.records.record import Record


def earlier_parts(record: Record) -> list[str]:
    """The versions that made it, of those parts of bench that have a later one."""
    parts = [("defense", record.defense.name), *(("threat", p.name) for p in record.threat.plugins)]
    now = {name: registry.described(kind, name).get("version", 1) for kind, name in parts}
    if record.counts and record.model.randomised and record.protocol["randomised"] != "published":
        now |= versions_of([], ["check draws"])
    then = record.model.versions | record.versions
    return [
        f"version {then.get(name, 1)} of {name} (now {version})"
        for name, version in now.items()
        if then.get(name, 1) < version
    ]


def doubts_on(record: Record) -> list[str]:
    """Its own warnings, after a note on any such part."""
    earlier = earlier_parts(record)
    note = f"Made with {' and '.join(earlier)}, so a new run may give other figures."
    return [*[note] * bool(earlier), *record.warnings]
