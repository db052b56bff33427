import gzip
import zipfile

import pytest

import bench
from bench import InputError
from bench.contracts.toy import CPU
from bench.threats.text import vectors
from bench.threats.text.synonyms import load_synonyms
from bench.threats.text.vector_files import read_vectors
from bench.threats.text.vocabulary import Vocabulary

GLOVE = "Good 9 9\ngood 1 2\n. . . 7 7\nat a@b.c 8 8\nFilm 3 4e-1\nFILM 9 9\nother 5 6\n. 0 -1\n"
EXPECTED = {"good": [1, 2], "film": [3, pytest.approx(0.4)], ".": [0, -1]}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("v.txt", GLOVE.encode()),
        ("v.txt", GLOVE.replace("\n", " \r\n").encode("utf-8-sig")),
        ("v.vec", f"8 2\n{GLOVE}\n".encode()),
        ("v.txt.gz", gzip.compress(GLOVE.encode(), mtime=0)),
    ],
)
def test_only_the_words_asked_for_are_kept_in_their_best_spelling(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    found = read_vectors(tmp_path / name, ["good", "film", ".", "at", "absent"])
    assert {word: vector.tolist() for word, vector in found.items()} == EXPECTED


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a 1 2\ngood 1\n", "line 2, is not a word and 2"),
        (b"a 1 2\ngood 1 2 3\n", "line 2, is not a word and 2"),
        (b"good 1 nan\n", "line 1"),
        (b"good 0,1 0,2\n", "line 1"),
        (b"2 2\ngood \x00\x00\x80?\x00\x00\x00@", "line 2"),
        (b"3 2\ngood 1 2\n", "has 1 vectors, but its first line says 3"),
        (b"good 1 2\nother 1", "cut short"),
        (b"gut 1 2\n", "for no word"),
    ],
)
def test_a_bad_vector_file_is_named_with_its_line(tmp_path, content, cause):
    (tmp_path / "v.txt").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_vectors(tmp_path / "v.txt", ["good"])


def test_glove_is_read_from_the_hub_s_zip_file(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "glove.42B.300d.zip", "w") as archive:
        archive.writestr("glove.42B.300d.txt", GLOVE)
    monkeypatch.setattr(vectors, "hub_file", lambda repo, name, remedy: tmp_path / name)
    words = Vocabulary(["good", "fine", "nice"], load_synonyms({"good": ["fine"]}))
    table, missing = vectors.Vectors.open("GloVe").load(words, CPU)
    assert (table[words.id_of("good")].tolist(), missing) == ([1, 2], 2)
    assert len(table.unique(dim=0)) == 4


def test_a_run_on_a_file_says_what_it_lacks_and_follows_its_edits(small, tmp_path):
    (tmp_path / "v.txt").write_text(GLOVE)
    (first,) = bench.run(**small, vectors="v.txt")
    assert first.model.training.vectors == "v.txt"
    assert "v.txt lacks" in first.warnings[0]
    (tmp_path / "v.txt").write_text(GLOVE.replace("1 2", "2 1"))
    (second,) = bench.run(**small, vectors="v.txt")
    assert first.model.weights != second.model.weights
    assert first.cell != second.cell
