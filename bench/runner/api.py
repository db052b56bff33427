"""`bench.run` and `bench.evaluate`."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from bench.core.devices import choose_device, device_name
from bench.core.errors import InputError
from bench.core.progress import notice
from bench.models.function import Predict
from bench.records.board import Board
from bench.records.record import Record
from bench.runner.measure import measure
from bench.runner.plan import UsersModel, expand, open_models, plan
from bench.runner.source import Source
from bench.runner.spec import (
    DEFAULTS,
    Names,
    Overrides,
    Spec,
    SynonymSource,
    listed,
)


def run(
    *,
    dataset: Names = DEFAULTS["dataset"],
    model: Names = DEFAULTS["model"],
    defense: Names = DEFAULTS["defense"],
    attack: Names | None = None,
    examples: int | None = None,
    seed: int | str | Sequence[int] = 0,
    split: str | None = None,
    synonyms: SynonymSource | None = None,
    vectors: str = DEFAULTS["vectors"],
    max_swaps: int | str | None = None,
    max_queries: int | None = None,
    set: Overrides | None = None,
    labels: str | Sequence[str | int] | None = None,
    name: str | None = None,
    device: str = "auto",
    board: str | Path | None = None,
) -> list[Record]:
    """Train, attack, and save a record for each cell. The keywords are the flags of `bench run`.

    Raises `InputError` for bad input, before any training.
    """
    spec = Spec.parse(
        examples=examples,
        seed=seed,
        split=split,
        synonyms=synonyms,
        vectors=vectors,
        max_swaps=max_swaps,
        max_queries=max_queries,
        overrides=set,
    )
    chosen_device, store = choose_device(device), Board(board)
    store.require_writable()
    jobs = plan(
        spec,
        [Source.open(reference, spec.overrides) for reference in expand("dataset", dataset)],
        open_models(model, None if labels is None else listed("--labels", labels), name),
        expand("defense", defense),
        [] if attack is None else expand("attack", attack),
        chosen_device,
    )
    notice(f"Device: {device_name(chosen_device)}")
    records = []
    for job in jobs:
        for record in measure(job):
            notice(f"Saved {store.save(record)}")
            records.append(record)
    return records


def evaluate(
    predict: Predict,
    texts: Iterable[str],
    labels: Iterable[object],
    *,
    attack: str | None = None,
    classes: Sequence[str | int] | None = None,
    examples: int | None = None,
    seed: int = 0,
    synonyms: SynonymSource | None = None,
    max_swaps: int | str | None = None,
    max_queries: int | None = None,
    set: Overrides | None = None,
    name: str | None = None,
) -> Record:
    """Attack any function from a list of texts to a row of probabilities or logits for each.

    `labels` are the texts' true labels, and `classes` is the label of each output column; left
    out, it is the labels in sorted order. All texts are used unless `examples` says otherwise.
    No record is written, and nothing about the function is cached.
    """
    if not callable(predict):
        raise InputError("`predict` must be a function from a list of texts to rows of scores.")
    if isinstance(texts, str):
        raise InputError("`texts` must be a list of texts, not one text.")
    texts = list(texts)
    source = Source.in_memory(texts, [_plain(label) for label in labels])
    spec = Spec.parse(
        examples=len(texts) if examples is None else examples,
        seed=seed,
        synonyms=synonyms,
        max_swaps=max_swaps,
        max_queries=max_queries,
        overrides=set,
    )
    attacks = [] if attack is None else expand("attack", attack)
    if len(attacks) > 1 or len(spec.seeds) > 1:
        raise InputError("`evaluate` returns one record, so it takes one attack and one seed.")
    model = UsersModel(
        name or getattr(predict, "__name__", type(predict).__name__),
        predict,
        None if classes is None else listed("`classes`", classes),
    )
    (job,) = plan(spec, [source], [model], [DEFAULTS["defense"]], attacks, choose_device("cpu"))
    (record,) = measure(job)
    return record


def _plain(label: object) -> object:
    """The Python value of an element of an array or a tensor."""
    return label.item() if hasattr(label, "item") else label
