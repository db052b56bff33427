"""The `train` settings. The defaults are those of Zhou et al. (2020)."""

from pydantic import Field

from bench.core.settings import Settings


class TrainSettings(Settings):
    """How every model is trained. A data set may have defaults of its own."""

    epochs: int = Field(20, ge=1)
    """Passes over the training rows; the best on validation is kept."""
    rows: int | None = Field(None, ge=1)
    """Train on only this many rows, a fixed and stratified choice."""
    batch_size: int = Field(32, ge=1)
    """Examples in a step."""
    learning_rate: float = Field(5e-4, gt=0)
    """Adam's rate."""
    weight_decay: float = Field(1e-4, ge=0)
    """L2 penalty on all weights but the word vectors."""
    clip: float = Field(1.0, gt=0)
    """Each element of a gradient is clipped to plus or minus this."""
