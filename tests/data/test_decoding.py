from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench import InputError
from bench.data.files.decoding import decoded, read_users_file

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
WESTERN = "the film was so good <b> +AGE- café naïve £5 €9 “quoted” it’s – … señor größe ½ é"


def files(words):
    row = st.lists(st.sampled_from(words.split()), min_size=1, max_size=8).map(" ".join)
    return st.lists(row, min_size=1).map(lambda rows: "text,label\n" + ",1\n".join([*rows, ""]))


@pytest.mark.parametrize("encoding", UNICODE)
@given(text=files(f"{WESTERN} привет 日本語 🎬"))
@pytest.mark.slow
def test_unicode_comes_back_as_it_was_saved(encoding, text):
    assert decoded(Path("a.csv"), text.encode(encoding), warnings := []) == text
    assert warnings == []


@given(text=files(WESTERN))
def test_windows_1252_comes_back_with_a_warning(text):
    assert decoded(Path("a.csv"), text.encode("cp1252"), warnings := []) == text
    assert len(warnings) == (not text.isascii())


def test_an_accent_far_into_a_file_is_seen():
    text = "text,label\n" + "a good film,1\n" * 100_000 + "café,0\n"
    assert decoded(Path("a.csv"), text.encode("cp1252"), warnings := []) == text
    assert "line 100002" in warnings[0]


@pytest.mark.parametrize("encoding", ["cp1251", "shift_jis", "koi8-r"])
def test_another_script_is_refused_and_not_read_as_gibberish(encoding):
    with pytest.raises(InputError, match="line 2, is not UTF-8"):
        decoded(Path("a.csv"), "text,label\nхороший фильм,1\n".encode(encoding), [])


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
def test_tables_grids_and_word_lists_are_read_alike(encoding, tmp_path):
    (path := tmp_path / "words.txt").write_text("a naïve café\nfilm\n", encoding=encoding)
    assert read_users_file(path, "file") == "a naïve café\nfilm\n"
