"""Small tables, data and models whose right answers can be worked out by hand."""

import atexit
import csv
import os
import random
import shutil
import tempfile
from functools import cache
from itertools import combinations, pairwise, product
from pathlib import Path

import numpy as np
import torch
from hypothesis import strategies as st

import bench
from bench import Target
from bench.core import registry
from bench.core.plugin import Plugin
from bench.core.registry import Choice
from bench.data.dataset import Split, sentences_of
from bench.models.text_model import TextModel
from bench.runner.inputs import Inputs
from bench.spec.lists import expand
from bench.spec.parts import Ref
from bench.threats.text.synonyms import load_synonyms
from bench.threats.text.tokens import Swap, Tokens, apply_swaps
from bench.threats.text.vocabulary import Vocabulary
from bench.threats.threat_model import ThreatModel
from bench.training.checkpoint import Blueprint
from bench.training.loop import train
from bench.training.settings import TrainSettings


def _installed(kind, base):
    """Those of this base that load, and need no argument."""
    plugins = {name: registry.load(kind, name, Plugin) for name in expand(kind, "all")}
    return [name for name, plugin in plugins.items() if issubclass(plugin, base)]


#: The attacks on text, which leaves out probes.
ATTACKS = _installed("attack", bench.Attack)
PURIFIERS = _installed("defense", bench.Purifier)
WRAPPERS = _installed("defense", bench.WrappingDefense)
SMOOTHINGS = _installed("defense", bench.Smoothing)
THREATS = _installed("threat", bench.Threat)
#: Those that need no more than a function.
BLACK_BOX = [name for name in ATTACKS if not registry.load("attack", name, Plugin).needs]
CPU = torch.device("cpu")
_INPUTS = Inputs(CPU)
START = bench.Progress(epoch=0, epochs=1, share=0.0)


def _fits(model, defense, kind):
    offers = registry.load("model", model, bench.Model).offers
    needs = registry.load("defense", defense, bench.Defense).needs
    return needs | {kind} <= offers and ("pairs" not in needs or kind == "pairs")


#: Every model and defense that go together, and whether on pairs.
CELLS = [
    (model, defense, kind == "pairs")
    for model in _installed("model", bench.Model)
    for defense in _installed("defense", bench.Defense)
    for kind in ("texts", "pairs")
    if _fits(model, defense, kind)
]
#: Those that the training loop trains. The other models fit themselves.
LEARNING = [c for c in CELLS if "training" in registry.load("model", c[0], bench.Model).offers]


def _predicts_in_its_own_way(defense):
    own = "victim" in vars(registry.load("defense", defense, bench.Defense))
    return own or defense == "orig" or defense not in registry.built_in("defense")


#: A built-in defense that changes only the training predicts as another does, so tests of
#: prediction take it with one model.
PREDICTING = [cell for cell in CELLS if cell[0] == "bow" or _predicts_in_its_own_way(cell[1])]


def once_each(cells):
    """Enough of them for each built-in model and defense, on texts and on pairs, and all that have
    another package's plugin. BENCH_WHOLE_CROSS=1 takes every one."""
    models, defenses = registry.built_in("model"), registry.built_in("defense")
    left = [cell for cell in cells if cell[0] in models and cell[1] in defenses]
    if os.environ.get("BENCH_WHOLE_CROSS"):
        return cells
    met = set()

    def news(cell):
        model, defense, pairs = cell
        return {(model, pairs), (defense, pairs)} - met

    while left and news(cell := max(left, key=lambda cell: (len(news(cell)), cell[0] == "bow"))):
        met |= news(cell)
        left.remove(cell)
    return [cell for cell in cells if cell not in left]


@cache
def tiny(kind):
    """The folder of a tiny `bert`, `masked` or `gpt2`."""
    from bench.contracts import toy_transformers

    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    return str(getattr(toy_transformers, f"save_{kind}")(Path(folder)))


def offline(*names):
    """The settings that keep these plugins small and offline. The filters let everything pass."""
    settings = {}
    if "bert" in names:
        settings |= {"bert.encoder": tiny("bert")}
    if "infersent" in names:
        settings |= {"infersent.units": 8, "infersent.hidden": 16}
    if "strict" in names:
        settings |= {"strict.language_model": tiny("masked"), "strict.encoder": tiny("bert")}
        settings |= {"strict.threshold": -1e6}
    if "padding" in names:
        settings |= {"padding.words": 12}
    if "ga-lm" in names:
        settings |= {"ga-lm.model": tiny("gpt2"), "ga-lm.threshold": 1e6}
    return settings


def own_settings(name):
    return {key.partition(".")[2]: value for key, value in offline(name).items()}


TABLE = {
    "good": ["fine", "decent"],
    "great": ["fine", "grand"],
    "bad": ["poor", "lousy"],
    "awful": ["poor", "dire"],
    "fine": ["okay", "good"],
    "poor": ["okay"],
    "film": ["movie", "picture"],
    "plot": ["story"],
}
NEUTRAL = ["the", "a", "film", "plot", "cast", "was", "is", "quite", "so", ","]


def reviews(count=120):
    rng = random.Random(0)
    rows = []
    for index in range(count):
        label = ("neg", "pos")[index % 2]
        words = rng.choices(NEUTRAL, k=rng.randint(2, 6))
        clue = rng.choice(["good", "great"] if label == "pos" else ["bad", "awful"])
        words.insert(rng.randint(0, len(words)), clue)
        rows.append((" ".join([*words, "!" * (index % 3)]).strip(), label))
    return rows


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("text", "label"), *rows])
    return path


def flips_when(condition):
    """A model that says class 1, unless `condition(text)`."""
    return lambda texts: [[0.9, 0.1] if condition(text) else [0.1, 0.9] for text in texts]


