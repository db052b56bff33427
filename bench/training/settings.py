"""The `train` settings, and the learning rate that they give. The defaults are Zhou et al.'s."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from bench.core.settings import Added, Settings

SGD_RATE = 0.1


class TrainSettings(Settings):
    """How every model is trained. A data set, model or defense may have defaults of its own."""

    epochs: int = Field(20, ge=1)
    """Passes over the training rows; the best on validation is kept."""
    rows: int | None = Field(None, ge=1)
    """Train on only this many rows, a fixed and stratified choice."""
    validation_rows: Annotated[int | None, Added(None)] = Field(None, ge=1)
    """Validate on only this many rows, chosen in the same way. The record then has no
    `validation_accuracy`, which is of the whole split."""
    tokens: Annotated[int | None, Added(None)] = Field(None, ge=2)
    """Of a longer text, train on only this many tokens: half from its start and half from its end.
    Predictions still read all that the model can."""
    batch_size: int = Field(32, ge=1)
    """Examples in a step."""
    optimiser: Literal["adam", "sgd"] = "adam"
    """Changing it also resets the default rate, to 5e-4 for `adam` and 0.1 for `sgd`."""
    learning_rate: float = Field(5e-4, gt=0, le=1e3)
    """The optimiser's rate."""
    vector_rate: Annotated[float, Added(1.0)] = Field(1.0, gt=0, le=1e6)
    """The word vectors learn at this multiple of that rate."""
    schedule: Literal["constant", "falling", "triangle", "plateau"] = "constant"
    """`falling` lowers the rate linearly to 0; `triangle` first raises it over a tenth; `plateau`
    divides it by 5 after an epoch that is no better, and stops below 1e-5."""
    weight_decay: float = Field(1e-4, ge=0, le=1e3)
    """L2 penalty on all weights but the word vectors."""
    clip: float = Field(1.0, ge=0, le=1e9)
    """Each element of a gradient is clipped to plus or minus this; 0 for no such limit."""
    clip_norm: float = Field(0.0, ge=0, le=1e9)
    """The norm of the layers' gradient is clipped to this; 0 for no such limit."""
    precision: Literal["float32", "bfloat16"] = "float32"
    """Of training's forward pass. A transformer's default is bfloat16 on a GPU that has it."""

    @classmethod
    def layered(cls, layers: Iterable[Mapping[str, Any]]) -> Self:
        """Each layer overrides those before it. A rate never outlives its optimiser."""
        values: dict[str, Any] = {"optimiser": "adam"}
        for layer in layers:
            if layer.get("optimiser", values["optimiser"]) != values["optimiser"]:
                values.pop("learning_rate", None)
            values |= layer
        if values["optimiser"] == "sgd":
            values.setdefault("learning_rate", SGD_RATE)
        return cls.parse("train", values)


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
