"""Fit the weights of `strict`, and choose its threshold: `python scripts/calibrate_strict.py`.

It reads model-labelled swaps in the first sentences of the validation sample of `mr`.
"""

import csv
from collections import defaultdict
from math import inf
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_expit

from bench.data.source import Source
from bench.data.splits import fixed_shuffle
from bench.threats.strict import WEIGHTS, Strict
from bench.threats.text.synonyms import load_synonyms
from bench.threats.text.tokens import Tokens

LABELS = Path(__file__).parents[1] / "docs/labels/strict-calibration.csv"
SENTENCES, TABLES = 150, ("wordnet", "counter-fitted")
#: Of the sentences, those that must keep three positions: half, and some room for chance.
SHARE = 0.56
#: A row, the index of a token, and its substitute.
Swap = tuple[int, int, str]


def signs_of(table: str) -> dict[Swap, list[float]]:
    split = Source.open("mr", {}).split("validation")
    threat, found = Strict(Strict.Settings(), load_synonyms(table), "cpu"), {}
    for row in fixed_shuffle(len(split))[:SENTENCES]:
        tokens = Tokens(split.texts[row])
        offered = dict(enumerate(map(threat.substitutes, tokens.texts)))
        for one in threat.judged(tokens, offered, -inf):
            found[row, one.index, one.substitute] = [*(one.signs[name] for name in WEIGHTS), 1]
    return found


def main() -> None:
    with LABELS.open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    labels = {(int(r["row"]), int(r["token"]), r["new"]): r["sound"] == "yes" for r in rows}
    by_table = {table: signs_of(table) for table in TABLES}
    signs = {
        swap: own for each in by_table.values() for swap, own in each.items() if swap in labels
    }
    inputs, sides = np.array([*signs.values()]), np.array([2 * labels[swap] - 1 for swap in signs])

    def loss(weights: Any) -> float:
        return float(-log_expit(sides * (inputs @ weights)).sum())

    weights = minimize(loss, np.zeros(len(WEIGHTS) + 1)).x
    print(
        f"From {len(signs):,} labels:",
        dict(zip([*WEIGHTS, "bias"], weights.round(2).tolist(), strict=True)),
    )
    print(f"1% of the disturbances are below {np.quantile(inputs[:, -2], 0.01):.2f}.")
    for table, each in by_table.items():
        best: dict[int, dict[int, tuple[float, Swap]]] = defaultdict(dict)
        for swap, own in each.items():
            scored = (float(weights @ own), swap)
            best[swap[0]][swap[1]] = max(scored, best[swap[0]].get(swap[1], scored))
        thirds = sorted(
            (sorted(own.values())[-3][0] for own in best.values() if len(own) > 2), reverse=True
        )
        threshold = thirds[int(SHARE * SENTENCES)]
        kept = (swap for own in best.values() for score, swap in own.values() if score >= threshold)
        sound = np.mean([labels[swap] for swap in kept if swap in labels])
        print(
            f"{table}: threshold {threshold:.2f}, at which {sound:.0%} of the best swaps are sound."
        )


if __name__ == "__main__":
    main()
