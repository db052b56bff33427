"""A scikit-learn pipeline is asked for scores and then for labels. Its features are made once."""

import sys
from copy import deepcopy
from typing import Any

_SCORES = ("predict_proba", "decision_function")


class SharedFeatures:
    """Does what the pipeline's own two methods do. Making features is nearly all of their time."""

    def __init__(self, pipeline: Any, method: str) -> None:
        self._pipeline, self._method = pipeline, method
        #: The latest texts that were scored, with their features.
        self._scored: tuple[list[Any], Any] | None = None

    @staticmethod
    def fits(model: Any, method: str) -> bool:
        """A subclass, or a patched method, may do more than run the steps."""
        module = sys.modules.get("sklearn.pipeline")
        if not (module and type(model) is module.Pipeline and method in _SCORES):
            return False
        return hasattr(model, "predict") and vars(model).keys().isdisjoint((method, "predict"))

    def scores(self, texts: list[Any]) -> Any:
        """Always afresh, so that a step that draws is still seen to."""
        self._scored = scored = list(texts), self._features(texts)
        # The last step may write to what it is given.
        return getattr(self._pipeline[-1], self._method)(deepcopy(scored[1]))

    def predict(self, texts: list[Any]) -> Any:
        scored, self._scored = self._scored, None
        features = scored[1] if scored and scored[0] == texts else self._features(texts)
        return self._pipeline[-1].predict(features)

    def _features(self, features: Any) -> Any:
        for _, step in self._pipeline.steps[:-1]:
            if step is not None and step != "passthrough":
                features = step.transform(features)
        return features
