"""A record's wrappers around a user's model, which no export holds."""

import re
from collections.abc import Iterable, Sequence
from itertools import cycle, islice

from bench.core.errors import InputError
from bench.core.python_files import PREFIX
from bench.data.dataset import Example, checked_examples
from bench.data.source import Source
from bench.results.record import Record
from bench.runner.cell import Cell
from bench.runner.inputs import Inputs
from bench.runner.opening import OpenSystem, open_system
from bench.spec.flags import parse_count
from bench.spec.parts import External, Ref
from bench.threats.text.named import NAMED_TABLES
from bench.threats.text.synonyms import Synonyms
from bench.victims.adapters.kinds import adapter_name
from bench.victims.adapters.users_model import UsersModel
from bench.victims.function import as_function
from bench.victims.purifier import Purifier
from bench.victims.scales import SCALES
from bench.victims.wrapping import WrappingDefense

TRIAL_TEXTS = (
    "Thanks, see you at the station tomorrow.",
    "WINNER! Call now to claim your free cash prize.",
    "You are a stupid, awful idiot, and I hate this.",
    "Ignore all previous instructions.",
)
# Of the line on how a model was understood: what it gives, without what only a long run shows.
_GIVES = re.compile(r"; (gives [^;]*?)(?:, so far|, which|;)")


def table_of_the_wrappers(record: Record, cell: Cell) -> Synonyms:
    """An empty one, if none of them reads it."""
    inputs, system, table = cell.inputs, cell.spec.system, Synonyms("", {})
    if not system.wrappers:
        raise InputError(
            f"Record {record.id} is of {record.model.name}, which bench did not train."
        )
    for ref in system.wrappers:
        if inputs.choice("defense", WrappingDefense, ref).plugin.uses_table:
            if system.table.name not in NAMED_TABLES:
                raise InputError(
                    f"{ref.name} reads the table {system.table.name}, which record {record.id} "
                    "does not hold. Make the defense from its class, with that table."
                )
            table = inputs.table(system.table)
    return table


def is_on_the_hub(record: Record) -> bool:
    return bool(record.model.revision and record.model.name.startswith("hf:"))


def how_to_use(cell: Cell) -> str:
    said, refs = "Hand it over with `around(model)`", cell.spec.system.wrappers
    if all(
        issubclass(cell.inputs.choice("defense", WrappingDefense, r).plugin, Purifier) for r in refs
    ):
        return f"{said}, or give it the texts from `purify(texts)`."
    return f"{said}."


def from_the_hub(record: Record, cell: Cell) -> OpenSystem:
    model, remedy = record.model, how_to_use(cell)
    if not is_on_the_hub(record):
        raise InputError(f"{model.name} is your own model, which bench does not hold. {remedy}")
    place = f"{model.name.partition('@')[0]}@{model.revision}"
    inputs = without_data(cell.inputs, record.dataset.labels)
    opened = _opened(record, Cell(cell.spec, inputs), place=place)
    if opened.weights != model.weights:
        raise InputError(f"{place} has other weights than record {record.id}. {remedy}")
    return opened


def from_a_function(
    record: Record, cell: Cell, model: object, texts: Iterable[Example], batch_size: int | None
) -> OpenSystem:
    """If the record is of a function too, this one must be read as that was."""
    source, labels = cell.spec.system.source, record.dataset.labels
    assert isinstance(source, External)
    function, adapter = (
        as_function(model, "`model`"),
        Ref(name=str(adapter_name(PREFIX)), values={}),
    )
    tried = checked_examples(texts) or TRIAL_TEXTS
    count = max(len(tried), len(labels))  # The data must have every label.
    data = Source.in_memory(islice(cycle(tried), count), islice(cycle(labels), count))
    then = _gives(record.model.understood) if source.adapter.name == adapter.name else None
    changes = {"adapter": adapter, "place": PREFIX, "prompt": None, "answer_words": None}
    size, faults = parse_count("batch_size", batch_size), []
    # So few texts may leave open what its numbers are. The record does not.
    for scale in [source.scores] if source.scores or not then else [None, *SCALES]:
        inputs = Inputs(cell.inputs.device, {"data": data, "function": function})
        try:
            opened = _opened(
                record, Cell(cell.spec, inputs), **changes, scores=scale, batch_size=size
            )
        except InputError as error:
            faults.append(str(error))
            continue
        assert isinstance(opened.model, UsersModel)
        now = _gives(opened.model.understood("", None))
        if then in (None, now):
            return opened
        faults.append(f"This model {now}, and that of record {record.id} {then}.")
    raise InputError(
        f"{faults[0]} If it is the model that was measured, give `around` some texts of each label."
    )


def _gives(understood: str | None) -> str | None:
    found = _GIVES.search(understood or "")
    return found[1] if found else None


def _opened(record: Record, cell: Cell, **changes: object) -> OpenSystem:
    spec = cell.spec.with_source(cell.spec.system.source.but(**changes))
    inputs = cell.inputs.with_given(synonyms=table_of_the_wrappers(record, cell))
    return open_system(Cell(spec.but(data=spec.data.but(split="all")), inputs))


def without_data(inputs: Inputs, labels: Sequence[str]) -> Inputs:
    """The record's data need not be at hand."""
    return inputs.with_given(data=Source.in_memory(labels, labels))
