import re
from dataclasses import replace
from typing import Annotated

from pydantic import Field

from bench.core import settings as base
from bench.data.dataset import Data
from bench.data.hub import HubDataset


class Imdb(HubDataset):
    """Whole film reviews, negative or positive (Maas et al., 2011)."""

    class Settings(base.Settings):
        shorter_than: Annotated[int | None, base.Added(None)] = Field(None, ge=50)
        """Test only on reviews of fewer words and marks than this. DNE's code has 300."""

    repo = "stanfordnlp/imdb"
    revision = "e6281661ce1c48d982bc483cf8a173c1bbeb5d31"
    repo_folder = "plain_text"
    labels = ("negative", "positive")
    official_training_rows = 25_000

    def load(self) -> Data:
        # A film's reviews, up to 30, are neighbours, and the test split has other films. Validation
        # on training films would reward learning their names, and keep too late an epoch.
        data = replace(super().load(), related_rows=125)
        if (limit := self.settings.shorter_than) is None:
            return data
        # The group is atomic, or a review that is just too short would backtrack for ever.
        is_long = re.compile(rf"(?>\s*(?:\w+|\S)){{{limit}}}").match
        short = (row for row, text in enumerate(data.test.texts) if not is_long(text))
        return replace(data, test=data.test.take(short))
