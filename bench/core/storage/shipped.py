"""The weights of entries that ship in the package. `scripts/ship_entries.py` writes them."""

from pathlib import Path

FOLDER = Path(__file__).with_name("entries")


def shipped_weights(checkpoint: str | None) -> Path | None:
    """The file holds no synonym table, which is fetched by its name as for any run."""
    path = FOLDER / f"{checkpoint}.safetensors"
    return path if path.is_file() else None
