"""Data sets that come as Parquet files, from the Hugging Face hub or from $BENCH_DATA."""

from typing import ClassVar

from bench.core.downloads import hub_file, supplied_file
from bench.core.errors import InputError
from bench.data.dataset import Data, Dataset, Split


class HubDataset(Dataset):
    synonyms = "counter-fitted"
    public = True

    repo: ClassVar[str]
    repo_folder: ClassVar[str]
    local_folder: ClassVar[str]
    labels: ClassVar[tuple[str, ...]]
    official_training_rows: ClassVar[int]

    def load(self) -> Data:
        train, test = self._read("train"), self._read("test")
        warnings = []
        if len(train) != self.official_training_rows:
            warnings.append(
                f"The training file has {len(train):,} rows, where the official split has "
                f"{self.official_training_rows:,}, so published figures are not comparable."
            )
        return Data(self.labels, train, test, training_warnings=warnings)

    def _read(self, split: str) -> Split:
        from pyarrow import ArrowException, parquet

        local = f"{self.local_folder}/{split}.parquet"
        path = supplied_file(local) or hub_file(
            self.repo,
            f"{self.repo_folder}/{split}-00000-of-00001.parquet",
            f"Connect to the network, or set BENCH_DATA to a folder that holds {local}.",
            kind="dataset",
        )
        try:
            columns = parquet.read_table(path).to_pydict()
        except (ArrowException, OSError) as error:
            raise InputError(f"{path} is not a whole Parquet file: {error}") from None
        if not columns.get("text") or not columns.get("label"):
            raise InputError(f"{path} needs rows in the columns 'text' and 'label'.")
        for row, (text, label) in enumerate(zip(columns["text"], columns["label"], strict=True)):
            if not (isinstance(text, str) and type(label) is int and 0 <= label < len(self.labels)):
                raise InputError(
                    f"{path}, row {row}, needs a text and a label from 0 to {len(self.labels) - 1}."
                )
        return Split(columns["text"], columns["label"])
