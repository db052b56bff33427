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

from bench.core import registry
from bench.core.arrays import chunks
from bench.core.devices import choose_device
from bench.core.errors import InputError, describe
from bench.core.plugin import Plugin
from bench.core.progress import notice
from bench.core.python_files import MODULE_PREFIX
from bench.core.storage.hub_branches import settled_commits
from bench.core.storage.tensor_files import DamagedFile
from bench.runner.cluster import worker
from bench.runner.cluster.worker import Order
from bench.runner.evaluators import attack_of, evaluator_of, sample_of, whole_splits
from bench.runner.inputs import Inputs
from bench.runner.opening import open_system
from bench.runner.training import Training
from bench.search.attack import Attack
from bench.spec.plugins import facts_of
from bench.spec.spec import Spec
from bench.training.checkpoint import Checkpoint

try:
    import cloudpickle
    import distributed
except ImportError:
    raise InputError("--workers and --scheduler need Dask: pip install '.[cluster]'.") from None

#: Fixed, so that an example has the same company on any number of workers.
SHARD_EXAMPLES = 50
CONNECT_SECONDS = 20


#: The specs of a model, and why it could not be trained, if so.
Done = tuple[Sequence[Spec], Exception | None]


def cached_by_workers(
    models: Sequence[Sequence[Spec]], inputs: Inputs, cluster: int | str, device: str
) -> Iterator[Done]:
    """Each model, as soon as workers have done what they can of it."""
    with _client(cluster, device) as client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        dispatch = _Dispatch(client, inputs, device)
        for specs in filter(_travels, models):
            dispatch.start(specs)
        for specs in filterfalse(_travels, models):
            notice(f"Running here, since workers cannot rebuild it: {specs[0].model_title}")
            yield specs, None
        yield from dispatch.results()


def workers_have_bfloat16(scheduler: str, device: str) -> bool:
    with _client(scheduler, device) as client:
        notice("Asking a worker which precision its device trains in.")
        return bool(client.submit(worker.trains_in_bfloat16, device, pure=False).result())


def _travels(specs: Sequence[Spec]) -> bool:
    refs = {(kind, ref.name) for spec in specs for kind, ref in spec.refs()}
    named = (one for one in refs if one[0] in ("defense", "attack"))
    modules = (registry.load(kind, name, Plugin).__module__ for kind, name in named)
    return specs[0].trains and not any(module.startswith(MODULE_PREFIX) for module in modules)


class _Dispatch:
    def __init__(self, client: Any, inputs: Inputs, device: str) -> None:
        self.client, self.inputs, self.device = client, inputs, device
        self.finished: Any = distributed.as_completed()  # type: ignore[no-untyped-call]
        self._sent: dict[object, Any] = {}
        #: For each task: its model's specs, what takes its result, and whether it is the training.
        self._about: dict[Any, tuple[Sequence[Spec], Callable[[Any], None], bool]] = {}
        self._open: Counter[int] = Counter()

    def start(self, specs: Sequence[Spec]) -> None:
        training, name = Training(specs[0], self.inputs), uuid4().hex
        corpus = self._send(id(training.corpus), lambda: training.corpus)
        source = self.inputs.vectors(training.source)
        commits = settled_commits()
        order = partial(Order, device=self.device, vectors=source, model=name, commits=commits)
        orders = [
            order(spec, worker.code_of(spec, self.inputs), table=self.inputs.attack_table(spec))
            for spec in specs
        ]
        try:
            weights = self._send(name, partial(Checkpoint.read, training.file))
        except DamagedFile:
            vectors = self._send((id(training.corpus), source), training.initial_vectors)
            weights = self.client.submit(worker.train, orders[0], corpus, vectors, pure=False)
        self._sent.pop(name, None)  # So that the cluster may forget them once they are used.
        self._watch(weights, specs, partial(self._attack, specs, orders, corpus, weights), True)

    def results(self) -> Iterator[Done]:
        for future in self.finished:
            specs, take, is_training = self._about.pop(future)
            self._open[id(specs)] -= 1
            try:
                take(future.result())
            except Exception as error:
                if is_training and not self._open[id(specs)]:
                    yield specs, error
                    continue
                notice(f"A task of {specs[0].model_title} is redone here. {describe(error)}")
            if not self._open[id(specs)]:
                yield specs, None

    def _attack(
        self, specs: Sequence[Spec], orders: list[Order], corpus: Any, weights: Any, got: Checkpoint
    ) -> None:
        """Store the weights, and hand out what the cache lacks of their specs."""
        inputs, source = self.inputs, self.inputs.data(specs[0].data)
        if Training(specs[0], inputs).checkpoint(lambda: got).checksum != got.checksum:
            return  # Another run stored its own meanwhile, so this model is measured here.
        notice(f"Trained: {specs[0].model_title}")
        opened, asked = open_system(specs[0], replace(inputs, given={"checkpoint": got})), set()

        def submit(order: Order, work: str | list[int], take: Callable[[Any], None]) -> None:
            future = self.client.submit(worker.evaluate, order, corpus, weights, work, pure=False)
            self._watch(future, specs, take, False)

        for spec, order in zip(specs, orders, strict=True):
            evaluator, attack = evaluator_of(spec, inputs, opened), attack_of(spec, inputs)
            for name in whole_splits(spec):
                whole = replace(evaluator, split=source.split(name))
                if not whole.is_predicted and whole.key() not in asked:
                    asked.add(whole.key())
                    submit(order, name, whole.keep_predictions)
            if attack and issubclass(attack.plugin, Attack):
                rows, facts = sample_of(spec, inputs), facts_of(attack)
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

    def _watch(self, future: Any, specs: Sequence[Spec], take: Any, is_training: bool) -> None:
        self._about[future] = specs, take, is_training
        self._open[id(specs)] += 1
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
