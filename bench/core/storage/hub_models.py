"""A model's files: which ones loading reads, and getting them from the Hugging Face hub."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from bench.core.storage.hub_branches import Revision, Wanted, is_commit

CONFIG, ADAPTER_CONFIG, CODE = "config.json", "adapter_config.json", "*.py"
WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"
CHAT_TEMPLATE = "chat_template.jinja"
ADAPTER_WEIGHTS = "adapter_model.safetensors"
#: All that transformers and peft read beside the weights.
_PATTERNS = (
    *(CONFIG, ADAPTER_CONFIG, INDEX, CHAT_TEMPLATE, "tokenizer*", "*.tokenizer", "vocab.*"),
    *("*.model", "*.spm", "*.tiktoken", "merges.txt", "bpe.codes", "dict.txt", "emoji.json"),
    *("special_tokens_map.json", "added_tokens.json", "entity_vocab.json"),
    *("word_shape.json", "word_pronunciation.json"),
)
_REMEDY = "Check the name, and run once with a network, or use `bench prepare` where there is one."
_NO_PICKLES = (
    "bench does not read pickled weights, which can run code. If you trust them, load the model "
    "and its tokenizer with transformers, save both to one folder with `save_pretrained`, and "
    "name that folder."
)


def settings_in(file: Path) -> dict[str, Any]:
    """Nothing, if it is no JSON object. transformers then says what is wrong with it."""
    with suppress(OSError, ValueError, TypeError, RecursionError):
        return dict(json.loads(file.read_bytes()))
    return {}


def files_read(folder: Path) -> list[Path]:
    """With the weights that its settings name, even if they are not there yet."""
    patterns = (*_PATTERNS, "model*.safetensors*", CODE)
    found = {path for pattern in patterns for path in folder.glob(pattern) if path.is_file()}
    return sorted(found | {folder / name for name in _weights(folder)})


def has_tokenizer(folder: Path) -> bool:
    return any(any(folder.glob(name)) for name in ("tokenizer.json", "vocab.*", "*.model"))


def lack_in(folder: Path) -> str | None:
    """What keeps the model from loading, to follow its name."""
    is_adapter = (folder / ADAPTER_CONFIG).is_file()
    if not (is_adapter or (folder / CONFIG).is_file()):
        return f"has no {CONFIG}. Save it with `save_pretrained`."
    if absent := [name for name in _weights(folder) if not (folder / name).is_file()]:
        # A folder of the hub's cache would not show them, since they are never downloaded.
        may_be_pickled = is_commit(folder.name) or any(folder.glob("*model*.bin*"))
        return f"has no {absent[0]}. {_NO_PICKLES if may_be_pickled else 'Save it again.'}"
    # Those that read bytes or characters have only their settings.
    kind = str(settings_in(folder / "tokenizer_config.json").get("tokenizer_class"))
    if not (
        is_adapter or has_tokenizer(folder) or kind.startswith(("ByT5", "Canine", "Perceiver"))
    ):
        return "has no tokenizer. Save that there too, with its `save_pretrained`."
    return None


def _weights(folder: Path) -> list[str]:
    if (folder / ADAPTER_CONFIG).is_file():
        return [ADAPTER_WEIGHTS]
    if not (folder / CONFIG).is_file():
        return []
    named = settings_in(folder / CONFIG).get("transformers_weights")
    is_sharded = (folder / INDEX).is_file() and not (folder / WEIGHTS).is_file()
    first = str(named or (INDEX if is_sharded else WEIGHTS))
    index = {} if first.endswith("tensors") else settings_in(folder / first)
    names = {first, *map(str, dict(index.get("weight_map", {})).values())}
    return sorted(name for name in names if ".." not in Path(name).parts)


def folder_at(revision: Revision, with_code: bool) -> Path:
    """The model as the hub has it today, downloaded if need be."""
    patterns = (*_PATTERNS, CODE) if with_code else _PATTERNS
    wanted = Wanted(revision.repo, revision.repo, patterns, files_read, lack_in, _REMEDY)
    folder = revision.folder(wanted)
    if with_code and not any(folder.glob(CODE)):  # A run without --remote-code left that out.
        return revision.download(wanted, revision.commit or revision.name)
    return folder
