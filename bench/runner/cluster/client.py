"""A run on a Dask cluster. Workers fill this process's cache, and the records are made from that.

Weights and data travel through Dask, so no disk is shared.
"""

import logging
import os
import pickle
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import filterfalse
from typing import Any
from uuid import uuid4

import torch

from bench.core import registry
from bench.core.arrays import chunks
from bench.core.devices import choose_device
from bench.core.errors import InputError, describe
from bench.core.plugin import Plugin
from bench.core.progress import notice
from bench.core.python_files import MODULE_PREFIX
from bench.core.storage.hub_branches import settled_commits
from bench.core.storage.tensor_files import DamagedFile
from bench.runner.cell import Cell
from bench.runner.cluster import worker
from bench.runner.cluster.worker import Order
from bench.runner.opening import open_system
from bench.runner.training import Training
from bench.search.attack import Attack
from bench.spec.plugins import facts_of
from bench.training.checkpoint import Checkpoint

try:
    import cloudpickle
    import distributed
except ImportError:
    raise InputError("--workers and --scheduler need Dask: pip install '.[cluster]'.") from None

#: Fixed, so that an example has the same company on any number of workers.
SHARD_EXAMPLES = 50
CONNECT_SECONDS = 20

#: The cells of a model, and why it could not be trained, if so.
Done = tuple[Sequence[Cell], Exception | None]


def cached_by_workers(
    models: Sequence[Sequence[Cell]], cluster: int | str, device: str
) -> Iterator[Done]:
    """Each model, as soon as workers have done what they can of it."""
    with _client(cluster, device) as client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        shared: dict[object, Any] = {}
        started = (_Job(cells, client, device, shared) for cells in filter(_travels, models))
        jobs = {job.weights: job for job in started}
        for cells in filterfalse(_travels, models):
            notice(f"Running here, since workers cannot rebuild it: {cells[0].spec.model_title}")
            yield cells, None
        finished: Any = distributed.as_completed(list(jobs))  # type: ignore[no-untyped-call]
        for future in finished:
            job = jobs.pop(future)
            try:
                if future is job.weights:
                    job.hand_out(future.result())
                    jobs |= dict.fromkeys(job.tasks, job)
                    finished.update(job.tasks)
                else:
                    job.tasks.pop(future)(future.result())
            except Exception as error:
                if future is job.weights:
                    yield job.cells, error
                    continue
                title = job.cells[0].spec.model_title
                notice(f"A task of {title} is redone here. {describe(error)}")
            if not job.tasks:
                yield job.cells, None


def workers_have_bfloat16(scheduler: str, device: str) -> bool:
    with _client(scheduler, device) as client:
        notice("Asking a worker which precision its device trains in.")
        return bool(client.submit(worker.trains_in_bfloat16, device, pure=False).result())


def _travels(cells: Sequence[Cell]) -> bool:
    refs = {(kind, ref.name) for cell in cells for kind, ref in cell.spec.refs()}
    named = (one for one in refs if one[0] in ("defense", "attack"))
    modules = (registry.load(kind, name, Plugin).__module__ for kind, name in named)
    return cells[0].spec.trains and not any(one.startswith(MODULE_PREFIX) for one in modules)


class _Job:
    """One model: its training, and then the tasks that need its weights."""

    def __init__(
        self, cells: Sequence[Cell], client: Any, device: str, shared: dict[object, Any]
    ) -> None:
        """`shared` has what was sent for other models, and may serve this one too."""
        self.cells, self.submit = cells, partial(client.submit, pure=False)
        first, training = cells[0], Training(cells[0])
        order = partial(Order, model=uuid4().hex, device=device, commits=settled_commits())
        self.orders = [order(cell.spec, worker.code_of(cell), cell.attack_table) for cell in cells]
        #: Those that have not ended, each with what caches its result.
        self.tasks: dict[Any, Callable[[Any], None]] = {}
        if (rows := id(first.corpus)) not in shared:
            shared[rows] = self._send(first.corpus)
        self.corpus = shared[rows]
        try:
            self.weights = self._send(Checkpoint.read(training.file))
        except DamagedFile:
            if (start := (rows, first.vectors)) not in shared:
                shared[start] = self._send(training.initial_vectors())
            self.weights = self.submit(worker.train, self.orders[0], self.corpus, shared[start])

    def _send(self, value: object) -> Any:
        """As a task and not by `scatter`, so that Dask can make it again if a worker dies."""
        return self.submit(pickle.loads, cloudpickle.dumps(value))

    def hand_out(self, weights: Checkpoint) -> None:
        """Store the weights, and start a task for all that the cache lacks of the cells."""
        first = self.cells[0]
        if Training(first).checkpoint(lambda: weights).checksum != weights.checksum:
            return  # Another run stored its own meanwhile, so this model is measured here.
        notice(f"Trained: {first.spec.model_title}")
        opened, asked = open_system(first, weights), set()
        for cell, order in zip(self.cells, self.orders, strict=True):
            evaluator, attack = opened.evaluator(cell), cell.attack
            evaluate = partial(self.submit, worker.evaluate, order, self.corpus, self.weights)
            for name in cell.whole_splits():
                whole = replace(evaluator, split=cell.data.split(name))
                if not whole.is_predicted and whole.key() not in asked:
                    asked.add(whole.key())
                    self.tasks[evaluate(name)] = whole.keep_predictions
            if attack and issubclass(attack.plugin, Attack):
                rows, facts = cell.sample(), facts_of(attack)
                missing = set(evaluator.uncached(rows, facts))
                for shard in chunks(rows, SHARD_EXAMPLES):
                    if left := [row for row in shard if row in missing]:
                        self.tasks[evaluate(left)] = partial(evaluator.keep, facts)


@contextmanager
def _client(cluster: int | str, device: str) -> Iterator[Any]:
    dask: Any = distributed
    if isinstance(cluster, str):
        try:
            client = dask.Client(cluster, timeout=CONNECT_SECONDS)
        except (OSError, ValueError) as error:
            said = f"Cannot reach a Dask scheduler at {cluster}. {describe(error)}"
            raise InputError(said) from None
        with client:
            notice(f"The cluster has {len(client.nthreads())} worker(s) so far.")
            yield client
        return
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "dashboard": False}
    options = {**loopback, "nthreads": 1, "memory_limit": 0, "silence_logs": logging.ERROR}
    envs = enumerate(worker_environments(cluster, device))
    workers = {n: {"cls": dask.Nanny, "options": options | {"env": env}} for n, env in envs}
    scheduler = {"cls": dask.Scheduler, "options": {**loopback, "port": 0}}
    local = dask.SpecCluster(workers, scheduler, silence_logs=logging.ERROR)
    with local, dask.Client(local) as client:
        yield client


def worker_environments(workers: int, device: str) -> list[dict[str, str]]:
    """Each gets its share of the threads, and one GPU where there are any."""
    threads = str(max(1, torch.get_num_threads() // workers))
    shared = {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads, worker.THREADS: threads}
    if choose_device(device).type != "cuda" or ":" in device:
        return [shared] * workers
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = visible.split(",") if visible else list(map(str, range(torch.cuda.device_count())))
    return [shared | {"CUDA_VISIBLE_DEVICES": gpus[n % len(gpus)]} for n in range(workers)]
