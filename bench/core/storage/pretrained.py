"""Pretrained transformers, from the Hugging Face hub or a folder."""

import re
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from bench.core.digests import digest, file_digest
from bench.core.errors import InputError, describe
from bench.core.files import users_path
from bench.core.storage import hub_models
from bench.core.storage.hub_branches import Revision, is_commit
from bench.core.storage.hub_models import ADAPTER_CONFIG, CODE, has_tokenizer, settings_in

_SENTENCEPIECE = ("sentencepiece", "google.protobuf")
EXTRA = "Install the extra `hub`, as `pip install '.[hub]'` does in bench's folder."


def model_folder(name: str, revision: str = "main", with_code: bool = False) -> Path:
    """The folder `name`, or the hub's model `NAME` or `NAME@REVISION`, downloaded if need be."""
    folder = users_path(name)
    if not folder.is_dir():
        if name.startswith((".", "/", "~")):
            raise InputError(f"There is no folder {name}.")
        repo, _, pinned = name.partition("@")
        folder = hub_models.folder_at(Revision(repo, pinned or revision), with_code)
    if lack := hub_models.lack_in(folder):
        raise InputError(f"The model {name} {lack}")
    return folder


def revision_of(name: str, folder: Path) -> str | None:
    """The hub's commit that `model_folder(name)` came from, where that is known."""
    if users_path(name).is_dir():
        return None
    repo, _, pinned = name.partition("@")
    return folder.name if is_commit(folder.name) else Revision(repo, pinned or "main").commit


def folder_digest(folder: Path, with_code: bool = False) -> str:
    """Of every file that loading reads. A model's own code may read any."""
    # No classifier reads a chat template, and a prompt is checksummed as it is rendered.
    files = set(filter(Path.is_file, hub_models.files_read(folder))) - {
        folder / hub_models.CHAT_TEMPLATE
    }
    if with_code and any(folder.glob(CODE)):
        inside = (path for path in folder.rglob("*") if path.is_file())
        hidden = re.compile(r"(^|/)(\.|__pycache__)")
        files |= {path for path in inside if not hidden.search(path.relative_to(folder).as_posix())}
    own = [(path.relative_to(folder).as_posix(), file_digest(path)) for path in sorted(files)]
    base = base_of(folder, with_code)
    return digest(own, *([folder_digest(base, with_code)] if base else []))


def base_of(folder: Path, with_code: bool = False) -> Path | None:
    """Of an adapter, such as LoRA: the folder of the model that it changes."""
    if not (folder / ADAPTER_CONFIG).is_file():
        return None
    if not _is_installed("peft"):
        raise InputError(f"{folder} holds an adapter, such as LoRA, which needs peft. {EXTRA}")
    settings = settings_in(folder / ADAPTER_CONFIG)
    if not (name := settings.get("base_model_name_or_path")):
        raise InputError(f"{folder / ADAPTER_CONFIG} needs a base_model_name_or_path. Add it.")
    base = model_folder(str(name), settings.get("revision") or "main", with_code)
    if (base / ADAPTER_CONFIG).is_file():
        raise InputError(f"The base of {folder} is an adapter too. Merge it into its own base.")
    return base


def load_classifier(folder: Path, run_code: bool = False) -> tuple[Any, Any]:
    """A sequence classifier and its tokenizer. An adapter is put on its base."""
    kind = "ModelForSequenceClassification"
    if (base := base_of(folder, run_code)) is None:
        network = from_pretrained(kind, folder, run_code)
        return network, from_pretrained("Tokenizer", folder, run_code)
    from peft import PeftModel
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    has_config = (folder / hub_models.CONFIG).is_file()
    config = from_pretrained("Config", folder if has_config else base, run_code)
    tokenizer = from_pretrained("Tokenizer", folder if has_tokenizer(folder) else base, run_code)
    try:
        saved = load_file(folder / hub_models.ADAPTER_WEIGHTS)
        own = {name.removeprefix("base_model.model."): t for name, t in saved.items()}
        heads = ("classifier.out_proj", "classification_head.out_proj", "classifier", "score")
        if sizes := [len(own[f"{head}.weight"]) for head in heads if f"{head}.weight" in own]:
            config.num_labels = sizes[0]
        network = _load(kind, base, run_code, set(own), config=config)
        return PeftModel.from_pretrained(network, folder).get_base_model(), tokenizer
    except (SafetensorError, RuntimeError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"Could not load the adapter in {folder}. {_first_line(error)}") from None


