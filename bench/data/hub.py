"""Data sets that come as Parquet files, from the Hugging Face hub or from $BENCH_DATA."""

from pathlib import Path
from typing import Any, ClassVar

from bench.core.errors import InputError
from bench.core.storage.downloads import supplied_file
from bench.core.storage.hub_branches import hub_file
from bench.data.dataset import Data, Dataset, Split
from bench.data.files.decoding import content_of
from bench.data.files.formats import parquet_table

NO_GOLD_LABEL = -1


class HubDataset(Dataset):
    synonyms = "counter-fitted"
    public = True

    repo: ClassVar[str]
    #: A commit, so that a change on the hub moves no figure.
    revision: ClassVar[str] = "main"
    repo_folder: ClassVar[str]
    labels: ClassVar[tuple[str, ...]]
    official_training_rows: ClassVar[int]
    text_columns: ClassVar[tuple[str, ...]] = ("text",)
    splits: ClassVar[tuple[str, ...]] = ("train", "test")

    def load(self) -> Data:
        splits = {split: self._fetch(split) for split in self.splits}
        warnings = []
        if (rows := len(splits["train"])) != self.official_training_rows:
            warnings.append(
                f"The training file has {rows:,} rows, where the official split has "
                f"{self.official_training_rows:,}, so published figures are not comparable."
            )
        return Data(
            self.labels, splits["train"], splits["test"], splits.get("validation"), warnings
        )

    def _fetch(self, split: str) -> Split:
        folder = self.repo.partition("/")[2]
        layout = f"{folder}/{{{','.join(self.splits)}}}.parquet"
        path = supplied_file(f"{folder}/{split}.parquet") or hub_file(
            self.repo,
            f"{self.repo_folder}/{split}-00000-of-00001.parquet",
            f"Connect to the network, or set BENCH_DATA to a folder that holds {layout}.",
            kind="dataset",
            revision=self.revision,
        )
        return self._read(path)

    def _read(self, path: Path) -> Split:
        table = parquet_table(path, content_of(path)).to_pydict()
        names = [*self.text_columns, "label"]
        if not all(table.get(name) for name in names):
            raise InputError(f"{path} needs rows in the columns {', '.join(names)}.")
        return self._labelled(path, list(zip(*(table[name] for name in names), strict=True)))

    def _labelled(self, path: Path, rows: list[tuple[Any, ...]]) -> Split:
        """From rows of sentences and a label. Only a pair may lack its gold label."""
        pairs = len(self.text_columns) == 2
        allowed = range(NO_GOLD_LABEL if pairs else 0, len(self.labels))
        for row, (*texts, label) in enumerate(rows):
            if not (all(type(t) is str for t in texts) and type(label) is int and label in allowed):
                raise InputError(
                    f"{path}, row {row}, needs a text and a label from 0 to {len(self.labels) - 1}."
                )
        if not (kept := [row for row in rows if row[-1] != NO_GOLD_LABEL]):
            raise InputError(f"{path} has no row with a gold label.")
        *premises, texts, classes = map(list, zip(*kept, strict=True))
        return Split(texts, classes, premises[0] if pairs else None, len(rows) - len(kept))
