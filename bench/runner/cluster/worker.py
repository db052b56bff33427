"""What a worker of a cluster does with a spec. Nothing here imports Dask."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from threading import Lock
from typing import Any

import torch
from torch import Tensor

from bench.core.devices import choose_device
from bench.core.digests import digest
from bench.core.errors import BenchError
from bench.core.plugin import Plugin
from bench.core.storage.hub_branches import Commits, steady_branches
from bench.core.versions import stage_key
from bench.runner.evaluators import attack_of, evaluator_of
from bench.runner.inputs import Inputs
from bench.runner.opening import OpenSystem, open_system
from bench.runner.training import Training
from bench.search.attack import Attack
from bench.spec.plugins import facts_of
from bench.spec.spec import Spec
from bench.threats.text.synonyms import Synonyms
from bench.threats.text.vectors import Vectors
from bench.threats.text.vocabulary import Vocabulary
from bench.training.checkpoint import Checkpoint
from bench.training.corpus import Corpus

#: Dask sets the usual variables to 1 in every worker that it starts.
THREADS = "BENCH_WORKER_THREADS"

# Training seeds torch's global generator, so a worker with several threads takes turns.
_turn = Lock()
_latest: dict[str, tuple[Inputs, OpenSystem]] = {}


@dataclass(frozen=True)
class _SentVectors(Vectors):
    content: Any = None

    def load(self, vocabulary: Vocabulary, device: torch.device) -> tuple[Tensor, int]:
        vectors, missing = self.content
        return vectors.clone(), missing  # Training changes them, and other tasks have them too.


@dataclass(frozen=True)
class Order:
    """A spec, and what a worker needs beside its data."""

    spec: Spec
    #: What `code_of` gave the sender.
    code: str
    device: str
    vectors: Vectors | None
    #: Equal for the specs of one model in one run.
    model: str
    #: The attack's table, if it is not the corpus's.
    table: Synonyms | None
    #: What the hub's branches stood for when the run began.
    commits: Commits

    def inputs(self, corpus: Corpus, vectors: Any = None, **more: Any) -> Inputs:
        sent = self.vectors and _SentVectors(**vars(self.vectors), content=vectors)
        given = {"data": corpus.source, "synonyms": corpus.synonyms, "corpus": corpus}
        return Inputs(choose_device(self.device), given | more | {"vectors": sent})

    def begin(self, inputs: Inputs) -> None:
        if threads := os.environ.get(THREADS):
            torch.set_num_threads(int(threads))
        if code_of(self.spec, inputs) != self.code:
            raise BenchError("A worker has another version of bench or a plugin. Install the same.")


def code_of(spec: Spec, inputs: Inputs) -> str:
    measuring = [*spec.system.wrappers, spec.attack, *spec.threat.members]
    facts = [facts_of(inputs.choice(k, Plugin, ref)) for k, ref in spec.refs() if ref in measuring]
    return digest(Training(spec, inputs).key, stage_key("evaluation"), facts)


def trains_in_bfloat16(device: str) -> bool:
    return Inputs(choose_device(device)).trains_in_bfloat16()


def train(order: Order, corpus: Corpus, vectors: Any) -> Checkpoint:
    with _turn, steady_branches(order.commits):
        order.begin(inputs := order.inputs(corpus, vectors))
        return Training(order.spec, inputs).checkpoint()


def evaluate(order: Order, corpus: Corpus, weights: Checkpoint, work: str | Sequence[int]) -> Any:
    """The predictions on a split of this name, or the outcomes of the attack on these rows."""
    with _turn, steady_branches(order.commits):
        if order.model not in _latest:
            _latest.clear()
            inputs = order.inputs(corpus, checkpoint=weights)
            _latest[order.model] = inputs, open_system(order.spec, inputs)
        inputs, opened = _latest[order.model]
        order.begin(inputs)
        # No outcome is cached here: workers that share a cache would wait for each other.
        inputs = replace(inputs, given=inputs.given | {"attack table": order.table})
        evaluator = replace(evaluator_of(order.spec, inputs, opened), fingerprint=None)
        if isinstance(work, str):
            return replace(evaluator, split=corpus.source.split(work)).predictions()
        choice = attack_of(order.spec, inputs)
        assert choice and issubclass(choice.plugin, Attack)
        return evaluator.attack_outcomes(work, choice.plugin(choice.settings), facts_of(choice))
