"""The genetic attack with the language-model filter of Jia et al. (2019)."""

from typing import Any

import torch
from pydantic import Field, field_serializer

from bench import Evaluation, Target, folder_digest, model_folder, without_folders

from .ga import Genetic
from .language_model import LanguageModel


class FilteredGenetic(Genetic):
    """The genetic attack on only the substitutes that a language model finds fitting."""

    class Settings(Genetic.Settings):
        model: str = Field("distilbert/distilgpt2", min_length=1)
        """A causal language model on the Hugging Face hub, or a folder."""
        window: int = Field(6, ge=1, le=24)
        """Words of the original text on each side of a substitute."""
        threshold: float = 5.5
        """A substitute stays if it lowers the window's log-probability by at most this."""

        _hide_folders = field_serializer("model")(without_folders)

    version = 1
    # Each removes 65% of the counter-fitted substitutes in validation text, as the paper's does.
    dataset_defaults = {
        name: {"threshold": threshold}
        for name, threshold in {"mr": 4.4, "imdb": 5.6, "snli": 5.7}.items()
    }
    settings: Settings
    _model: LanguageModel | None = None

    @classmethod
    def resources(cls, settings: Settings) -> dict[str, Any]:
        LanguageModel(settings.model, torch.device("cpu"))  # So that an unfit one fails now.
        return {"model": folder_digest(model_folder(settings.model))}

    def run(self, evaluation: Evaluation) -> None:
        settings = self.settings

        def falls(target: Target) -> list[list[float]]:
            # Kept, since a sample may come in parts.
            self._model = self._model or LanguageModel(settings.model, evaluation.device)
            return self._model.falls(target, range(len(target.positions)), settings.window)

        def fitting(target: Target) -> Target:
            # The falls depend on neither the victim nor the threshold, so all runs share them.
            known = evaluation.remembered(target, falls, settings.window)
            return target.narrowed([[fall <= settings.threshold for fall in row] for row in known])

        evaluation.search(self.search, narrow=fitting)
