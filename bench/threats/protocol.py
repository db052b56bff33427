"""The `protocol` settings."""

from typing import Literal

from pydantic import Field

from bench.core.settings import Settings


class ProtocolSettings(Settings):
    """How a randomised model is attacked."""

    randomised: Literal["stand-in", "published"] = "stand-in"
    """`stand-in` searches without noise and judges on a fresh draw. `published` draws new noise
    for each query and counts any flip, as DNE's code does."""
    checks: int = Field(32, ge=1, le=10_000)
    """Under `stand-in`, the draws of the real model that a flip must survive to end a search."""
