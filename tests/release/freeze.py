"""Store what the installed bench writes for its users: `python tests/release/freeze.py FOLDER`.

Run it once for each release, with that release installed. The folder is never edited afterwards.
With `--spelling PYTHON`, a second cache gets the keys that this other Python would have given.
"""

import argparse
import csv
import json
import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
from surface import surface

import bench
from bench.cli.app import app
from bench.contracts import toy, toy_transformers
from bench.core import digests

GRID = """\
synonyms = "table.json"
vectors = "vectors.txt"
examples = 12
attack = "pwws"
set = { train.epochs = 10, train.learning_rate = 0.02, train.batch_size = 16 }

[[run]]
dataset = "reviews.csv"
model = ["bow", "cnn", "lstm"]
defense = ["orig", "adv", "ibp", "ran", "dne"]
set = { "bow.hidden,cnn.hidden,lstm.hidden,ibp.width,ibp.hidden" = 8 }

[[run]]
dataset = "pairs.csv"
model = ["bow", "decomatt", "infersent"]
defense = "all"
[run.set]
"bow.hidden,bow.pair_hidden,decomatt.hidden,infersent.units,infersent.hidden" = 8
"ibp.width,ibp.hidden" = 8

[[run]]
dataset = ["reviews.csv", "pairs.csv"]
model = "bert"
defense = ["orig", "adv", "ran", "dne"]
set = { bert.encoder = "./encoder" }

[[run]]
dataset = "reviews.csv"
model = "./classifier"
defense = ["orig", "adv"]
split = "test"

[[run]]
dataset = "reviews.csv"
model = "lstm"
defense = ["orig", "ibp", "dne"]
attack = ["auto", "exact", "ga", "ga-lm", "gradient", "label-only", "random"]
set = { "lstm.hidden,ibp.width,ibp.hidden" = 8, ga-lm.model = "./language-model" }

[[run]]
dataset = "pairs.csv"
model = "bow"
defense = "advcls"
attack = "hypothesis-only"
set = { "bow.hidden,bow.pair_hidden,hypothesis-only.hidden" = 8 }

[[run]]
dataset = "reviews.csv"
model = "bow"
defense = ["py:theirs.py:Doubled", "py:theirs.py:Lowered"]
attack = "py:theirs.py:Greedy"
set = { bow.hidden = 8 }

[[run]]
dataset = "reviews.csv"
text-column = "text"
model = "bow"
defense = "ran"
attack = "ga"
seed = 1
max-swaps = "50%"
max-queries = 40
protect = "protected.txt"
set = { bow.hidden = 8, threat.min_count = 2, protocol.randomised = "published", ran.plain = 3 }

[[run]]
dataset = "reviews.csv"
model = "py:theirs.py:predict"
name = "production"
attack = "auto"
set = {}
"""
THEIRS = '''\
"""A user's own plugins and function."""

from bench.defenses.dne import Dne

import bench


class Doubled(Dne):
    """Counts each term twice."""

    def losses(self, batch, progress, rng):
        for loss in super().losses(batch, progress, rng):
            yield 2 * loss


class Lowered(bench.Purifier):
    """Reads `fine` as `good`."""

    def purify(self, text, rng):
        return text.lower().replace("fine", "good")


class Greedy(bench.Search):
    """Makes the most harmful swap until the prediction changes."""

    def search(self, target, rng):
        best = target.original
        while len(candidates := target.single_swaps(best)):
            best = candidates[target.margin((yield bench.Scores(candidates))).argmin()]
            if (yield bench.Fools(best)):
                break
        return best


def predict(texts):
    return [[0.2, 0.8] if "good" in text or "great" in text else [0.8, 0.2] for text in texts]
'''
TEXTS = ["a good film", "the plot was so awful !", "quite a fine picture , unheard of", ""]
EXPORTED = {("lstm", "dne"), ("cnn", "ibp"), ("infersent", "advcls"), ("hf:classifier", "adv")}


def write_inputs():
    rows = toy.reviews()
    toy.write_csv(Path("reviews.csv"), rows)
    with Path("pairs.csv").open("w", newline="") as file:
        pairs = [(*toy.paired([text])[0], label) for text, label in rows]
        csv.writer(file).writerows([("premise", "hypothesis", "label"), *pairs])
    Path("table.json").write_text(json.dumps(toy.TABLE))
    Path("protected.txt").write_text("plot\n")
    rng = np.random.default_rng(0)
    lines = [[word, *rng.normal(size=8).round(3)] for word in toy.vocabulary().words[2:]]
    Path("vectors.txt").write_text("".join(" ".join(map(str, line)) + "\n" for line in lines))
    toy_transformers.save_bert(Path("encoder"))
    toy_transformers.save_gpt2(Path("language-model"))
    toy_transformers.save_classifier(Path("classifier"), labels=("pos", "neg"))
    Path("theirs.py").write_text(THEIRS)
    # A function is not trained, so the last run cannot share the settings of the others.
    shared, *runs = GRID.split("[[run]]")
    Path("grid.toml").write_text("[[run]]".join([shared, *runs[:-1]]).strip() + "\n")
    Path("function.toml").write_text(shared.partition("attack")[0] + runs[-1].lstrip())


def run_on(cache_folder, board, **flags):
    os.environ["BENCH_CACHE"] = cache_folder
    records = bench.run(board=board, trust=True, device="cpu", **flags)
    # They hold this machine's paths, or nothing.
    for kind in ("places", "locks"):
        shutil.rmtree(Path(cache_folder, kind), ignore_errors=True)
    return records


def main(folder, other_python):
    folder.mkdir()
    os.chdir(folder)
    write_inputs()
    records = run_on("cache", "baseline", grid="grid.toml")
    run_on("cache", "baseline", grid="function.toml")
    trained = [record for record in records if record.model.checkpoint]
    predictions = {
        record.id: bench.load(record.id, board="baseline", device="cpu")
        .predict(toy.paired(TEXTS, record.dataset.name == "pairs.csv"))
        .round(7)
        .tolist()
        for record in trained
        if record.attack.name in ("pwws", "greedy")
    }
    for record in trained:
        if (record.model.name, record.defense.name) in EXPORTED and record.attack.name == "pwws":
            arguments = ["export", record.id, f"exports/{record.id}", "--board=baseline"]
            app(arguments, standalone_mode=False)
    Path("predictions.json").write_text(json.dumps({"texts": TEXTS, "by_id": predictions}) + "\n")
    Path("surface.json").write_text(json.dumps(surface(), indent=1) + "\n")
    if other_python:
        script = "import ast, sys; print(ast.unparse(ast.parse(sys.stdin.read())), end='')"

        @cache
        def code(file):
            text = subprocess.check_output([other_python, "-c", script], input=file.read_bytes())
            return digests.digest(text.decode())

        digests._code = code
        flags = {"dataset": "reviews.csv", "synonyms": "table.json", "vectors": "vectors.txt"}
        settings = {"bow.hidden": 8, "train.epochs": 3}
        run_on(
            "other-python/cache", "other-python", model="bow", attack="ga", set=settings, **flags
        )
    shutil.rmtree("__pycache__", ignore_errors=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--spelling", metavar="PYTHON")
    options = parser.parse_args()
    main(options.folder, options.spelling)
