import shutil
from pathlib import Path

import pytest

from bench.core import registry

HERE = Path(__file__).parent


@pytest.fixture
def release(request, tmp_path, monkeypatch):
    """Work in a copy of all that the test file's release stored, with its cache."""
    shutil.copytree(
        HERE / getattr(request.module, "RELEASE", "803803e"), tmp_path, dirs_exist_ok=True
    )
    monkeypatch.setattr(registry, "_admitted", {})
    return tmp_path
