"""`bench export`."""

from pathlib import Path

import torch

from bench.core.errors import InputError
from bench.core.files import require_writable, write_atomically, writing
from bench.results.board import as_file
from bench.results.record import Record
from bench.runner.cell import Cell
from bench.runner.exports.users import how_to_use, is_on_the_hub, table_of_the_wrappers
from bench.runner.inputs import Inputs
from bench.runner.opening import OpenSystem, TrainedModel, open_system, wrappers_of
from bench.runner.stored import with_weights
from bench.spec.flags import RECORD, WEIGHTS
from bench.spec.parts import External
from bench.victims.word_victim import WordVictim

HUB_FOLDER = "huggingface"
LOSS = (
    "{folder} holds the network alone. It lacks {what}, so the record's figures hold only under "
    "bench.load."
)


def export(record: Record, folder: Path) -> list[str]:
    """A folder that opens on another machine. Gives notes for the user."""
    require_writable(folder, "folder", "Name another.")
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty. Name a new folder, so that nothing is lost.")
    cell = Cell(with_weights(record), Inputs(torch.device("cpu")))
    if isinstance(record.spec.system.source, External):
        # So that a folder that cannot open is refused.
        wrappers_of(cell, table_of_the_wrappers(record, cell))
        notes = [
            f"It holds {record.defense.name} and its settings, and not your model. "
            + how_to_use(cell)
        ]
        if is_on_the_hub(record):
            notes[0] += " Without that, `predict(texts)` uses the hub's copy."
    else:
        notes = _write_weights(open_system(cell), record, folder)
    write_atomically(folder / RECORD, as_file(record.to_dict(unset=False)))
    return notes


def _write_weights(opened: OpenSystem, record: Record, folder: Path) -> list[str]:
    trained = opened.model
    assert isinstance(trained, TrainedModel)
    notes = []
    if save := getattr(trained.defense.model, "save_for_hub", None):
        with writing(folder):
            lacks = [*filter(None, [save(folder / HUB_FOLDER)])]
        notes.append(f"{folder / HUB_FOLDER} has it in the format of the Hugging Face hub.")
        if type(opened.victim) is not WordVictim or opened.victim.vectors is not None:
            own = "does when it predicts, such as an ensemble of random draws"
            lacks.insert(0, f"what {record.defense.name} {own}")
        if lacks:
            notes.append(LOSS.format(folder=HUB_FOLDER, what=", and ".join(lacks)))
            write_atomically(folder / HUB_FOLDER / "README.md", f"{notes[-1]}\n".encode())
    trained.checkpoint.write(folder / WEIGHTS)
    return notes
