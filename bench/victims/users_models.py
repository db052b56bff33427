"""Models that a user brings: a Python function, or a Hugging Face classifier."""

from collections.abc import Sequence
from pathlib import PureWindowsPath

from bench.core.errors import InputError
from bench.core.files import users_path
from bench.core.python_files import PREFIX, file_and_name, is_python
from bench.data.dataset import Example
from bench.data.labelled import label_key
from bench.storage.pretrained import without_folders
from bench.victims.function import Function, FunctionVictim

HUB_PREFIX = "hf:"


def is_users(reference: str) -> bool:
    """`reference` is no plugin's name."""
    return reference.lower().startswith((PREFIX, HUB_PREFIX)) or users_path(reference).is_dir()


def traits_offered(reference: str) -> frozenset[str]:
    more = () if is_python(reference) else ("gradients", "training")
    return frozenset({"texts", "pairs", *more})


def board_name(reference: str) -> str:
    """Without folders, which a record must not hold."""
    if is_python(reference):
        file, function = file_and_name(reference)
        return f"{PREFIX}{PureWindowsPath(file).name}:{function}"
    local = users_path(place := hub_place(reference))
    return HUB_PREFIX + (local.resolve().name if local.is_dir() else without_folders(place))


def hub_place(reference: str) -> str:
    """A classifier's name on the hub, or its folder."""
    if reference.lower() == HUB_PREFIX:
        raise InputError(f"{reference!r} must have the form hf:OWNER/NAME, or name a folder.")
    return reference[len(HUB_PREFIX) :] if reference.lower().startswith(HUB_PREFIX) else reference


def function_victim(
    function: Function,
    sample: Sequence[Example],
    labels: Sequence[str],
    given: Sequence[str] | None,
) -> tuple[FunctionVictim, Sequence[str] | None]:
    """And what it calls its classes, if it says. `labels` are the data's, `given` the user's."""
    numbers = ["0", "1"] if {*labels} < {"0", "1"} else None
    labels = function.labels or given or numbers or labels
    victim = FunctionVictim(function.call, sample, labels, function.gives_labels)
    is_named = {*map(label_key, labels)} <= {*map(label_key, victim.columns or ())}
    own = function.labels or (victim.columns if is_named else None)
    return victim, labels if victim.gives_labels else own
