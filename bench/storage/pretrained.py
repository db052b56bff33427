"""Pretrained transformers, from the Hugging Face hub or a folder."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from bench.core.digests import digest, file_digest
from bench.core.errors import InputError, describe
from bench.core.files import users_path
from bench.core.progress import notice
from bench.storage import cache
from bench.storage.downloads import is_whole
from bench.storage.portable import copy_of, needed

FILES: tuple[str, ...] = (
    "config.json",
    "model*.safetensors*",
    "tokenizer*",
    "special_tokens_map.json",
)
FILES += ("vocab.*", "merges.txt", "*.model")
CODE = "*.py"


def model_folder(name: str, revision: str = "main", with_code: bool = False) -> Path:
    """The folder `name`, or the hub's model of that name, downloaded if it is not cached."""
    folder = users_path(name)
    if not folder.is_dir():
        if name.startswith((".", "/", "~")):
            raise InputError(f"There is no folder {name}.")
        origin = f"{name} at {revision}"
        folder = copy_of(origin) or _cached(name, revision) or _download(name, revision, FILES)
        if with_code and not any(folder.glob(CODE)):
            folder = _download(name, revision, (*FILES, CODE))
        for file in _files(folder):
            needed(file, origin, file.name)
    if not _is_complete(folder):
        raise InputError(
            f"The model {name} needs a config.json, a tokenizer and weights in model.safetensors. "
            "bench does not read pickled weights; save them again with `save_pretrained`."
        )
    return folder


def folder_digest(folder: Path) -> str:
    return digest([(path.name, file_digest(path)) for path in _files(folder)])


def from_pretrained(kind: str, folder: Path, run_code: bool = False) -> Any:
    """What `transformers.Auto<kind>` makes of the folder. None of its code runs unasked."""
    import transformers

    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    verbosity = transformers.logging.get_verbosity()
    # It would report every head of the pretrained model that goes unused.
    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    has_weights = kind.startswith("Model")
    options = {"use_safetensors": True, "dtype": "float32", "output_loading_info": True}
    try:
        load = getattr(transformers, f"Auto{kind}").from_pretrained
        loaded = load(folder, trust_remote_code=run_code, **(options if has_weights else {}))
    except Exception as error:  # Each format's reader has errors of its own.
        if "trust_remote_code" in str(error):
            raise InputError(
                f"The model in {folder} needs code of its own, which would run with your rights. "
                "To attack it as it is, read that code and then pass --remote-code."
            ) from None
        cause = describe(error).partition("\n")[0][:300]
        raise InputError(f"Could not load the model in {folder}. {cause}") from None
    finally:
        transformers.logging.set_verbosity(verbosity)
    if not has_weights:
        return loaded
    model, report = loaded
    # transformers fills these with random numbers. A bare encoder's pooler is trained afterwards.
    lacking = report["missing_keys"]
    if missing := sorted(key for key in lacking if kind != "Model" or "pooler" not in key):
        raise InputError(
            f"The weights in {folder} do not fit its {type(model).__name__}: {len(missing)} are "
            f"missing, such as {missing[0]}. Use a model of that kind, saved by `save_pretrained`."
        )
    return model


def without_folders(name: str) -> str:
    """A model's name as a record may hold it."""
    return Path(name).name if name.startswith("~") or Path(name).is_absolute() else name


def _files(folder: Path) -> list[Path]:
    found = {path for pattern in (*FILES, CODE) for path in folder.glob(pattern)}
    return sorted(filter(Path.is_file, found))


def _is_complete(folder: Path) -> bool:
    needed = (["config.json"], ["model*.safetensors"], ["tokenizer.json", "vocab.*", "*.model"])
    return all(any(any(folder.glob(name)) for name in names) for names in needed)


def _cached(name: str, revision: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    with suppress(ValueError):
        config = try_to_load_from_cache(name, "config.json", revision=revision)
        if isinstance(config, str):
            folder = Path(config).parent
            damaged = [path for path in _files(folder) if not is_whole(path)]
            for path in damaged:
                cache.discard_damaged(path.resolve())
            return folder if _is_complete(folder) and not damaged else None
    return None


def _download(name: str, revision: str, patterns: Sequence[str]) -> Path:
    from huggingface_hub import snapshot_download

    notice(f"Downloading {name} from the Hugging Face hub.")
    try:
        snapshot_download(
            name, revision=revision, allow_patterns=list(patterns), ignore_patterns="*/*"
        )
    except Exception as error:  # The hub's client raises the errors of whichever HTTP library.
        cause = type(error).__name__
    else:
        if folder := _cached(name, revision):
            return folder
        cause = "it has no whole tokenizer or model.safetensors"
    raise InputError(
        f"Could not download {name} from the Hugging Face hub ({cause}), and it is not cached. "
        "Check the name, and run once with a network, or use `bench prepare` where there is one."
    )
