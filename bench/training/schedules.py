"""The learning rate over a training."""

from collections.abc import Sequence

from bench.training.settings import TrainSettings

# InferSent's.
DECAY, SHRINK, LEAST_RATE = 0.99, 5, 1e-5
RISING_SHARE = 0.1


def learning_rate(settings: TrainSettings, done: float, scores: Sequence[float]) -> float:
    """When this share of the steps is done, after epochs with these validation scores."""
    share = 1.0
    if settings.schedule == "falling":
        share = 1 - done
    elif settings.schedule == "triangle":
        share = min(done / RISING_SHARE, (1 - done) / (1 - RISING_SHARE))
    elif settings.schedule == "plateau":
        stalls = sum(score <= max(scores[:epoch]) for epoch, score in enumerate(scores) if epoch)
        share = DECAY ** len(scores) / SHRINK**stalls
    return settings.learning_rate * share


def has_run_out(settings: TrainSettings, scores: Sequence[float]) -> bool:
    is_plateau = settings.schedule == "plateau"
    return is_plateau and bool(scores) and learning_rate(settings, 0, scores) < LEAST_RATE
