import json
from pathlib import Path

import pytest

from bench.contracts import toy
from bench.victims.adapters import client


@pytest.fixture
def data(monkeypatch):
    """Keywords of `bench.run` for a few reviews. Back-off is a hundred times as short."""
    monkeypatch.setattr(client, "FIRST_WAIT", 0.005)
    toy.write_csv(Path("reviews.csv"), toy.reviews(12))
    Path("table.json").write_text(json.dumps(toy.TABLE))
    Path("prompt.txt").write_text("Answer pos or neg.\nReview: {text}\n")
    return {"dataset": "reviews.csv", "synonyms": "table.json", "device": "cpu"}
