"""What the names in a table mean, in the words of their plugins."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from bench.core import registry
from bench.core.errors import BenchError
from bench.core.plugin import Plugin
from bench.results.record import Record
from bench.threats.text.named import COUNTER_FITTED_CHECKSUM

NOT_INSTALLED = "Its plugin is not installed where this site was built."
COUNTER_FITTED = "The table of Jia et al. (2019), from the word vectors of Mrkšić et al. (2016)."
_ADDRESSES = {
    r"arXiv:(\d{4}\.\d{4,5})": "https://arxiv.org/abs/",
    r"ACL ([A-Z]\d\d-\d{4})": "https://aclanthology.org/",
}


class Term(NamedTuple):
    name: str
    summary: str
    #: The method's full name and its paper.
    source: str = ""
    is_ours: bool = False

    @property
    def paper(self) -> str:
        """Its address, if the source gives its id."""
        found = ((start, re.search(pattern, self.source)) for pattern, start in _ADDRESSES.items())
        return next((start + match[1] for start, match in found if match), "")


def terms_of(records: Sequence[Record], *kinds: str) -> list[Term]:
    """Of the records' plugins of these kinds, by kind and then by name."""
    named = {pair for record in records for pair in _plugins(record)}
    return [_term(kind, name) for asked in kinds for kind, name in sorted(named) if kind == asked]


def _plugins(record: Record) -> Iterator[tuple[str, str]]:
    """A user's file or model may have any name, also that of a plugin."""
    if record.dataset.source == "plugin":
        yield "dataset", record.dataset.name
    if record.model.training and not record.model.adapter:
        yield "model", record.model.name
    if record.attack:
        yield "attack", record.attack.name
    if record.threat.uses_table and record.threat.synonyms_checksum == COUNTER_FITTED_CHECKSUM:
        yield "table", record.threat.synonyms
    yield from (("threat", name) for name in record.threat.name.split("+"))
    yield from (("defense", name) for name in record.defense.name.split("+"))


@cache
def _term(kind: str, name: str) -> Term:
    if kind == "table":
        return Term(name, COUNTER_FITTED)
    built_in = registry.described(kind, name.partition(":")[0])
    try:
        said = built_in or registry.manual(registry.load(kind, name, Plugin))
    except BenchError:
        return Term(name, NOT_INSTALLED)
    source = said.get("source", "")
    return Term(
        name, said["summary"], source, bool(built_in) and source.startswith(registry.OUR_OWN)
    )