def weighted(weights, bias=0.0, scale=1.0):
    """A model whose logit for class 1 is `bias` plus the weights of the text's words."""

    def predict(texts):
        sums = [bias + sum(weights.get(word, 0.0) for word in text.split()) for text in texts]
        return [[-7.0, scale * total - 7.0] for total in sums]

    return predict


def attack_texts(predict, texts, table, attack="pwws", **flags):
    """Attack texts that all have the label 1. Gives the record, and its outcomes by row."""
    flags["set"] = offline(attack) | flags.get("set", {})
    flags |= {"attack": attack, "synonyms": table}
    record = bench.evaluate(predict, texts, [1] * len(texts), **flags)
    return record, sorted(record.outcomes, key=lambda outcome: outcome.row)


def threat_model(union, table=TABLE, **limits):
    """Of threats such as `synonyms+typos`."""
    parts = [Ref(name=name, values=own_settings(name)) for name in union.split("+")]
    members = _INPUTS.members(parts, table := load_synonyms(table))
    return ThreatModel(table, members=members, remembers=False, **limits)


def every_text(model, text, max_swaps):
    """That a threat model allows, the original first. Spelt out from its slots alone."""
    slots = model.slots_in(Tokens(text))
    for count in range(max_swaps + 1):
        for chosen in combinations(slots, count):
            if all(one.end <= other.start for one, other in pairwise(chosen)):
                each = ([Swap(start, end, "", new) for new in own] for start, end, own in chosen)
                yield from (apply_swaps(text, swaps) for swaps in product(*each))


def vocabulary():
    return Vocabulary.of_training([text for text, _ in reviews()], load_synonyms(TABLE), 0)


def defended(
    defense="orig", model="bow", pairs=False, classes=2, dropout=0.0, own=None, **settings
):
    """An untrained model under a defense, on random vectors. `own` are the model's settings."""
    words = vocabulary()
    vectors = torch.randn(len(words), 12, generator=torch.Generator().manual_seed(0), device="cpu")
    vectors[:2] = 0
    small = {"hidden": 16, "pair_hidden": 16, "units": 8, "dropout": dropout, "min_texts": 1}
    guard = Choice.of("defense", bench.Defense, defense, settings)
    small |= dict.fromkeys(("shared", "neighbours", "ends"), defense == "minimax")
    wishes = {**guard.plugin.model_defaults, **small}
    wishes |= {"label": "yes", "false_alarms": 0.1}
    known = registry.load("model", model, bench.Model).Settings.names()
    values = {name: value for name, value in wishes.items() if name in known} | own_settings(model)
    network = Choice.of("model", bench.Model, model, values | (own or {}))
    blueprint = Blueprint(network, guard, ["no", "yes", "neutral"][:classes], CPU)
    built = blueprint.build(vectors, words, pairs, seed=0)
    if isinstance(built.model, TextModel):  # Untrained, it reads nothing.
        built.model.fit(*review_splits(), np.random.default_rng(0))
    built.model.load_pretrained()
    training = review_splits(pairs)[0]
    encoded = (built.vocabulary.encode_example(one, 300) for one in training.examples)
    built.model.choose_features(encoded, training.classes)
    if model == "linear":  # It starts at zero, where all texts are alike.
        for weight in built.parameters():
            torch.nn.init.normal_(weight, std=0.3, generator=torch.Generator().manual_seed(0))
    return built.eval()


def paired(texts, pairs=True):
    """Each text with a premise, of differing lengths and with words that have substitutes."""
    premises = ["the film was fine", "a plot", "", "so , the cast is quite poor"]
    return [(premises[len(text) % 4], text) for text in texts] if pairs else list(texts)


def batch_of(defense, examples, labels):
    *premises, texts = zip(*map(sentences_of, examples), strict=True)
    return defense.batches(Split(texts, labels, *premises), 1).batch(np.arange(len(texts)))


def review_splits(pairs=False):
    rows = reviews(80)
    texts, classes = [text for text, _ in rows], [int(label == "pos") for _, label in rows]
    whole = Split(texts, classes, [premise for premise, _ in paired(texts)] if pairs else None)
    return whole.take(range(60)), whole.take(range(60, 80))


def fit(defense, path, pairs=False, seed=0, splits=None, **settings):
    settings = {"epochs": 3, "batch_size": 10, "learning_rate": 0.02} | settings
    feeds = [defense.batches(one, settings["batch_size"]) for one in splits or review_splits(pairs)]
    return train(defense, *feeds, TrainSettings(**settings), seed, path)


_WORDS = st.sampled_from([*TABLE, *NEUTRAL, "GREAT", "(Good)", "unheard-of"])
SENTENCES = st.lists(_WORDS).map(" ".join)


def random_queries(examples, pairs, rng, blanks=True):
    """Whole candidates, and edits of a few bases, for each premise and text."""
    threat, queries = ThreatModel(load_synonyms(TABLE)), []
    for premise, text in examples:
        text = text if set(text.split()) & set(TABLE) else f"{text} bad"
        target = Target.under(threat, 0, text, 0, 300, premise if pairs else None)
        bases = rng.integers(-int(blanks), target.sizes, size=(3, len(target.sizes)))
        bases *= rng.random(bases.shape) < 0.4
        edits = target.substitutions(bases, rng.integers(len(target.sizes), size=3))
        for candidates in (edits, bench.Edits.of(bases)):
            queries.append(bench.Query(target, candidates, rng.integers(99, size=len(candidates))))
    return queries


def plain_scores(victim, queries):
    """By the path that the referee takes."""
    texts = [t.example(t.render(row, "zzz")) for t, edits, _ in queries for row in edits[:]]
    return victim.predict(texts, np.concatenate([query.seeds for query in queries]))
