"""From --model to its adapter."""

from bench import registry
from bench.adapters.adapter import Adapter
from bench.core.files import users_path

_ALIASES = {"https": "http"}
FOLDERS = "hf"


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
