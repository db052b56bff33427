"""The `train` settings. The defaults are those of Zhou et al. (2020)."""

from typing import Literal

from pydantic import Field

from bench.core.settings import Settings


class TrainSettings(Settings):
    """How every model is trained. A data set, model or defense may have defaults of its own."""

    epochs: int = Field(20, ge=1)
    """Passes over the training rows; the best on validation is kept."""
    rows: int | None = Field(None, ge=1)
    """Train on only this many rows, a fixed and stratified choice."""
    batch_size: int = Field(32, ge=1)
    """Examples in a step."""
    learning_rate: float = Field(5e-4, gt=0, le=1e3)
    """Adam's rate."""
    schedule: Literal["constant", "falling", "triangle"] = "constant"
    """`falling` lowers the rate linearly to 0; `triangle` first raises it over a tenth."""
    weight_decay: float = Field(1e-4, ge=0, le=1e3)
    """L2 penalty on all weights but the word vectors."""
    clip: float = Field(1.0, gt=0, le=1e9)
    """Each element of a gradient is clipped to plus or minus this."""
    clip_norm: float = Field(0.0, ge=0, le=1e9)
    """The norm of the layers' gradient is clipped to this; 0 for no such limit."""
