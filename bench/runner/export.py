"""`bench export`: a folder that `bench.load` opens on another machine."""

import json
from pathlib import Path

import torch

from bench.core.errors import InputError
from bench.core.files import require_writable, write_atomically, writing
from bench.models.word_victim import WordVictim
from bench.records.record import Record
from bench.runner.loading import RECORD, WEIGHTS, checkpoint_of, deployed, rebuilt

HUB_FOLDER = "huggingface"
LOSS = (
    "{folder} holds the network alone. It lacks what {defense} does when it predicts, such as an "
    "ensemble of random draws, so the record's figures hold only under bench.load."
)


def export(record: Record, folder: Path) -> list[str]:
    """Gives notes for the user."""
    require_writable(folder, "folder", "Name another.")
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty. Name a new folder, so that nothing is lost.")
    checkpoint, notes = checkpoint_of(record), []
    defense = rebuilt(record, checkpoint, torch.device("cpu"))
    if save := getattr(defense.model, "save_for_hub", None):
        with writing(folder):
            save(folder / HUB_FOLDER)
        notes.append(f"{folder / HUB_FOLDER} has it in the format of the Hugging Face hub.")
        victim = deployed(record, defense, checkpoint)
        if type(victim) is not WordVictim or victim.vectors is not None:
            loss = LOSS.format(folder=HUB_FOLDER, defense=record.defense.name)
            write_atomically(folder / HUB_FOLDER / "README.md", f"{loss}\n".encode())
            notes.append(loss)
    checkpoint.write(folder / WEIGHTS)
    write_atomically(folder / RECORD, json.dumps(record.to_dict(), indent=2).encode())
    return notes
