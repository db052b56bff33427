"""How long a transformer's training will take, told before its first step."""

import time
from collections.abc import Callable

import numpy as np

from bench.core.arrays import Ints
from bench.core.progress import duration
from bench.core.streams import stream
from bench.training.learner import B, Feed, Passes, Progress
from bench.training.settings import TrainSettings

#: Fewer would leave the processor waiting for the weights, and so give too long a time.
TRIAL_TOKENS = 400
#: A first pass also sets much up. That shows in one shorter than this, which is therefore repeated.
SHORT_SECONDS = 10.0
LONG_SECONDS = 600.0


def estimate(
    passes: Passes[B], training: Feed[B], validation: Feed[B], settings: TrainSettings, done: int
) -> str:
    """For the epochs after `done`, from a trial on a few rows that leaves the learner as it was."""
    learner, epochs = passes.learner, settings.epochs
    before = {name: tensor.clone() for name, tensor in learner.state_dict().items()}
    last, rng = Progress(epochs - 1, epochs, 1 - 1 / (2 * epochs)), stream("trial")
    learner.train()
    learning = _seconds(training, lambda rows: passes.backpropagate(training, rows, last, rng))
    learner.zero_grad()
    learner.eval()
    validating = _seconds(validation, lambda rows: passes.scores(validation, rows, rng))
    learner.load_state_dict(before)

    seconds = (epochs - done) * (learning + validating)
    may_be_less = settings.schedule == "plateau" or done < learner.warm_up_epochs(epochs)
    said = (
        f"Training will take {'at most ' if may_be_less else ''}about {duration(max(1, seconds))}."
    )
    if seconds <= LONG_SECONDS:
        return said
    tokens = min(round(training.lengths.mean()), settings.tokens or training.lengths.max())
    now = {"rows": len(training.lengths), "tokens": tokens}
    if epochs > 1:
        now["epochs"] = epochs
    if validating > learning / 4:
        now["validation_rows"] = len(validation.lengths)
    *others, final = (f"train.{name} (now {value:,})" for name, value in now.items())
    return f"{said} To shorten it, --set a lower {', '.join(others)} or {final}."


def _seconds(feed: Feed[B], work: Callable[[Ints], object]) -> float:
    """That `work` would take on all rows."""
    tokens = feed.lengths + 1  # Even an empty text takes time.
    order = np.argsort(tokens, kind="stable")
    # A token costs more in a longer text, so the trial's are as long as the median token's.
    middle = int(np.searchsorted(tokens[order].cumsum(), tokens.sum() / 2))
    count = min(feed.size, max(1, round(TRIAL_TOKENS / tokens[order[middle]])))
    rows = order[: middle + 1][-count:]
    for _ in range(2):
        started = time.monotonic()
        work(rows)
        if (seconds := time.monotonic() - started) > SHORT_SECONDS:
            break
    return seconds * float(tokens.sum() / tokens[rows].sum())
