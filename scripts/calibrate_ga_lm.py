"""Find the ga-lm.threshold that removes a given share of the substitutes in validation text.

python scripts/calibrate_ga_lm.py mr --synonyms counter-fitted
"""

import argparse

import numpy as np
import torch
from bench.attacks.ga_lm import FilteredGenetic
from bench.attacks.language_model import LanguageModel

from bench.core.streams import stream
from bench.data.source import Source
from bench.data.splits import evaluation_sample
from bench.threats.target import Target
from bench.threats.text.synonyms import load_synonyms
from bench.threats.threat_model import ThreatModel

MAX_TOKENS = 300


def main() -> None:
    defaults = FilteredGenetic.Settings()
    parser = argparse.ArgumentParser(description="Calibrate ga-lm.threshold on validation text.")
    parser.add_argument("dataset")
    parser.add_argument("--synonyms", default="counter-fitted")
    parser.add_argument("--model", default=defaults.model)
    parser.add_argument("--share", type=float, default=0.65)
    parser.add_argument("--positions", type=int, default=400, help="drawn from the whole split")
    options = parser.parse_args()

    split = Source.open(options.dataset, {}).split("validation")
    threat = ThreatModel(load_synonyms(options.synonyms))
    rows = evaluation_sample(split, 1000)
    targets = [Target.under(threat, row, split.texts[row], 0, MAX_TOKENS) for row in rows]
    places = [(target, index) for target in targets for index in range(len(target.positions))]
    chosen = [places[index] for index in stream("calibration").permutation(len(places))]
    model = LanguageModel(options.model, torch.device("cpu"))
    falls = [
        fall
        for target, position in chosen[: options.positions]
        for fall in model.falls(target, [position], defaults.window)[0]
    ]
    threshold = np.quantile(falls, 1 - options.share)
    print(f"ga-lm.threshold={threshold:.1f} removes {options.share:.0%} of {len(falls):,}")


if __name__ == "__main__":
    main()
