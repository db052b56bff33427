"""A model's files: which ones loading reads, and getting them from the Hugging Face hub."""

import json
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from bench.core.errors import InputError
from bench.core.progress import notice
from bench.storage import cache
from bench.storage.downloads import is_whole
from bench.storage.hub_branches import LOG_IN, Revision, Sources
from bench.storage.portable import copy_of, needed

CONFIG, ADAPTER_CONFIG, CODE = "config.json", "adapter_config.json", "*.py"
WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"
CHAT_TEMPLATE = "chat_template.jinja"
ADAPTER_WEIGHTS, PICKLED = "adapter_model.safetensors", "pytorch_model.bin"
#: Each of these is enough for some tokenizer of transformers.
_VOCABULARIES = (
    *("tokenizer.json", "vocab.txt", "vocab.json", "tokenizer.model", "spiece.model", "spm.model"),
    *("sentencepiece.bpe.model", "sentencepiece.model"),
)
#: All that transformers and peft read beside the weights, apart from what the patterns add.
_SMALL = (
    *(CONFIG, ADAPTER_CONFIG, INDEX, *_VOCABULARIES, "merges.txt", "bpe.codes", "dict.txt"),
    *("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "entity_vocab.json"),
    *("word_shape.json", "word_pronunciation.json", "emoji.json", CHAT_TEMPLATE),
)
_PATTERNS = (*_SMALL, "tokenizer*", "*.tokenizer", "vocab.*", "*.model", "*.spm", "*.tiktoken")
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
    patterns = (*_PATTERNS, "model*.safetensors*", CODE)
    found = {path for pattern in patterns for path in folder.glob(pattern)}
    return sorted(filter(Path.is_file, found | {folder / name for name in _weights(folder)}))


def has_tokenizer(folder: Path) -> bool:
    return any(any(folder.glob(name)) for name in ("tokenizer.json", "vocab.*", "*.model"))


def lack_in(folder: Path) -> str | None:
    """What keeps the model from loading, to follow its name."""
    is_adapter = (folder / ADAPTER_CONFIG).is_file()
    if not (is_adapter or (folder / CONFIG).is_file()):
        return f"has no {CONFIG}. Save it with `save_pretrained`."
    if absent := [name for name in _weights(folder) if not (folder / name).is_file()]:
        is_pickled = any(folder.glob("*model*.bin*"))
        return f"has no {absent[0]}. {_NO_PICKLES if is_pickled else 'Save it again.'}"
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
    named = settings_in(folder / CONFIG).get("transformers_weights")
    if not (named or (folder / INDEX).is_file()) or (not named and (folder / WEIGHTS).is_file()):
        return [WEIGHTS]
    shards = settings_in(folder / str(named or INDEX)) if not str(named).endswith("tensors") else {}
    names = {*map(str, dict(shards.get("weight_map", {})).values()), str(named or INDEX)}
    return sorted(name for name in names if ".." not in Path(name).parts)


def folder_at(revision: Revision, with_code: bool) -> Path:
    """The model as the hub has it today, downloaded if need be."""
    repo = revision.repo

    folder, at = revision.find(
        Sources(
            lambda at: copy_of(f"{repo} at {at}"),
            lambda at: cached(repo, at),
            lambda at: download(repo, at, with_code),
            lambda folder: CONFIG if (folder / CONFIG).is_file() else ADAPTER_CONFIG,
        )
    )
    if with_code and not any(folder.glob(CODE)):  # A run without --remote-code left that out.
        folder = download(repo, at, with_code)
    for file in files_read(folder):
        needed(file, f"{repo} at {at}", file.name)
    return folder


def cached(name: str, revision: str) -> Path | None:
    """Its folder in the hub's cache, if that is whole."""
    from huggingface_hub import try_to_load_from_cache

    with suppress(ValueError):
        for config in (CONFIG, ADAPTER_CONFIG):
            if isinstance(found := try_to_load_from_cache(name, config, revision=revision), str):
                folder = Path(found).parent
                damaged = [path for path in files_read(folder) if not is_whole(path)]
                for path in damaged:
                    cache.discard_damaged(path.resolve())
                return None if damaged or lack_in(folder) else folder
    return None


def download(name: str, revision: str, with_code: bool) -> Path:
    """The weights come last, so a download that was stopped never looks whole."""
    notice(f"Downloading {name} from the Hugging Face hub.")
    try:
        folder, has_pickles = _fetch(name, revision, with_code)
    except Exception as error:  # The hub's client raises the errors of whichever HTTP library.
        raise InputError(_advice(name, revision, error)) from None
    if folder is None:
        raise InputError(
            f"The Hugging Face hub has no model {name} with a {CONFIG}. Check its name."
        )
    if has_pickles:
        raise InputError(f"The model {name} has only {PICKLED}. {_NO_PICKLES}")
    if whole := cached(name, revision):
        return whole
    raise InputError(f"The model {name} {lack_in(folder) or 'came damaged. Run this again.'}")


def _fetch(name: str, revision: str, with_code: bool) -> tuple[Path | None, bool]:
    """Its folder, and whether it has pickled weights in place of safe ones."""
    from huggingface_hub import file_exists, hf_hub_download, list_repo_files
    from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

    def get(files: Iterable[str]) -> list[Path]:
        paths = []
        for file in files:
            try:
                paths.append(Path(hf_hub_download(name, file, revision=revision)))
            except LocalEntryNotFoundError:
                raise
            except EntryNotFoundError:
                continue
        return paths

    if not (configs := get([CONFIG]) or get([ADAPTER_CONFIG])):
        return None, False
    folder, listed = configs[0].parent, None
    with suppress(Exception):  # A mirror may serve files, and not list them.
        listed = [file for file in list_repo_files(name, revision=revision) if "/" not in file]
    patterns = (*_PATTERNS, *[CODE] * with_code)
    if listed is None:
        get([*_SMALL, *_code_named_in(folder / CONFIG) * with_code])
    else:
        get(file for file in listed if any(fnmatchcase(file, pattern) for pattern in patterns))
    if get(_weights(folder)):
        return folder, False
    return folder, any(
        file_exists(name, f"{PICKLED}{end}", revision=revision) for end in ("", ".index.json")
    )


def _code_named_in(config: Path) -> list[str]:
    classes = dict(settings_in(config).get("auto_map", {})).values()
    return sorted({f"{one.partition('.')[0]}.py" for one in classes if isinstance(one, str)})


def _advice(name: str, revision: str, error: Exception) -> str:
    from huggingface_hub import errors

    status = getattr(getattr(error.__cause__ or error, "response", None), "status_code", None)
    if isinstance(error, errors.GatedRepoError):
        return f"The model {name} is gated. Ask for access on its page on the hub, and {LOG_IN}."
    if isinstance(error, errors.RevisionNotFoundError):
        return f"The model {name} has no revision {revision!r}. Give a branch, a tag or a commit."
    if isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError) or status in (
        401,
        403,
    ):
        return (
            f"The Hugging Face hub does not know {name}, or refuses it to you. Check the name. If "
            f"it is private or gated, {LOG_IN}."
        )
    return (
        f"Could not download {name} from the Hugging Face hub ({type(error).__name__}), and it is "
        "not cached. Check the name, and run once with a network, or use `bench prepare` where "
        "there is one."
    )
