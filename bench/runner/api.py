"""`bench.run` and `bench.evaluate`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from inspect import signature
from itertools import chain
from typing import Any, ParamSpec

from bench.core.devices import choose_device
from bench.core.errors import InputError
from bench.core.python_files import PREFIX
from bench.core.storage.hub_branches import steady_branches
from bench.data.dataset import Example
from bench.data.frames import referred_to
from bench.data.source import Source
from bench.results.record import Record
from bench.runner.checks import checked
from bench.runner.inputs import Inputs
from bench.runner.measuring import Failure, measure
from bench.runner.plan import Planner
from bench.runner.run import carry_out
from bench.spec.flags import Flags
from bench.spec.lists import labels_of
from bench.victims.function import Predict, as_function

Keywords = ParamSpec("Keywords")
#: The flags that `evaluate` takes.
_EVALUATES = {"attack", "examples", "attack_seed", "synonyms", "threat", "set", "protect", "device"}
_EVALUATES |= {"max_swaps", "max_queries", "max_time", "threshold", "source_label", "target_label"}
_EVALUATES |= {"scores", "name", "batch_size", "rate"}


def _require_named(models: object) -> None:
    for model in models if isinstance(models, list | tuple) else [models]:
        if callable(model) or hasattr(model, "predict"):
            raise InputError(
                f"`model` takes a name such as 'py:model.py:predict', not a {type(model).__name__}."
                " To attack this one as it is, call bench.evaluate(model, texts, labels)."
            )


def _taking(flags_of: Callable[Keywords, Flags]) -> Callable[Keywords, list[Record]]:
    def run(*args: Keywords.args, **keywords: Keywords.kwargs) -> list[Record]:
        """Train, attack, and save a record for each cell. The keywords are `bench run`'s flags.

        `dataset` may also be a DataFrame, or a dict with one for each split.

        Raises `InputError` for bad input, before any training. If a cell fails, the others go on,
        and then a `BenchError` is raised, whose `records` are theirs.
        """
        flags = flags_of(*args, **keywords)
        _require_named(flags.model)
        with referred_to(flags.dataset) as dataset:
            return carry_out(replace(flags, dataset=dataset))

    vars(run)["__signature__"] = signature(flags_of).replace(return_annotation=list[Record])
    return run


run = _taking(Flags)


def evaluate(
    predict: Predict | object,
    texts: Iterable[Example],
    labels: Iterable[object],
    *,
    classes: Sequence[str | int] | None = None,
    seed: int = 0,
    **keywords: Any,
) -> Record:
    """Attack any function from a list of texts to a row of probabilities or logits for each.

    A text may be a (premise, hypothesis) pair. `labels` are the true labels, and `classes` is the
    label of each output column; left out, it is the labels in sorted order. All texts are used
    unless `examples` says otherwise. `device` is for an attack's own model. Nothing is written.
    """
    signature(evaluate).bind(predict, texts, labels, **keywords)
    function, source = as_function(predict, "`predict`"), Source.in_memory(texts, labels)
    keywords["labels"] = None if classes is None else labels_of(classes, "`classes`")
    if keywords.get("examples") is None:
        keywords["examples"] = len(source.split("all"))
    if not keywords.get("name"):
        keywords["name"] = str(getattr(predict, "__name__", type(predict).__name__))
    # The data and the function are handed over, so these two name no file.
    flags = Flags(dataset=f"memory/{source.name}", model=PREFIX, seed=seed, **keywords)
    inputs = Inputs(choose_device(flags.device), {"data": source, "function": function})
    planner = Planner(flags, inputs)
    specs = [*chain(*planner.specs())]
    if len(specs) > 1 or planner.left_out:
        raise InputError(
            "`evaluate` gives one record: it takes one attack, threat and seed, and no sweep."
        )
    with steady_branches():
        (result,) = measure([[checked(planner.cell(specs[0]))]])
    if isinstance(result, Failure):
        raise result.error
    return result


*_own, _ = signature(evaluate).parameters.values()
_shared = [one for name, one in signature(Flags).parameters.items() if name in _EVALUATES]
vars(evaluate)["__signature__"] = signature(evaluate).replace(parameters=[*_own, *_shared])
