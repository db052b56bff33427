"""A caller's `transformers` model or pipeline. bench works on a copy, so theirs stays as it is."""

import hashlib
import sys
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from bench.core.devices import full_precision
from bench.core.digests import digest
from bench.core.errors import InputError, describe
from bench.core.held import held
from bench.core.progress import notice
from bench.core.python_files import PREFIX
from bench.core.storage.hub_models import CONFIG, has_tokenizer
from bench.core.storage.pretrained import from_pretrained
from bench.victims.transformer import NO_LIMIT, TRIAL_TEXTS

_WRAP_IT = (
    "Give a function from a list of texts to a row of scores for each, with "
    "set={'py.costly': True}."
)
_ZERO_SHOT = (
    " For this one: lambda texts: [dict(zip(one['labels'], one['scores'])) for one in "
    "pipeline(texts, candidate_labels=[...])]"
)
_ONE_LABEL, _EACH_LABEL = "single_label_classification", "multi_label_classification"


class OnlyCallable(Exception):
    """Says why a model cannot be read as `hf:` reads one."""


class Transformer(NamedTuple):
    network: Any
    tokenizer: Any
    checksum: str


def is_in_memory(place: str | None) -> bool:
    """Of --model."""
    return place == PREFIX or held(place) is not None


def _is_a(thing: object, name: str) -> bool:
    """Without importing transformers, which takes seconds."""
    bases = type(thing).__mro__ if "transformers" in sys.modules else ()
    return any(b.__name__ == name and b.__module__.startswith("transformers.") for b in bases)


def is_pipeline(model: object) -> bool:
    return _is_a(model, "Pipeline")


def is_tokenizer(thing: object) -> bool:
    return _is_a(thing, "PreTrainedTokenizerBase")


def name_of(model: Any) -> str:
    """On the board: without folders."""
    inner = _unwrapped(model.model if is_pipeline(model) else model)
    if isinstance(inner, nn.Module) and (name := str(getattr(inner, "name_or_path", ""))):
        is_on_the_hub = name[0].isalnum() and name.count("/") < 2 and not {*name} & {*":\\"}
        return name if is_on_the_hub else Path(name).resolve().name or type(inner).__name__
    return str(getattr(model, "__name__", type(model).__name__))


def of_model(model: Any, tokenizer: Any) -> Transformer | None:
    """None, if it is no model of `transformers`, or reads texts by a method of its own."""
    network = _unwrapped(model)
    is_transformer = _is_a(network, "PreTrainedModel") or hasattr(network, "get_base_model")
    if tokenizer is None:
        if not is_transformer or any(hasattr(model, one) for one in ("predict", "predict_proba")):
            return None
        tokenizer = _own_tokenizer(network)
    if not is_transformer:
        kind = type(model).__name__
        raise InputError(f"A tokenizer goes with a `transformers` model, not a {kind}. {_WRAP_IT}")
    if not is_tokenizer(tokenizer):
        kind = type(tokenizer).__name__
        raise InputError(f"The tokenizer is a {kind}. Give one from transformers.AutoTokenizer.")
    try:
        return _tried(*_copies(network, tokenizer))
    except OnlyCallable as why:
        raise InputError(f"bench cannot read this model itself, since {why}. {_WRAP_IT}") from None


def of_pipeline(pipeline: Any, has_threshold: bool) -> Transformer:
    """Its model, set to read and to score texts as the pipeline does."""
    kind = type(pipeline)
    if not kind.__module__.startswith("transformers."):
        raise OnlyCallable(f"{kind.__name__} has code of its own")
    if kind.__name__ != "TextClassificationPipeline":
        how = _ZERO_SHOT if kind.__name__ == "ZeroShotClassificationPipeline" else ""
        raise InputError(f"A {kind.__name__} is no text classifier as it is. {_WRAP_IT}{how}")
    problem, limit = _problem_of(pipeline, has_threshold), _limit_of(pipeline)
    network, tokenizer = _copies(_unwrapped(pipeline.model), pipeline.tokenizer)
    network.config.problem_type = problem
    tokenizer.model_max_length = limit
    return _tried(network, tokenizer)


def _problem_of(pipeline: Any, has_threshold: bool) -> str:
    config = pipeline.model.config
    is_alone = config.num_labels == 1 or config.problem_type == _EACH_LABEL
    usual = "none" if config.problem_type == "regression" else "sigmoid" if is_alone else "softmax"
    applied = getattr(pipeline._postprocess_params.get("function_to_apply"), "value", usual)
    if applied == "sigmoid" and (has_threshold or config.num_labels == 1):
        return _EACH_LABEL
    if applied == "sigmoid":
        raise OnlyCallable("each of its labels has its own probability, and no threshold names one")
    if config.num_labels > 1 and (applied == "softmax" or usual == "softmax"):
        return _ONE_LABEL
    raise OnlyCallable("its scores are no probabilities of classes")


