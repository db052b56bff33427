"""What the earlier records of schema 2, and all of schema 1, say only in their sentences."""

from typing import Any


def completed(record: dict[str, Any]) -> dict[str, Any]:
    """With its `guidance`. The words are those that were written then, and never change."""
    warnings = " ".join(record["warnings"])
    guidance = {
        "has_gradients": " and gradients" in (record["model"].get("understood") or ""),
        "lacks_scores": "This attack needs scores, and the model gives only labels" in warnings,
        "misleads": "a better attack may go lower" in warnings,
    }
    return {"guidance": guidance} | record if any(guidance.values()) else record
