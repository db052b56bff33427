import bz2
import gzip
import io
import lzma
import tarfile
import tracemalloc
import zipfile
from pathlib import Path

import pandas as pd
import pytest

from bench import InputError
from bench.data.files import decoding
from bench.data.source import Source
from bench.threats.text.synonyms import load_synonyms
from bench.threats.text.vector_files import read_vectors

TABLE = b"text,label\ngood,pos\nbad,neg\n"


def zipped(content, names=("set/", "set/d.csv", "__MACOSX/._d.csv")):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, content)
    return file.getvalue()


PACKERS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zip": zipped}


@pytest.fixture
def low_limit(monkeypatch):
    monkeypatch.setattr(decoding, "ALWAYS_ALLOWED", decoding.MEGABYTE)


@pytest.mark.parametrize("kind", PACKERS)
def test_data_and_vectors_may_be_packed(kind):
    Path("set").mkdir()
    Path(f"set/test.csv.{kind}").write_bytes(PACKERS[kind](TABLE))
    assert Source.open("./set", {}).split("test").texts == ["good", "bad"]
    (path := Path("vectors.txt")).write_bytes(PACKERS[kind](b"good 1 2\n"))
    assert read_vectors(path, ["good"])["good"].tolist() == [1, 2]


def test_a_gigabyte_is_refused_without_being_held():
    Path("d.csv.gz").write_bytes(gzip.compress(TABLE) + gzip.compress(b"a,b\n" * 2**18) * 1024)
    tracemalloc.start()
    with pytest.raises(InputError, match=r"d\.csv\.gz unpacks to over \d+ MB.*Save a sample"):
        Source.open("d.csv.gz", {})
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert most < 20 * decoding.MEGABYTE


@pytest.mark.parametrize("kind", PACKERS)
def test_every_reader_has_a_limit(kind, low_limit):
    (path := Path(f"big.{kind}")).write_bytes(PACKERS[kind](b"a" * 3 * decoding.MEGABYTE))
    for read in (lambda: Source.open(path.name, {}), lambda: load_synonyms(path)):
        with pytest.raises(InputError, match="unpacks to over 1 MB"):
            read()
    with pytest.raises(InputError, match="has a line of over"):
        read_vectors(path, ["a"])


@pytest.mark.parametrize("name", ["d.parquet", "d.xlsx"])
def test_workbooks_and_parquet_are_packed_too(name, low_limit):
    frame = pd.DataFrame({"text": [f"{'a ' * 15_000}{n}" for n in range(200)], "label": 1})
    frame.to_excel(name) if name == "d.xlsx" else frame.assign(text=frame.text[0]).to_parquet(name)
    with pytest.raises(InputError, match="unpacks to over"):
        Source.open(name, {})


def test_an_archive_of_several_files_is_to_be_unpacked():
    Path("d.zip").write_bytes(zipped(TABLE, ["train.csv", "test.csv"]))
    with tarfile.open("d.tar.gz", "w:gz") as archive:
        archive.add("d.zip")
    for name in ("d.zip", "d.tar.gz"):
        with pytest.raises(InputError, match="Unpack it"):
            Source.open(name, {})
