"""What a worker of a cluster does. Nothing here imports Dask."""

import os
from dataclasses import dataclass, replace
from threading import Lock
from typing import Any

import torch
from torch import Tensor

from bench.core.devices import choose_device
from bench.core.errors import BenchError
from bench.evaluation.attack import Attack
from bench.evaluation.trial import Trial
from bench.runner.corpus import Corpus
from bench.runner.job import Job
from bench.runner.measure import trial_of
from bench.runner.subject import Prepared
from bench.runner.trained import Trained
from bench.text.vectors import Vectors
from bench.text.vocabulary import Vocabulary
from bench.training.checkpoint import Checkpoint

#: Dask sets the usual variables to 1 in every worker that it starts.
THREADS = "BENCH_WORKER_THREADS"

# Training seeds torch's global generator, so a worker with several threads takes turns.
_turn = Lock()
_latest: dict[str, Trial] = {}


@dataclass(frozen=True)
class Shard:
    #: Its place among the job's attacks.
    attack: int
    rows: list[int]


@dataclass(frozen=True)
class Predict:
    split: str


Work = Shard | Predict


@dataclass(frozen=True)
class _Sent(Vectors):
    content: Any = None

    def load(self, vocabulary: Vocabulary, device: torch.device) -> tuple[Tensor, int]:
        vectors, missing = self.content
        return vectors.clone(), missing  # Training changes them, and other tasks have them too.


class Order:
    """A job without its data, which travels once for all jobs."""

    def __init__(self, job: Job, key: str, device: str) -> None:
        subject = job.subject
        assert isinstance(subject, Trained)
        self.key, self.device, self.name = key, device, os.urandom(8).hex()
        self._job: dict[str, Any] = {
            **vars(job),
            "source": None,
            "subject": None,
            "undefended": None,
        }
        self._subject = (subject.split_name, subject.blueprint, subject.settings, subject.vectors)
        self._plugins = [choice.facts for choice in (*subject.choices, *job.attacks)]

    def job(self, corpus: Corpus, vectors: Any = None) -> tuple[Job, Trained]:
        if threads := os.environ.get(THREADS):
            torch.set_num_threads(int(threads))
        split, blueprint, settings, source = self._subject
        device = choose_device(self.device)
        sent = source and _Sent(source.name, source.path, source.checksum, vectors)
        # Copies, whose checksums are then of this worker's code.
        plugins: dict[str, Any] = {
            "model": replace(blueprint.model),
            "defense": replace(blueprint.defense),
        }
        trained = Trained(
            corpus, split, replace(blueprint, device=device, **plugins), settings, sent
        )
        attacks = list(map(replace, self._job["attacks"]))
        own: dict[str, Any] = {
            "source": corpus.source,
            "subject": trained,
            "device": device,
            "attacks": attacks,
        }
        job = Job(**self._job | own)
        facts = [choice.facts for choice in (*trained.choices, *attacks)]
        if trained.key(job.seed) != self.key or facts != self._plugins:
            raise BenchError(
                "A worker has another version of bench or of a plugin. Install the same."
            )
        return job, trained


def train(order: Order, corpus: Corpus, vectors: Any) -> Checkpoint:
    with _turn:
        job, trained = order.job(corpus, vectors)
        return trained.checkpoint(job.seed)


def evaluate(order: Order, corpus: Corpus, checkpoint: Checkpoint, work: Work) -> Any:
    with _turn:
        job, trained = order.job(corpus)
        if order.name not in _latest:
            _latest.clear()
            # No outcome is cached here: workers that share a cache would wait for each other.
            trial = trial_of(job, trained.prepared(checkpoint, order.key))
            _latest[order.name] = replace(trial, fingerprint=None)
        trial = _latest[order.name]
        if isinstance(work, Predict):
            return replace(trial, split=corpus.source.split(work.split)).predictions()
        choice = job.attacks[work.attack]
        attack = choice.plugin(choice.settings)
        assert isinstance(attack, Attack)
        return trial.attack_outcomes(work.rows, attack, choice.facts)


def unpredicted(trial: Trial, job: Job, prepared: Prepared) -> list[str]:
    """The whole splits on which the job's records will have an accuracy that is not cached."""
    names = {"validation", *[job.subject.split_name] * prepared.is_cheap}
    return [n for n in sorted(names) if not replace(trial, split=job.source.split(n)).is_predicted]


def keep(trial: Trial, job: Job, work: Work, result: Any) -> None:
    """Put a worker's result into this process's cache."""
    if isinstance(work, Shard):
        trial.keep(job.attacks[work.attack].facts, *result)
    elif result[1] is None:
        replace(trial, split=job.source.split(work.split)).keep_predictions(result[0])
