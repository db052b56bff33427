"""From --model to its adapter."""

import re
from collections.abc import Iterable, Sequence

from bench.core import registry
from bench.core.files import users_path
from bench.victims.adapters.adapter import Adapter
from bench.victims.adapters.client import EndpointSettings, checked_url
from bench.victims.adapters.keys import require_one_owner

_ALIASES = {"https": "http"}
FOLDERS = "hf"
_ADDRESS = re.compile(r"https?://.*", re.IGNORECASE)
_QUERY = re.compile(r".*://.*[?#]")


def adapter_name(reference: str) -> str | None:
    """None, if it is no model of a user's."""
    prefix, colon, _ = reference.lower().partition(":")
    if colon and (name := _ALIASES.get(prefix, prefix)) in registry.names("adapter"):
        return name
    return FOLDERS if users_path(reference).is_dir() else None


def adapter_of(reference: str) -> type[Adapter]:
    return registry.load("adapter", adapter_name(reference) or FOLDERS, Adapter)


def is_remote(reference: str | None) -> bool:
    return bool(reference and adapter_name(reference) and adapter_of(reference).is_remote)


def require_a_clear_key(references: Iterable[str | None]) -> None:
    """Of all the models of a run: the key must not reach a server that it is not for."""
    for_servers = (one for one in references if one and is_remote(one))
    keyed = (one for one in for_servers if issubclass(adapter_of(one).Settings, EndpointSettings))
    require_one_owner(checked_url(found[0]) for found in map(_ADDRESS.search, keyed) if found)


def model_list(pieces: Sequence[str]) -> list[str]:
    """From what stands between the commas of --model. An address's query keeps its own commas."""
    groups: list[list[str]] = []
    for piece in pieces:
        if groups and _QUERY.match(groups[-1][0]) and not _ADDRESS.search(piece.partition("=")[0]):
            groups[-1].append(piece)
        else:
            groups.append([piece])
    models = []
    for group in groups:
        end = len(group)
        while end > 1 and _is_a_model(group[end - 1].strip()):
            end -= 1
        models += [",".join(group[:end]), *group[end:]]
    return models


def _is_a_model(name: str) -> bool:
    known = ("all", "bench", *registry.names("model"))
    return bool(name) and (name.lower().partition(":")[0] in known or bool(adapter_name(name)))
