"""What the relaxation costs: `auto` with and without it, and its growth with a text's length."""

from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from bench.core.registry import Choice
from bench.data.splits import fixed_shuffle
from bench.search.attack import Attack
from bench.search.attack_run import attack_outcomes
from bench.spec.grid import read_grid
from bench.spec.plugins import facts_of
from bench.threats.target import Target
from bench.threats.text.tokens import Tokens
from bench.threats.threat_model import ThreatModel
from benchmarks.cases import on_the_whole_split, training_for
from benchmarks.measuring import Figures, peak_megabytes, timed

GRID = Path(__file__).parents[1] / "leaderboards/proofs/bracket.toml"
EXAMPLES, LONG_EXAMPLES = 200, 20


def cells() -> list[dict[str, Any]]:
    """All of the grid but its costliest."""
    return [
        {"dataset": dataset, "model": model, "defense": defense, "set": run["set"]}
        for run in read_grid(GRID, trust=False)
        for dataset, model, defense in product(run["dataset"], run["model"], run["defense"])
        if dataset in ("mr", "agnews") or (dataset, model) == ("imdb", "bow")
    ]


def under_auto(cell: dict[str, Any]) -> Figures:
    evaluator = replace(on_the_whole_split(**cell), fingerprint=None)
    rows, auto = fixed_shuffle(len(evaluator.split))[:EXAMPLES], Choice.of("attack", Attack, "auto")
    work = partial(attack_outcomes, evaluator, rows, auto.plugin(auto.settings), facts_of(auto))
    (outcomes, _), seconds = timed(work)
    return {
        "seconds": seconds,
        "held": sum(outcome.status == "held" for outcome in outcomes),
        "proven": sum(bool(outcome.proof) for outcome in outcomes),
        "megabytes": peak_megabytes(),
    }


def by_length(model: str, tokens: int) -> Figures:
    """The ranges and the first bound of an untrained model, on reviews joined to that length."""
    training = training_for("imdb", model, set={f"{model}.max_tokens": tokens})
    victim = training.untrained(training.initial_vectors()[0]).eval().victim()
    threat = ThreatModel(victim.vocabulary.synonyms)  # type: ignore[attr-defined]
    reviews = training.cell.data.split("validation").texts
    joined = (" ".join(reviews[n::LONG_EXAMPLES][:50]) for n in range(LONG_EXAMPLES))
    texts = [text[: Tokens(text)[tokens - 1].end] for text in joined]
    # With the label that it does not give, the first candidate ends the search.
    labels = victim.predict(texts, np.zeros(len(texts), int)).argmin(1).tolist()
    targets = [Target.under(threat, 0, *each) for each in zip(texts, labels, strict=True)]
    assert victim.relaxation
    return {"seconds": timed(partial(victim.relaxation.bound, targets, 0))[1]}