def load_language_model(folder: Path, run_code: bool = False) -> tuple[Any, Any]:
    """A causal or sequence-to-sequence model, and its tokenizer."""
    if base_of(folder, run_code):
        raise InputError(f"{folder} holds an adapter. Merge it into its base, and name the result.")
    config = from_pretrained("Config", folder, run_code)
    kinds = config.architectures or []
    if any(kind.endswith(("Classification", "MaskedLM")) for kind in kinds):
        raise InputError(
            f"The model is a {kinds[0]}, which writes no text, so it takes no prompt. Name a "
            "classifier as hf:OWNER/NAME."
        )
    kind = "ModelForSeq2SeqLM" if config.is_encoder_decoder else "ModelForCausalLM"
    return from_pretrained(kind, folder, run_code), from_pretrained("Tokenizer", folder, run_code)


def from_pretrained(kind: str, folder: Path, run_code: bool = False) -> Any:
    """What `transformers.Auto<kind>` makes of the folder. None of its code runs unasked."""
    only_pieces = any(folder.glob("*.model")) and not (folder / "tokenizer.json").is_file()
    if kind == "Tokenizer" and only_pieces and not all(map(_is_installed, _SENTENCEPIECE)):
        raise InputError(f"The tokenizer in {folder} needs SentencePiece and protobuf. {EXTRA}")
    return _load(kind, folder, run_code, set())


def _load(kind: str, folder: Path, run_code: bool, supplied: set[str], **more: Any) -> Any:
    """`supplied` names weights that an adapter will replace."""
    import transformers

    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    verbosity = transformers.logging.get_verbosity()
    # It would report every head of the pretrained model that goes unused.
    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    has_weights = kind.startswith("Model")
    options = {"use_safetensors": True, "dtype": "float32", "output_loading_info": True}
    options |= more | {"ignore_mismatched_sizes": bool(supplied)}
    try:
        load = getattr(transformers, f"Auto{kind}").from_pretrained
        loaded = load(folder, trust_remote_code=run_code, **(options if has_weights else {}))
    except Exception as error:  # Each format's reader has errors of its own.
        if "trust_remote_code" in str(error):
            raise InputError(
                f"The model in {folder} needs code of its own, which would run with your rights. "
                "To attack it as it is, read that code and then pass --remote-code."
            ) from None
        raise InputError(f"Could not load the model in {folder}. {_first_line(error)}") from None
    finally:
        transformers.logging.set_verbosity(verbosity)
    if not has_weights:
        return loaded
    model, report = loaded
    # transformers fills these with random numbers. A bare encoder's pooler is trained afterwards.
    lacking = {*report["missing_keys"], *(one[0] for one in report["mismatched_keys"])}
    lacking -= supplied
    if missing := sorted(key for key in lacking if kind != "Model" or "pooler" not in key):
        raise InputError(
            f"The weights in {folder} do not fit its {type(model).__name__}: {len(missing)} are "
            f"missing, such as {missing[0]}. Use a model of that kind, saved by `save_pretrained`."
        )
    return model


def without_folders(name: str) -> str:
    """A model's name as a record may hold it."""
    return Path(name).name if name.startswith("~") or Path(name).is_absolute() else name


def served_name(model: str) -> str:
    """A server's name for a model, as a record may hold it. llama.cpp's is a path."""
    is_path = re.search(
        r"^[/.~]|^\w:/|^file:|/.*/|\\|\.(gguf|bin|safetensors|llamafile)$", model, re.I
    )
    return re.split(r"[/\\]", model.rstrip("/\\"))[-1] if is_path else model


def _is_installed(module: str) -> bool:
    with suppress(ModuleNotFoundError):
        return find_spec(module) is not None
    return False


def _first_line(error: BaseException) -> str:
    return describe(error).partition("\n")[0][:300]
