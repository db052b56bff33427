import json

from bench.core.digests import digest
from bench.core.errors import InputError
from bench.core.storage import cache
from bench.core.storage.downloads import download, supplied_file
from bench.data.dataset import Data, Split
from bench.data.hub import NO_GOLD_LABEL, HubDataset

HARD_URL = "https://nlp.stanford.edu/projects/snli/snli_1.0_test_hard.jsonl"
HARD_FILE = "snli/test_hard.parquet"
HARD_ROWS = 3261


class Snli(HubDataset):
    """Premise and hypothesis pairs: entailment, neutral or contradiction (Bowman et al., 2015)."""

    needs = frozenset({"pairs"})
    train_defaults = {"batch_size": 128}

    repo = "stanfordnlp/snli"
    revision = "cdb5c3d5eed6ead6e5a341c8e56e669bb666725b"
    repo_folder = "plain_text"
    labels = ("entailment", "neutral", "contradiction")
    official_training_rows = 549_367
    text_columns = ("premise", "hypothesis")
    splits = ("train", "validation", "test")

    def load(self) -> Data:
        try:
            return super().load()
        except InputError as error:
            raise InputError(
                f"{error} To try things without SNLI, use the synthetic --dataset toy-nli."
            ) from None

    def load_hard(self) -> Split:
        """The test pairs that a model of the hypothesis alone gets wrong (Gururangan et al.)."""
        if supplied := supplied_file(HARD_FILE):
            return self._read(supplied)
        path = cache.entry("downloads", digest(HARD_URL), ".jsonl")
        remedy = f"Connect to the network, or set BENCH_DATA to a folder that holds {HARD_FILE}."
        # No checksum is published, so the file is judged by its content.
        download(
            HARD_URL, path, lambda file: len(self._pairs(file.read_bytes())) == HARD_ROWS, remedy
        )
        return self._labelled(path, self._pairs(path.read_bytes()))

    def _pairs(self, content: bytes) -> list[tuple[object, ...]]:
        classes = {label: index for index, label in enumerate(self.labels)} | {"-": NO_GOLD_LABEL}
        try:
            rows = [json.loads(line) for line in content.splitlines() if line.strip()]
            return [(r["sentence1"], r["sentence2"], classes[r["gold_label"]]) for r in rows]
        except (ValueError, KeyError, TypeError):
            return []
