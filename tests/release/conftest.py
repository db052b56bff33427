import shutil
from pathlib import Path

import pytest

from bench import registry

RELEASE = Path(__file__).parent / "803803e"


@pytest.fixture
def release(tmp_path, monkeypatch):
    """Work in a copy of all that release 803803e stored, with its cache."""
    shutil.copytree(RELEASE, tmp_path, dirs_exist_ok=True)
    monkeypatch.setattr(registry, "_admitted", {})
    return tmp_path
