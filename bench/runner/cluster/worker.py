"""What a worker of a cluster does with a cell. Nothing here imports Dask."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from threading import Lock
from typing import Any

import torch
from torch import Tensor

from bench.core.devices import choose_device, has_bfloat16
from bench.core.digests import digest
from bench.core.errors import BenchError
from bench.core.plugin import Plugin
from bench.core.storage.hub_branches import Commits, steady_branches
from bench.core.versions import stage_key
from bench.runner.cell import Cell
from bench.runner.inputs import Inputs
from bench.runner.opening import OpenSystem, open_system
from bench.runner.training import Training
from bench.search.attack import Attack
from bench.search.attack_run import attack_outcomes
from bench.spec.plugins import facts_of
from bench.spec.spec import Spec
from bench.threats.text.synonyms import Synonyms
from bench.training.checkpoint import Checkpoint
from bench.training.corpus import Corpus

#: Dask sets the usual variables to 1 in every worker that it starts.
THREADS = "BENCH_WORKER_THREADS"

# Training seeds torch's global generator, so a worker with several threads takes turns.
_turn = Lock()
_latest: dict[str, tuple[Inputs, OpenSystem]] = {}


@dataclass(frozen=True)
class Order:
    """A spec, and what a worker needs beside its data."""

    spec: Spec
    #: What `code_of` gave the sender.
    code: str
    #: The attack's table, if it is not the corpus's.
    table: Synonyms | None
    #: Equal for the specs of one model in one run.
    model: str
    device: str
    #: What the hub's branches stood for when the run began.
    commits: Commits

    @contextmanager
    def begun(self, corpus: Corpus) -> Iterator[Cell]:
        with _turn, steady_branches(self.commits):
            if threads := os.environ.get(THREADS):
                torch.set_num_threads(int(threads))
            inputs = Inputs(choose_device(self.device))
            if self.model in _latest:  # It has the models of the attacks and threats.
                inputs = _latest[self.model][0]
            sent = {"data": corpus.source, "synonyms": corpus.synonyms, "corpus": corpus}
            cell = Cell(self.spec, inputs.with_given(**sent, attack_table=self.table))
            if code_of(cell) != self.code:
                raise BenchError(
                    "A worker has another version of bench or a plugin. Install the same."
                )
            yield cell


def code_of(cell: Cell) -> str:
    spec, choose = cell.spec, cell.inputs.choice
    measuring = [*spec.system.wrappers, spec.attack, *spec.threat.members]
    facts = [facts_of(choose(kind, Plugin, ref)) for kind, ref in spec.refs() if ref in measuring]
    return digest(Training(cell).key, stage_key("evaluation"), facts)


def trains_in_bfloat16(device: str) -> bool:
    return has_bfloat16(choose_device(device))


def train(order: Order, corpus: Corpus, start: tuple[Tensor, int]) -> Checkpoint:
    with order.begun(corpus) as cell:
        training, (vectors, missing) = Training(cell), start
        # Training changes the vectors, and other tasks have them too.
        return training.checkpoint(lambda: training.train(vectors.clone(), missing))


def evaluate(order: Order, corpus: Corpus, weights: Checkpoint, work: str | Sequence[int]) -> Any:
    """The predictions on a split of this name, or the outcomes of the attack on these rows."""
    with order.begun(corpus) as cell:
        if order.model not in _latest:
            _latest.clear()
            _latest[order.model] = cell.inputs, open_system(cell, weights)
        # No outcome is cached here: workers that share a cache would wait for each other.
        evaluator = replace(_latest[order.model][1].evaluator(cell), fingerprint=None)
        if isinstance(work, str):
            return replace(evaluator, split=cell.data.split(work)).predictions()
        choice = cell.attack
        assert choice and issubclass(choice.plugin, Attack)
        return attack_outcomes(evaluator, work, choice.plugin(choice.settings), facts_of(choice))
