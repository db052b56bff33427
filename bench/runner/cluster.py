"""A run on a Dask cluster. Workers fill this process's cache, and the records are made from that.

Weights and data travel through Dask, so no disk is shared.
"""

import logging
import os
import pickle
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from bench.core.devices import choose_device
from bench.core.errors import InputError, describe
from bench.core.progress import notice
from bench.core.python_files import MODULE_PREFIX
from bench.evaluation.attack import Attack
from bench.records.record import Record
from bench.runner import tasks
from bench.runner.failures import Failure
from bench.runner.job import Job
from bench.runner.measure import measure, sample_of, trial_of
from bench.runner.trained import Trained, checkpoint_file
from bench.training.checkpoint import Checkpoint

try:
    import cloudpickle
    import distributed
except ImportError:
    raise InputError("--workers and --scheduler need Dask: pip install '.[cluster]'.") from None

#: Fixed, so that an example has the same company on any number of workers.
SHARD_EXAMPLES = 50
CONNECT_SECONDS = 20


def measure_on_cluster(
    jobs: Sequence[Job], cluster: int | str, device: str
) -> Iterator[Record | Failure]:
    with _client(cluster, device) as client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        dispatch = _Dispatch(client, device)
        for job in filter(_travels, jobs):
            dispatch.start(job)
        for job in jobs:
            if not _travels(job):
                notice(f"Running here, since workers cannot rebuild it: {job}")
                yield from measure(job)
        yield from dispatch.results()


def _travels(job: Job) -> bool:
    modules = (choice.plugin.__module__ for choice in (*job.subject.choices, *job.attacks))
    return isinstance(job.subject, Trained) and not any(
        m.startswith(MODULE_PREFIX) for m in modules
    )


class _Dispatch:
    def __init__(self, client: Any, device: str) -> None:
        self.client, self.device = client, device
        self.finished: Any = distributed.as_completed()  # type: ignore[no-untyped-call]
        self._sent: dict[tuple[int, ...], Any] = {}
        self._about: dict[Any, tuple[Job, Any]] = {}
        #: By job: its tasks that have not ended, and its trial once it has its weights.
        self._open: Counter[int] = Counter()
        self._trials: dict[int, Any] = {}

    def start(self, job: Job) -> None:
        subject = job.subject
        assert isinstance(subject, Trained)
        corpus = self._send(subject.corpus, lambda: subject.corpus)
        order = tasks.Order(job, subject.key(job.seed), self.device)
        if checkpoint := Checkpoint.read(checkpoint_file(order.key)):
            weights = self.client.submit(pickle.loads, cloudpickle.dumps(checkpoint), pure=False)
        else:
            vectors = self._send((subject.corpus, subject.vectors), subject.initial_vectors)
            weights = self.client.submit(tasks.train, order, corpus, vectors, pure=False)
        self._watch(weights, job, (order, corpus))

    def results(self) -> Iterator[Record | Failure]:
        for future in self.finished:
            job, about = self._about.pop(future)
            self._open[id(job)] -= 1
            try:
                self._collect(job, future, about)
            except Exception as error:
                if id(job) not in self._trials:
                    yield from job.failures(error)
                    continue
                notice(f"A task of {job} failed, and is redone here. {describe(error)}")
            if not self._open[id(job)]:
                del self._trials[id(job)]
                yield from measure(job)

    def _collect(self, job: Job, future: Any, about: Any) -> None:
        if id(job) not in self._trials:
            self._attack(job, future, *about)
        else:
            tasks.keep(self._trials[id(job)], job, about, future.result())

    def _attack(self, job: Job, weights: Any, order: tasks.Order, corpus: Any) -> None:
        checkpoint, path = weights.result(), checkpoint_file(order.key)
        checkpoint.write(path)
        notice(f"Trained: {job}")
        prepared = job.subject.prepare(job.seed)
        trial = self._trials[id(job)] = trial_of(job, prepared)
        work: list[tasks.Work] = [
            tasks.Predict(name) for name in tasks.unpredicted(trial, job, prepared)
        ]
        for index, choice in enumerate(job.attacks):
            if issubclass(choice.plugin, Attack):
                rows = sample_of(job)
                missing = set(trial.uncached(rows, choice.facts))
                shards = (rows[s : s + SHARD_EXAMPLES] for s in range(0, len(rows), SHARD_EXAMPLES))
                work += [
                    tasks.Shard(index, left)
                    for shard in shards
                    if (left := [row for row in shard if row in missing])
                ]
        for one in work:
            self._watch(
                self.client.submit(tasks.evaluate, order, corpus, weights, one, pure=False),
                job,
                one,
            )

    def _send(self, key: Any, make: Any) -> Any:
        """As a task and not by `scatter`, so that Dask can make it again if a worker dies."""
        ids = tuple(map(id, key if isinstance(key, tuple) else [key]))
        if ids not in self._sent:
            self._sent[ids] = self.client.submit(
                pickle.loads, cloudpickle.dumps(make()), pure=False
            )
        return self._sent[ids]

    def _watch(self, future: Any, job: Job, about: Any) -> None:
        self._about[future] = job, about
        self._open[id(job)] += 1
        self.finished.add(future)


@contextmanager
def _client(cluster: int | str, device: str) -> Iterator[Any]:
    dask: Any = distributed
    if isinstance(cluster, str):
        try:
            client = dask.Client(cluster, timeout=CONNECT_SECONDS)
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot reach a Dask scheduler at {cluster}. {describe(error)}"
            ) from None
        with client:
            notice(f"The cluster has {len(client.nthreads())} worker(s) so far.")
            yield client
        return
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "dashboard": False}
    workers = {
        number: {
            "cls": dask.Nanny,
            "options": {
                **loopback,
                "nthreads": 1,
                "memory_limit": 0,
                "env": env,
                "silence_logs": logging.ERROR,
            },
        }
        for number, env in enumerate(worker_environments(cluster, device))
    }
    scheduler = {"cls": dask.Scheduler, "options": {**loopback, "port": 0}}
    with (
        dask.SpecCluster(workers, scheduler, silence_logs=logging.ERROR) as local,
        dask.Client(local) as client,
    ):
        yield client


def worker_environments(workers: int, device: str) -> list[dict[str, str]]:
    """Each gets its share of the threads, and one GPU where there are any."""
    threads = str(max(1, torch.get_num_threads() // workers))
    shared = {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads, tasks.THREADS: threads}
    if choose_device(device).type != "cuda" or ":" in device:
        return [shared] * workers
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = visible.split(",") if visible else list(map(str, range(torch.cuda.device_count())))
    return [shared | {"CUDA_VISIBLE_DEVICES": gpus[n % len(gpus)]} for n in range(workers)]
