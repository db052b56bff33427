"""A tiny case of each built-in plugin and stage, and what it gave at its present version.

After raising a version, `python tests/release/pinned.py` stores the new results. It never replaces
a result whose versions are unchanged. `textattack` has its case in tests/textattack.
"""

import json
import os
import random
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch

import bench
from bench.contracts.toy import paired, weighted
from bench.core import versions
from bench.core.digests import digest
from bench.threats.strict import Strict
from bench.threats.text.synonyms import load_synonyms
from bench.threats.text.vectors import Vectors

HERE = Path(__file__).resolve().parent
FILE = HERE / "pinned.json"
# Another processor's rounding moves a probability by less than a tenth of this.
TOLERANCE = 2e-5
TEXTS = ["a good film", "the plot was so awful !", "quite a fine picture , unheard of"]
SMALL = {
    "bow": {"bow.hidden": 8, "bow.pair_hidden": 8},
    "cnn": {"cnn.hidden": 8},
    "lstm": {"lstm.hidden": 8},
    "decomatt": {"decomatt.hidden": 8},
    "local": {"local.hidden": 8, "local.components": 4},
    "infersent": {"infersent.units": 8, "infersent.hidden": 8},
    "bert": {"bert.encoder": "./encoder"},
    "ibp": {"ibp.width": 8, "ibp.hidden": 8},
    "eibc": {"eibc.width": 8},
    "ga-lm": {"ga-lm.model": "./language-model", "ga-lm.threshold": 1},
    "hypothesis-only": {"hypothesis-only.hidden": 8},
}


def outcomes_of(record):
    listed = [
        f"{o.status} {o.queries} {o.proof} {' '.join(swap.new for swap in o.swaps)}".strip()
        for o in record.outcomes
    ]
    return {"versions": record.model.versions | record.versions, "exact": listed, "close": []}


def trained(model, defense, data="reviews.csv", attack=None, **more):
    settings = {"train.epochs": 2, "train.learning_rate": 0.01, "train.batch_size": 8}
    settings |= {
        name: v for one in (model, defense, attack) for name, v in SMALL.get(one, {}).items()
    }
    flags = {"synonyms": "table.json", "vectors": "vectors.txt", "device": "cpu", "examples": 1}
    (record,) = bench.run(
        dataset=data, model=model, defense=defense, attack=attack, set=settings, **flags, **more
    )
    if attack:
        figures = [f"{name} {figure.value:.3f}" for name, figure in sorted(record.metrics.items())]
        return {"versions": record.model.versions | record.versions, "exact": figures, "close": []}
    scores = bench.load(record.id, device="cpu").predict(paired(TEXTS, data == "pairs.csv"))
    close = [*scores[:, 0].round(6).tolist(), *record.model.training.validation_scores]
    return {"versions": record.model.versions | record.versions, "exact": [], "close": close}


def on_a_function(attack, words=9, **limits):
    """Texts that need from one swap to more than there are, so that a search goes far."""
    rng = random.Random(0)
    table = {f"word{letter}": [f"sub{letter}{n}" for n in "xyz"] for letter in "abcdefghi"[:words]}
    weights = {one: rng.uniform(-1, 0.4) for others in table.values() for one in others}
    weights |= {f"bias{n}": 0.1 + 0.9 * n for n in range(8)}
    texts = [" ".join([f"bias{n}", *rng.sample(sorted(table), words)]) for n in range(8)]
    settings = SMALL.get(attack, {}) | ({"pwws.max_share": 0.7} if attack == "pwws" else {})
    flags = {"attack": attack, "synonyms": table, "set": settings, "device": "cpu"} | limits
    return outcomes_of(bench.evaluate(weighted(weights), texts, [1] * 8, **flags))


def on_released_weights(defense, attack, model="lstm"):
    shutil.rmtree("cache/outcomes")
    (file,) = Path("baseline").glob(f"*-{model}-{defense}-pwws-*.json")
    model = f"bench:{json.loads(file.read_text())['id']}"
    return outcomes_of(*bench.run(model=model, attack=attack, board="baseline", device="cpu"))


def hub_classifier(attack, **more):
    shutil.rmtree("cache/outcomes")
    flags = {"dataset": "reviews.csv", "synonyms": "table.json", "examples": 12, "device": "cpu"}
    return outcomes_of(*bench.run(model="./classifier", attack=attack, **flags, **more))


def under_a_threat(threat, defense="orig", settings=None):
    """Its options, or what a wrapper makes of them, as the texts that a function is asked about."""
    asked, text = set(), "An awful film , and the plot was so bad ."
    Path("one.csv").write_text(f'text,label\n"{text}",1\n')
    sys.modules["pinned_watcher"] = SimpleNamespace(asked=asked)
    Path("watch.py").write_text(
        "from pinned_watcher import asked\n"
        "def predict(texts):\n    asked.update(texts)\n"
        "    return [[0, 1 + len(t) % 3] for t in texts]\n"
    )
    flags = {"dataset": "one.csv", "synonyms": "table.json", "max_swaps": 1, "labels": "0,1"}
    flags["set"] = settings
    if threat == "rewordings":
        Path("variants.csv").write_text(f'text,variant\n"{text}",A poor film.\n"{text}",Dire.\n')
        flags["set"] = {"rewordings.file": "variants.csv"}
    (record,) = bench.run(
        **flags, model="py:watch.py:predict", threat=threat, defense=defense, attack="exact"
    )
    raised = record.model.versions | record.versions
    return {"versions": raised, "exact": [len(asked), digest(sorted(asked))], "close": []}


