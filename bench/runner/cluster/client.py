"""A run on a Dask cluster. Workers fill this process's cache, and the records are made from that.

Weights and data travel through Dask, so no disk is shared.
"""

import logging
import os
import pickle
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import filterfalse
from typing import Any
from uuid import uuid4

import torch

from bench import registry
from bench.core.arrays import chunks
from bench.core.devices import choose_device
from bench.core.errors import InputError, describe
from bench.core.plugin import Plugin
from bench.core.progress import notice
from bench.core.python_files import MODULE_PREFIX
from bench.records.cell import Cell
from bench.records.identity import facts_of
from bench.records.record import Record
from bench.runner.cluster import worker
from bench.runner.cluster.worker import Order
from bench.runner.inputs import Inputs
from bench.runner.measuring.evaluators import attack_of, evaluator_of, sample_of, whole_splits
from bench.runner.measuring.running import Failure, measure
from bench.runner.opening import open_victim
from bench.runner.training import Training
from bench.search.attack import Attack
from bench.storage.hub_branches import settled_commits
from bench.storage.tensor_files import DamagedFile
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
    models: Sequence[Sequence[Cell]], inputs: Inputs, cluster: int | str, device: str
) -> Iterator[Record | Failure]:
    with _client(cluster, device) as client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        dispatch = _Dispatch(client, inputs, device)
        for cells in filter(_travels, models):
            dispatch.start(cells)
        for cells in filterfalse(_travels, models):
            notice(f"Running here, since workers cannot rebuild it: {cells[0].model_title}")
            yield from measure(cells, inputs)
        yield from dispatch.results()


def workers_have_bfloat16(scheduler: str, device: str) -> bool:
    with _client(scheduler, device) as client:
        notice("Asking a worker which precision its device trains in.")
        return bool(client.submit(worker.trains_in_bfloat16, device, pure=False).result())


def _travels(cells: Sequence[Cell]) -> bool:
    named = [("defense", cells[0].defense), *(("attack", cell.attack) for cell in cells)]
    modules = (registry.load(kind, part.name, Plugin).__module__ for kind, part in named if part)
    return cells[0].trains and not any(module.startswith(MODULE_PREFIX) for module in modules)


class _Dispatch:
    def __init__(self, client: Any, inputs: Inputs, device: str) -> None:
        self.client, self.inputs, self.device = client, inputs, device
        self.finished: Any = distributed.as_completed()  # type: ignore[no-untyped-call]
        self._sent: dict[object, Any] = {}
        #: For each task: its model's cells, what takes its result, and whether it is the training.
        self._about: dict[Any, tuple[Sequence[Cell], Callable[[Any], None], bool]] = {}
        self._open: Counter[int] = Counter()

    def start(self, cells: Sequence[Cell]) -> None:
        training, name = Training(cells[0], self.inputs), uuid4().hex
        corpus = self._send(id(training.corpus), lambda: training.corpus)
        source = self.inputs.vectors(cells[0])
        commits = settled_commits()
        order = partial(Order, device=self.device, vectors=source, model=name, commits=commits)
        orders = [
            order(cell, worker.code_of(cell, self.inputs), table=self.inputs.attack_table(cell))
            for cell in cells
        ]
        try:
            weights = self._send(name, partial(Checkpoint.read, training.file))
        except DamagedFile:
            vectors = self._send((id(training.corpus), source), training.initial_vectors)
            weights = self.client.submit(worker.train, orders[0], corpus, vectors, pure=False)
        self._sent.pop(name, None)  # So that the cluster may forget them once they are used.
        self._watch(weights, cells, partial(self._attack, cells, orders, corpus, weights), True)

    def results(self) -> Iterator[Record | Failure]:
        for future in self.finished:
            cells, take, is_training = self._about.pop(future)
            self._open[id(cells)] -= 1
            try:
                take(future.result())
            except Exception as error:
                if is_training and not self._open[id(cells)]:
                    yield from (Failure(str(cell), error) for cell in cells)
                    continue
                notice(f"A task of {cells[0].model_title} is redone here. {describe(error)}")
            if not self._open[id(cells)]:
                yield from measure(cells, self.inputs)

    def _attack(
        self, cells: Sequence[Cell], orders: list[Order], corpus: Any, weights: Any, got: Checkpoint
    ) -> None:
        """Store the weights, and hand out what the cache lacks of their cells."""
        inputs, source = self.inputs, self.inputs.data(cells[0].dataset)
        if Training(cells[0], inputs).checkpoint(lambda: got).checksum != got.checksum:
            return  # Another run stored its own meanwhile, so this model is measured here.
        notice(f"Trained: {cells[0].model_title}")
        opened, asked = open_victim(cells[0], replace(inputs, given={"checkpoint": got})), set()

        def submit(order: Order, work: str | list[int], take: Callable[[Any], None]) -> None:
            future = self.client.submit(worker.evaluate, order, corpus, weights, work, pure=False)
            self._watch(future, cells, take, False)

        for cell, order in zip(cells, orders, strict=True):
            evaluator, attack = evaluator_of(cell, inputs, opened), attack_of(cell, inputs)
            for name in whole_splits(cell):
                whole = replace(evaluator, split=source.split(name))
                if not whole.is_predicted and whole.key() not in asked:
                    asked.add(whole.key())
                    submit(order, name, whole.keep_predictions)
            if attack and issubclass(attack.plugin, Attack):
                rows, facts = sample_of(cell, inputs), facts_of(attack)
                missing = set(evaluator.uncached(rows, facts))
                for shard in chunks(rows, SHARD_EXAMPLES):
                    if left := [row for row in shard if row in missing]:
                        submit(order, left, partial(evaluator.keep, facts))

    def _send(self, key: object, make: Callable[[], object]) -> Any:
        """As a task and not by `scatter`, so that Dask can make it again if a worker dies."""
        if key not in self._sent:
            packed = cloudpickle.dumps(make())
            self._sent[key] = self.client.submit(pickle.loads, packed, pure=False)
        return self._sent[key]

    def _watch(self, future: Any, cells: Sequence[Cell], take: Any, is_training: bool) -> None:
        self._about[future] = cells, take, is_training
        self._open[id(cells)] += 1
        self.finished.add(future)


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
