"""A caller's model and data in memory get names, since flags and specs hold nothing else."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from bench.core.errors import InputError
from bench.core.held import holding
from bench.core.progress import notice
from bench.core.python_files import PREFIX
from bench.data.files.columns import Columns
from bench.data.frames import referred_to
from bench.data.source import Source
from bench.spec.flags import Flags
from bench.spec.lists import as_mapping
from bench.victims.adapters import in_memory
from bench.victims.adapters.hub import Classifier
from bench.victims.function import as_function


def is_named(given: object) -> bool:
    """Whether it is what a command line could have given."""
    each = given if isinstance(given, list | tuple) else [given]
    return all(one is None or isinstance(one, str | os.PathLike) for one in each)


@contextmanager
def handed_over(
    flags: Flags, labels: Iterable[object] | None = None, tokenizer: Any = None
) -> Iterator[Flags]:
    """The same flags with only names in them. With `labels`, their `dataset` is a list of texts."""
    with _data(flags, labels) as dataset, _model(flags, tokenizer) as named:
        yield replace(named, dataset=dataset)


@contextmanager
def _data(flags: Flags, labels: Iterable[object] | None) -> Iterator[Any]:
    data: Any = flags.dataset
    if labels is None:
        if _are_texts(data):
            raise InputError(
                "These texts have no labels. Give those too, or a DataFrame with a column of each."
            )
        with referred_to(data) as dataset:
            yield dataset
        return
    if isinstance(labels, str) or hasattr(data, "columns"):
        raise InputError(
            f"Give a list of texts and a list of labels, not a {type(data).__name__} and a "
            f"{type(labels).__name__}. A DataFrame goes alone, with label_column= if need be."
        )
    if columns := sorted(flags.given().keys() & Columns._fields):
        raise InputError(f"{columns[0]}= is for a DataFrame, and not for texts and labels.")
    with holding(Source.in_memory(data, labels)) as name:
        yield name


def _are_texts(data: Any) -> bool:
    """And not a table, nor the names of data sets."""
    if isinstance(data, list | tuple) and data and all(isinstance(one, str) for one in data):
        return " " in data[0].strip() and not os.path.lexists(data[0])
    return getattr(data, "ndim", None) == 1 or isinstance(data, Iterator)


@contextmanager
def _model(flags: Flags, tokenizer: Any) -> Iterator[Flags]:
    model: Any = flags.model
    if is_named(model):
        if tokenizer is not None:
            raise InputError("tokenizer= is for a `transformers` model in memory. Leave it out.")
        yield flags
        return
    if isinstance(model, list | tuple):
        if len(model) == 2 and tokenizer is None and in_memory.is_tokenizer(model[1]):
            model, tokenizer = model
        elif len(model) == 1:
            (model,) = model
        else:
            raise InputError(
                "Give one model in memory at a time, or a (model, tokenizer) pair. To compare "
                "several, call this for each, with its own name=."
            )
    if isinstance(model, type):
        raise InputError(f"{model.__name__} is a class. Give a model that was made and fitted.")
    if flags.workers is not None or flags.scheduler is not None:
        raise InputError(
            "A model in memory cannot go to a cluster. Leave out workers or scheduler."
        )
    flags = replace(flags, name=flags.name or in_memory.name_of(model))
    opened: object = _transformer(model, tokenizer, flags)
    prefix = Classifier.prefix if opened else PREFIX
    if not opened and in_memory.is_pipeline(model):
        flags = replace(flags, set={"py.costly": True} | as_mapping(flags.set or {}))
    with holding(opened or as_function(model, f"`{flags.name}`"), prefix) as place:
        yield replace(flags, model=place)


def _transformer(model: Any, tokenizer: Any, flags: Flags) -> in_memory.Transformer | None:
    """None, if it is to be called as a function."""
    if not in_memory.is_pipeline(model):
        return in_memory.of_model(model, tokenizer)
    if tokenizer is not None:
        raise InputError("A pipeline has its own tokenizer. Leave out tokenizer=.")
    for_functions = flags.given().keys() & {"scores", "batch_size", "rate"}
    for_functions |= {name for name in as_mapping(flags.set or {}) if name.startswith("py.")}
    try:
        if for_functions:
            raise in_memory.OnlyCallable(f"{min(for_functions)} is given")
        return in_memory.of_pipeline(model, flags.threshold is not None)
    except in_memory.OnlyCallable as why:
        notice(f"The pipeline is attacked as a function, without its gradients, since {why}.")
        return None
