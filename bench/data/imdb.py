from dataclasses import replace

from bench.data.dataset import Data
from bench.data.hub import HubDataset


class Imdb(HubDataset):
    """Whole film reviews, negative or positive (Maas et al., 2011)."""

    repo = "stanfordnlp/imdb"
    repo_folder = "plain_text"
    local_folder = "imdb"
    labels = ("negative", "positive")
    official_training_rows = 25_000

    def load(self) -> Data:
        # A film's reviews, up to 30, are neighbours, and the test split has other films. Validation
        # on training films would reward learning their names, and keep too late an epoch.
        return replace(super().load(), related_rows=125)
