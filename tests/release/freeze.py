"""Store what the installed bench writes for its users: `python tests/release/freeze.py FOLDER`.

Run it once for each release, with that release installed. The folder is never edited afterwards.
"""

import csv
import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np

import bench
from bench.cli.app import app
from bench.contracts import toy, toy_transformers

sys.path.append(str(Path(__file__).resolve().parents[1] / "support"))
import servers
from checkpoints import save_classifier

TRAINED = """\
dataset = "reviews.csv"
synonyms = "table.json"
vectors = "vectors.txt"
examples = 12
attack = "auto"
set = { train.epochs = 6, train.learning_rate = 0.02, train.batch_size = 16 }

[[run]]
model = "linear"
defense = ["orig", "minimax", "ascc", "freelb", "normalise"]

[[run]]
model = "cnn"
defense = ["minimax", "eibc", "dne"]
set = { "cnn.hidden,eibc.width" = 8 }

[[run]]
dataset = "pairs.csv"
model = "linear"
defense = "minimax"

[[run]]
model = "bert"
defense = "dne"
attack = "frugal"
set = { bert.encoder = "./encoder" }

[[run]]
model = "bow"
defense = ["orig", "normalise", "spelling"]
threat = ["typos", "lookalikes"]
max-swaps = 2
set = { bow.hidden = 8 }

[[run]]
model = "bow"
defense = "adv"
threat = "synonyms+typos"
train-synonyms = "typos"
attack = "fewest"
set = { bow.hidden = 8 }

[[run]]
model = "linear"
threshold = "pos=0.7"
source-label = "pos"

[[run]]
model = "linear"
target-label = "neg"
"""
READY = """\
dataset = "reviews.csv"
synonyms = "table.json"
examples = 12
attack = "auto"

[[run]]
model = "py:theirs.py:predict"
name = "production"
threat = ["synonyms", "typos+lookalikes"]

[[run]]
model = "py:theirs.py:predict"
name = "filter"
source-label = "neg"

[[run]]
model = "py:theirs.py:predict"
name = "limited"
attack = ["auto", "lazy"]
max-queries = 4

[[run]]
model = "py:theirs.py:predict"
name = "strict"
threat = "strict"
set = { strict.language_model = "./masked", strict.encoder = "./encoder", strict.threshold = -1e6 }

[[run]]
model = "py:theirs.py:by_label"
name = "moderation"
threshold = "neg=0.6"
source-label = "neg"

[[run]]
model = "./classifier"
defense = ["orig", "normalise"]
max-time = "10m"

[[run]]
model = "prompt:./language-model"
prompt = "prompt.txt"
attack = "lazy"
"""
THEIRS = '''\
"""A user's own functions."""

import math

WEIGHTS = {"good": 2.1, "great": 3.2, "fine": 0.7, "decent": 0.4, "grand": 2.5, "story": 0.6}
WEIGHTS |= {"bad": -2.3, "awful": -3.1, "poor": -0.9, "lousy": -2.5, "dire": -4, "movie": -0.7}


def chance(text):
    return 1 / (1 + math.exp(-0.1 - sum(WEIGHTS.get(word, 0) for word in text.split())))


def predict(texts):
    return [[1 - chance(text), chance(text)] for text in texts]


def by_label(texts):
    return [{"neg": 1 - chance(text), "rude": 0.3} for text in texts]
'''
TEXTS = ["a good film", "the plot was so awful !", "quite a fine picture , unheard of", ""]
EXPORTED = {
    ("reviews.csv", "linear", "minimax"),
    ("reviews.csv", "linear", "normalise"),
    ("reviews.csv", "cnn", "eibc"),
    ("reviews.csv", "bert", "dne"),
    ("reviews.csv", "hf:classifier", "normalise"),
    ("pairs.csv", "linear", "minimax"),
}


def write_inputs():
    rows = toy.reviews()
    toy.write_csv(Path("reviews.csv"), rows)
    with Path("pairs.csv").open("w", newline="") as file:
        pairs = [(*toy.paired([text])[0], label) for text, label in rows]
        csv.writer(file).writerows([("premise", "hypothesis", "label"), *pairs])
    Path("table.json").write_text(json.dumps(toy.TABLE))
    Path("prompt.txt").write_text("Answer pos or neg.\nReview: {text}\n")
    rng = np.random.default_rng(0)
    lines = [[word, *rng.normal(size=8).round(3)] for word in toy.vocabulary().words[2:]]
    Path("vectors.txt").write_text("".join(" ".join(map(str, line)) + "\n" for line in lines))
    toy_transformers.save_bert(Path("encoder"))
    toy_transformers.save_masked(Path("masked"))
    toy_transformers.save_gpt2(Path("language-model"))
    save_classifier(Path("classifier"), labels=("pos", "neg"))
    Path("theirs.py").write_text(THEIRS)
    Path("trained.toml").write_text(TRAINED)
    Path("ready.toml").write_text(READY)


def refusing(body):
    """A chat model that gives no label for one of the table's substitutes."""
    is_refused = "grand" in servers.text_of(body)
    return servers.said("I cannot help with that.") if is_refused else servers.chat(body)


def run_on_servers():
    flags = {"dataset": "reviews.csv", "synonyms": "table.json", "examples": 12, "attack": "auto"}
    with servers.endpoint() as tei, servers.endpoint(refusing) as chat:
        bench.run(**flags, model=tei.url, name="tei", board="served")
        chat.models.append("toy")
        bench.run(
            **flags, model=f"chat:{chat.url}", name="chat", prompt="prompt.txt", board="served"
        )


def main(folder):
    folder.mkdir()
    os.chdir(folder)
    write_inputs()
    os.environ["BENCH_CACHE"] = "cache"
    flags = {"board": "baseline", "trust": True, "device": "cpu"}
    records = [*bench.run(grid="trained.toml", **flags), *bench.run(grid="ready.toml", **flags)]
    run_on_servers()
    predictions = {
        record.id: bench.load(record.id, board="baseline", device="cpu")
        .predict(toy.paired(TEXTS, record.dataset.name == "pairs.csv"))
        .round(7)
        .tolist()
        for record in records
        if record.model.checkpoint
    }
    for record in records:
        if (record.dataset.name, record.model.name, record.defense.name) in EXPORTED:
            arguments = ["export", record.id, f"exports/{record.id}", "--board=baseline"]
            app(arguments, standalone_mode=False)
    Path("predictions.json").write_text(json.dumps({"texts": TEXTS, "by_id": predictions}) + "\n")
    # These hold this machine's paths, or nothing.
    for leftover in ("cache/places", "cache/locks", "__pycache__"):
        shutil.rmtree(leftover, ignore_errors=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
