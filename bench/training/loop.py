"""The one training loop. It saves after each epoch, and goes on from there if it was stopped."""

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from bench.core.devices import full_precision, without_denormals
from bench.core.errors import BenchError
from bench.core.progress import duration, notice, track
from bench.core.storage.tensor_files import read_cached, write_tensors
from bench.core.streams import derive_seed, stream
from bench.data.dataset import Split
from bench.models.text_model import TextModel
from bench.training.estimate import estimate
from bench.training.learner import B, Feed, Learner, Passes, Progress
from bench.training.optimiser import Optimiser
from bench.training.settings import TrainSettings, has_run_out, learning_rate


@dataclass
class History:
    #: The defense's validation score after each epoch.
    scores: list[float] = field(default_factory=list)
    seconds: float = 0.0
    warm_up: int = 0

    @property
    def best_epoch(self) -> int:
        """From 1. Of equals, the last; one of the warm-up only until there is another."""
        ranked = (
            (epoch > self.warm_up, score, epoch) for epoch, score in enumerate(self.scores, 1)
        )
        return max(ranked)[-1]

    @property
    def defended_scores(self) -> list[float]:
        return self.scores[self.warm_up :]


@contextmanager
def torch_stream(device: torch.device, *purpose: int | str) -> Iterator[None]:
    """Seed torch's global generator, which layers draw from, and give the caller's back after."""
    gpus = [] if device.type == "cpu" else [device.index or 0]
    with torch.random.fork_rng(gpus, device_type=device.type if gpus else "cuda"):
        # `torch.manual_seed` is slow, and also seeds the GPUs, whose generators were not forked.
        (torch if gpus else torch.default_generator).manual_seed(derive_seed(*purpose))
        yield


@without_denormals()
def train(
    learner: Learner[B],
    training: Feed[B],
    validation: Feed[B],
    settings: TrainSettings,
    seed: int,
    state_file: Path | None,
) -> History:
    """Leave `learner` at its best epoch on validation.

    Without a `state_file` the training is a short one: it is not saved, and reports no epochs.
    """
    optimiser, passes = Optimiser(learner, settings), Passes(learner, settings)
    history, best = _resume(learner, optimiser, state_file)
    history.warm_up = learner.warm_up_epochs(settings.epochs)
    done, steps = len(history.scores), settings.epochs * len(training)
    # There a step can take minutes. Elsewhere the bar soon tells the time left.
    if learner.is_costly and learner.device.type == "cpu" and done < settings.epochs:
        with torch_stream(learner.device, "trial"), torch.enable_grad():
            notice(estimate(passes, training, validation, settings, done))
    with track("Training", steps, done * len(training)) as advance:
        for epoch in range(done, settings.epochs):
            if has_run_out(settings, history.defended_scores):
                break
            started = time.monotonic()
            learner.train()
            rng = stream(seed, "defense", epoch)
            total = torch.zeros((), device=learner.device)
            with torch_stream(learner.device, seed, "dropout", epoch), torch.enable_grad():
                batches = training.shuffled(stream(seed, "order", epoch))
                for step, rows in enumerate(batches, epoch * len(training)):
                    progress = Progress(epoch, settings.epochs, step / steps)
                    total += passes.backpropagate(training, rows, progress, rng)
                    share = (step + 0.5) / steps
                    optimiser.step(learning_rate(settings, share, history.defended_scores))
                    advance(1)
            mean_loss = float(total) / len(training)
            if not math.isfinite(mean_loss):
                raise BenchError(
                    f"Training diverged in epoch {epoch + 1}: the loss is {mean_loss}. "
                    "Lower train.learning_rate, or any step size of the defense."
                )
            learner.eval()
            # The same draws after every epoch, so that epochs differ only in their weights.
            with torch_stream(learner.device, seed, "validation"), full_precision():
                history.scores.append(passes.validate(validation, stream(seed, "validation")))
            if history.best_epoch == epoch + 1:
                best = {name: t.to("cpu", copy=True) for name, t in learner.state_dict().items()}
            seconds = time.monotonic() - started
            history.seconds += seconds
            if state_file:
                _save(learner, optimiser, history, best, state_file)
                notice(
                    f"Epoch {epoch + 1} of {settings.epochs}: loss {mean_loss:.3f}, "
                    f"validation score {history.scores[-1]:.3f}, {duration(seconds)}"
                )
    learner.load_state_dict(best)
    learner.eval()
    return history


def fit(model: TextModel, training: Split, validation: Split, seed: int) -> History:
    """A model that fits itself does so in what counts as one epoch."""
    started = time.monotonic()
    model.fit(training, validation, stream(seed, "fitting"))
    is_right = model.logits(validation.texts).argmax(1) == validation.classes
    return History([float(is_right.mean())], time.monotonic() - started)


def _save(
    learner: Learner[Any],
    optimiser: Optimiser,
    history: History,
    best: dict[str, Tensor],
    path: Path,
) -> None:
    parts = {"weights": learner.state_dict(), "optimiser": optimiser.state()}
    if history.best_epoch < len(history.scores):
        parts["best"] = best
    tensors = {f"{part}/{name}": t for part, state in parts.items() for name, t in state.items()}
    write_tensors(path, tensors, asdict(history))


def _resume(
    learner: Learner[Any], optimiser: Optimiser, path: Path | None
) -> tuple[History, dict[str, Tensor]]:
    saved = read_cached(path) if path else None
    if saved is None:
        return History(), {}
    tensors, history = saved[0], History(**saved[1])
    notice(f"Resuming after epoch {len(history.scores)}.")
    learner.load_state_dict(_part(tensors, "weights/"))
    optimiser.restore(_part(tensors, "optimiser/"))
    return history, _part(tensors, "best/") or _part(tensors, "weights/")


def _part(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): t for name, t in tensors.items() if name.startswith(prefix)}