def strict():
    text = "the acting is just fine , but the film is tiresome and remarkably slow ."
    threat = Strict(Strict.Settings(), load_synonyms("wordnet"), "cpu")
    offered = dict(enumerate(map(threat.substitutes, (tokens := bench.Tokens(text)).texts)))
    kept = [one for own in threat.fitting(tokens, offered).values() for one in own]
    return {"versions": versions.raised(Strict, "strict"), "exact": kept, "close": []}


def minilm():
    words = bench.Vocabulary(["film", "banana", "unputdownable"], load_synonyms({"a": ["b"]}))
    vectors, _ = Vectors("minilm").load(words, torch.device("cpu"))
    raised = {"vectors": versions.STAGES["vectors"]}
    return {"versions": raised, "exact": [], "close": vectors[2:, :2].flatten().tolist()}


CASES = {
    **{name: partial(trained, name, "orig") for name in ("bow", "cnn", "lstm", "bert", "linear")},
    **{name: partial(trained, "cnn", name) for name in ("eibc", "ascc", "freelb", "mask")},
    "minimax": partial(trained, "linear", "minimax"),
    "minimax on local": partial(trained, "local", "minimax", "pairs.csv"),
    "minimax on bow": partial(trained, "bow", "minimax"),
    **{
        f"{name} on edited copies": partial(
            trained, "bow", name, threat="disguise+padding", source_label="pos"
        )
        for name in ("adv", "ran")
    },
    "dne on bert": partial(trained, "bert", "dne"),
    **{
        f"{name} on pairs": partial(trained, name, "orig", "pairs.csv")
        for name in ("bow", "decomatt", "infersent", "bert", "local")
    },
    **{name: partial(trained, "cnn", name) for name in ("orig", "adv", "ibp", "ran", "dne")},
    **{
        f"{name} on pairs": partial(trained, "bow", name, "pairs.csv")
        for name in ("ibp", "dne", "advcls", "advdat")
    },
    **{
        name: partial(on_a_function, name)
        for name in ("pwws", "ga", "ga-lm", "random", "label-only", "lazy", "fewest", "auto")
    },
    "broad": partial(on_a_function, "broad"),
    "auto within a limit": partial(on_a_function, "auto", max_queries=40),
    "ibp on decomatt": partial(trained, "decomatt", "ibp", "pairs.csv"),
    "exact": partial(on_a_function, "exact", words=6),
    "gradient": partial(on_released_weights, "orig", "gradient"),
    **{f"auto on {name}": partial(on_released_weights, name, "auto") for name in ("ibp", "dne")},
    "auto with the relaxation": partial(on_released_weights, "adv", "auto", "cnn"),
    "hypothesis-only": partial(trained, "bow", "advcls", "pairs.csv", "hypothesis-only"),
    "auto on a transformer": partial(hub_classifier, "auto", set={"auto.version": 2}),
    **{
        f"the quick rounds under {threat}": partial(hub_classifier, "auto", threat=threat)
        for threat in ("synonyms", "typos", "padding")
    },
    "the quick rounds on a function": partial(on_a_function, "auto", set={"py.costly": True}),
    "lexicon": partial(on_a_function, "lexicon"),
    "frugal": partial(hub_classifier, "frugal"),
    "minilm": minilm,
    **{name: partial(under_a_threat, name) for name in ("synonyms", "typos", "lookalikes")},
    **{name: partial(under_a_threat, name) for name in ("disguise", "padding", "rewordings")},
    "any": partial(on_a_function, "auto", threat="any"),
    "minimax under any": partial(trained, "linear", "minimax", threat="any"),
    "tricks": partial(on_a_function, "tricks", threat="disguise"),
    "auto with tricks": partial(on_a_function, "auto", threat="padding+synonyms"),
    "monotone": partial(trained, "monotone", "orig"),
    "strict": strict,
    "normalise": partial(under_a_threat, "lookalikes", "normalise"),
    "spelling": partial(under_a_threat, "typos", "spelling"),
    "windows": partial(under_a_threat, "synonyms", "windows", {"windows.characters": 16}),
}


def fault(name, found):
    """What is wrong, if the case does not give what is stored."""
    stored = json.loads(FILE.read_text()).get(name)
    if stored is None or stored["versions"] != found["versions"]:
        return f"Store the results of {name} at its new version: python tests/release/pinned.py"
    if stored["exact"] != found["exact"] or not np.allclose(
        stored["close"], found["close"], rtol=0, atol=TOLERANCE
    ):
        return f"The results of {name} have changed, from {stored} to {found}. Raise its version."
    return None


def main():
    torch.set_num_threads(1)
    stored, faults = json.loads(FILE.read_text()), []
    for name in CASES:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(shutil.copytree(HERE / "803803e", Path(folder, "release")))
            os.environ["BENCH_CACHE"] = str(Path("cache").resolve())
            os.environ.pop("BENCH_WEIGHTS", None)
            os.environ["BENCH_PRECISION"] = "float32"
            found = CASES[name]()
            os.chdir(HERE)
        if name not in stored or stored[name]["versions"] != found["versions"]:
            stored[name] = found
        else:
            faults.append(fault(name, found))
    FILE.write_text(json.dumps(stored, indent=1, sort_keys=True) + "\n")
    sys.exit("\n".join(filter(None, faults)) or None)


if __name__ == "__main__":
    main()