def _limit_of(pipeline: Any) -> int:
    """The most pieces that it gives its model."""
    asked = dict(pipeline._preprocess_params)
    cuts, pads, most = (asked.pop(name, None) for name in ("truncation", "padding", "max_length"))
    if cuts not in (None, False, True, "longest_first", "do_not_truncate"):
        asked["truncation"] = cuts
    if pads == "max_length":  # Alone in its pass, a text gets no padding otherwise.
        asked["padding"] = pads
    if asked:
        raise OnlyCallable(f"it gives its tokenizer {min(asked)}={asked[min(asked)]!r}")
    if cuts in (True, "longest_first") or (cuts is None and most and not pads):
        return int(most or pipeline.tokenizer.model_max_length)
    return NO_LIMIT


def _unwrapped(model: Any) -> Any:
    """Out of `torch.compile`, and out of what spreads it over devices."""
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return _unwrapped(model.module)
    inner = model._modules.get("_orig_mod") if isinstance(model, nn.Module) else None
    return model if inner is None else _unwrapped(inner)


def _own_tokenizer(network: Any) -> Any:
    """Only from the very files that the model was loaded from, so nothing is downloaded."""
    from huggingface_hub import try_to_load_from_cache

    name, folder = str(getattr(network, "name_or_path", "")), None
    if name and Path(name).is_dir():
        folder = Path(name)
    elif name:
        try:
            config = try_to_load_from_cache(name, CONFIG)
        except ValueError:  # It is no name on the hub.
            config = None
        folder = Path(config).parent if isinstance(config, str) else None
    if folder is None or not has_tokenizer(folder):
        raise InputError(
            "A `transformers` model needs its tokenizer. Give the pair (model, tokenizer) in the "
            "place of the model."
        )
    notice(f"Using the tokenizer of {name}. If the model has another, give (model, tokenizer).")
    return from_pretrained("Tokenizer", folder)


def _copies(network: Any, tokenizer: Any) -> tuple[Any, Any]:
    """In float32, as `hf:` loads a model. Weights that are so already share their memory."""
    if hasattr(network, "get_base_model"):  # PEFT's adapters sit inside the base's layers.
        settings = network.active_peft_config
        if settings.is_prompt_learning or settings.peft_type == "XLORA":
            raise OnlyCallable("its adapter works outside the layers of its base")
        network = network.get_base_model()
    modules, weights = list(network.modules()), list(network.parameters())
    is_packed = any("quantized" in type(one).__module__ for one in modules)
    is_plain = all(type(one) is nn.Parameter and one.is_floating_point() for one in weights)
    if is_packed or not is_plain or getattr(network, "is_quantized", False):
        raise OnlyCallable("its weights are quantised or sharded")
    if any(hasattr(one, "_hf_hook") for one in modules) or any(one.is_meta for one in weights):
        raise OnlyCallable("its weights are spread over devices")
    if others := sorted({str(one.dtype).removeprefix("torch.") for one in weights} - {"float32"}):
        notice(f"The model has {others[0]} weights. It is measured on a copy of them in float32.")
    copies: dict[int, Any] = {id(w): nn.Parameter(w.detach().float(), False) for w in weights}
    # Results that a module has kept from a pass, which deepcopy refuses.
    kept = (one for module in modules for one in vars(module).values() if isinstance(one, Tensor))
    copies |= {id(one): one.detach().clone() for one in kept if not one.is_leaf}
    try:
        network, tokenizer = deepcopy(network, copies), deepcopy(tokenizer)
    except Exception as error:
        raise OnlyCallable(f"it cannot be copied ({describe(error)})") from None
    if "_original_forward" in vars(network):  # A Trainer has left it in mixed precision.
        network.forward = network._original_forward
    network.config.return_dict = True
    return network.float().eval(), tokenizer


def _tried(network: Any, tokenizer: Any) -> Transformer:
    """Its checksum covers its answer to a text, since a hook or an adapter's state is no weight."""
    kind, classes = type(network).__name__, network.config.num_labels
    rows = getattr(network.config.get_text_config(), "vocab_size", None) or NO_LIMIT
    if getattr(tokenizer, "vocab_size", 0) > rows:
        raise InputError(
            f"The tokenizer has {tokenizer.vocab_size:,} pieces, and the model only {rows:,}. "
            "Give the tokenizer that the model was trained with."
        )
    try:
        with torch.no_grad(), full_precision():
            encoded = tokenizer(TRIAL_TEXTS[1], truncation=True, max_length=16, return_tensors="pt")
            logits = getattr(network(**encoded.to(network.device)), "logits", None)
    except Exception as error:
        raise OnlyCallable(f"it fails on what its tokenizer gives ({describe(error)})") from None
    if logits is None or logits.shape != (1, classes):
        raise OnlyCallable(f"a {kind} gives no `logits` for a text, as a sequence classifier does")
    weights = hashlib.sha256()
    for name, one in (*network.named_parameters(), *network.named_buffers()):
        weights.update(name.encode())
        weights.update(one.cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    pieces = tokenizer.backend_tokenizer.to_str() if tokenizer.is_fast else tokenizer.get_vocab()
    reading = pieces, min(tokenizer.model_max_length, NO_LIMIT), tokenizer.truncation_side
    answer = (logits[0].cpu().double().round(decimals=3) + 0.0).tolist()
    head = [str(network.config.id2label[n]) for n in range(classes)], network.config.problem_type
    return Transformer(network, tokenizer, digest(weights.hexdigest(), reading, head, answer))
