"""Driving one stage of the harness by itself."""

from functools import cache
from pathlib import Path

import numpy as np

import bench
from bench import Split
from bench.contracts.toy import CPU, START, batch_of, own_settings
from bench.core import registry
from bench.migrations.schema_1 import spec_of
from bench.results.board import Board
from bench.search.attack_run import attack_outcomes
from bench.search.evaluator import Evaluator
from bench.threats.text.synonyms import load_synonyms
from bench.threats.threat_model import ProtocolSettings, ThreatModel

#: With the experiments, which `@published` lacks.
OUR_BOARD = Path(__file__).parents[2] / "leaderboards"
#: Real records that tests need, and that no table shows.
RETIRED = Path(__file__).with_name("records")


@cache
def everything():
    return Board(OUR_BOARD).scan(without=OUR_BOARD / "local")[0]


def evaluator_of(victim, texts, table, protocol=None, fingerprint=None, **limits):
    threat = ThreatModel(load_synonyms(table), **limits)
    split = Split(texts, [1] * len(texts))
    settings = ProtocolSettings(**(protocol or {}))
    return Evaluator(
        victim, fingerprint, split, ["no", "yes"], threat, settings, seed=0, device=CPU
    )


def run_attack(evaluator, attack, **settings):
    plugin = registry.load("attack", attack, bench.Attack) if isinstance(attack, str) else attack
    rows = range(len(evaluator.split))
    built = plugin(plugin.Settings(**own_settings(attack) | settings))
    return attack_outcomes(evaluator, rows, built, {"name": "a", "settings": {}, "checksum": None})[
        0
    ]


def backpropagated(defense, examples, labels, progress=START):
    terms = []
    for loss in defense.losses(
        batch_of(defense, examples, labels), progress, np.random.default_rng(0)
    ):
        loss.backward()
        terms.append(loss.item())
    return terms


def reissued(record):
    """With the spec and the id that its edited fields give."""
    return record.model_copy(update={"spec": spec_of(record.to_dict())}).identified()


def with_flags(usual, *own):
    """`usual` is spelt `--flag=value`, and gives way to `own`, since no flag may be repeated."""
    taken = {str(flag).partition("=")[0] for flag in own} - {"--set"}
    return [*(flag for flag in usual if flag.partition("=")[0] not in taken), *own]


def holds(now, then):
    """Whether `now` has all that `then` had."""
    if isinstance(then, dict):
        return all(name in now and holds(now[name], value) for name, value in then.items())
    return now == then
