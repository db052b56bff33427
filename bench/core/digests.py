"""Checksums of values and files."""

import hashlib
import json
from pathlib import Path
from typing import Any


def digest(*values: Any) -> str:
    """The SHA-256 of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def text_digest(text: str) -> str:
    """What a stored outcome keeps in place of its text."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]
