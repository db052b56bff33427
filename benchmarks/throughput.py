"""`python -m benchmarks.throughput DEVICE`: speeds on made-up text, with no download."""

import sys
from dataclasses import replace

import numpy as np
import torch

from bench.core.devices import choose_device, device_name
from bench.core.errors import InputError
from bench.core.registry import Choice
from bench.data.dataset import Split
from bench.models.model import Model
from bench.search.evaluator import Evaluator
from bench.threats.text.synonyms import load_synonyms
from bench.threats.text.vocabulary import Vocabulary
from bench.threats.threat_model import ProtocolSettings, ThreatModel
from bench.training.checkpoint import Blueprint
from bench.training.defense import Defense
from bench.training.loop import train
from bench.training.settings import TrainSettings
from benchmarks.measuring import timed
from benchmarks.ours import attacked

LABELS = ("no", "yes")
ROWS, TOKENS, ATTACKED, WIDTH = 1024, 40, 8, 384


def main(device: torch.device) -> None:
    synonyms, rng = load_synonyms("wordnet"), np.random.default_rng(0)
    words = Vocabulary.of_training([], synonyms, 0)
    texts = [" ".join(row) for row in rng.choice(words.words[2:], (ROWS, TOKENS))]
    split = Split(texts, rng.integers(2, size=ROWS).tolist())
    print(f"{device_name(device)}, texts of {TOKENS} tokens\n")
    print("| Model | Defense | Training, texts/s | ga, queries/s |\n|---|---|---|---|")
    for model in ("bow", "cnn", "lstm"):
        for name in ("orig", "adv", "ibp", "ran", "dne"):
            choices = Choice.of("model", Model, model, {}), Choice.of("defense", Defense, name, {})
            vectors = torch.from_numpy(rng.normal(0, 0.3, (len(words), WIDTH)).astype(np.float32))
            defense = Blueprint(*choices, LABELS, device).build(vectors, words, False, seed=0)
            _epoch(defense, split.take(range(64)))  # Starts the device's libraries.
            rate = ROWS / _epoch(defense, split)
            threat, protocol = ThreatModel(synonyms), ProtocolSettings()
            sample = split.take(range(ATTACKED))
            evaluator = Evaluator(
                defense.victim(), None, sample, LABELS, threat, protocol, 0, device
            )
            evaluator = replace(
                evaluator, split=Split(sample.texts, evaluator.predictions()[0].tolist())
            )
            outcomes, seconds = attacked(evaluator, "ga", ATTACKED)
            queries = sum(outcome.queries for outcome in outcomes) / seconds
            print(f"| {model} | {name} | {rate:,.0f} | {queries:,.0f} |", flush=True)


def _epoch(defense: Defense, split: Split) -> float:
    feeds = defense.batches(split, 32), defense.batches(split.take([0]), 32)
    return timed(lambda: train(defense, *feeds, TrainSettings(epochs=1), 0, None))[1]


if __name__ == "__main__":
    try:
        main(choose_device(sys.argv[1] if sys.argv[1:] else "auto"))
    except InputError as error:
        sys.exit(f"Error: {error}")
