import hashlib
import json

import pytest

from bench import InputError
from bench.threats.text import synonyms
from bench.threats.text.synonyms import load_synonyms
from bench.threats.text.vocabulary import UNKNOWN, Vocabulary


def test_the_wordnet_table_is_the_settled_one():
    """Every figure on `wordnet` rests on this table. A changed table needs another name."""
    table = load_synonyms("WordNet")
    assert table.checksum[:16] == "5fd1090d4800350d"
    assert max(map(len, table.entries.values())) == 8
    assert not table.warnings


def test_the_wordnet_table_inflects_and_spares_what_carries_logic():
    table = load_synonyms("wordnet")
    assert "films" in table.substitutes("movies")
    assert "appears" in table.substitutes("seems")
    assert not table.words() & {"not", "never", "no", "the", "is", "two", "fourth", "hundred"}
    for word, opposite in [("useful", "useless"), ("good", "bad"), ("big", "little")]:
        assert opposite not in table.substitutes(word)


def test_a_file_is_folded_and_loses_no_substitute(tmp_path):
    text = '{"Good": ["Fine", "good", "all right"], "good": [" nice", "fine"], "x": []}'
    (tmp_path / "t.json").write_text(text, encoding="utf-8-sig")
    table = load_synonyms("t.json")
    assert table.entries == {"good": ["fine", "nice"]}
    assert "all right" in table.warnings[0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"good": "fine"}', "'good' has no list"),
        ('{"good": [1]}', "'good' has no list"),
        ('{"good": {"fine": 1}}', "'good' has no list"),
        ('["good"]', "no synonym table"),
        ('{\n"good": [', "line 2"),
        ("{}", "swaps no single word"),
        (json.dumps({"a": [f"w{n}" for n in range(257)]}), "over 256"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, content, cause):
    (tmp_path / "t.json").write_text(content)
    with pytest.raises(InputError, match=cause):
        load_synonyms("t.json")


@pytest.fixture
def published(server, monkeypatch):
    content = b'{"good": ["fine"]}'
    (server.folder / "table.json").write_bytes(content)
    monkeypatch.setattr(synonyms, "COUNTER_FITTED_URL", f"{server.url}/table.json")
    monkeypatch.setattr(synonyms, "COUNTER_FITTED_SHA256", hashlib.sha256(content).hexdigest())
    return server


def test_the_counter_fitted_table_is_downloaded_once(published):
    assert load_synonyms("counter-fitted").entries == {"good": ["fine"]}
    assert load_synonyms("counter-fitted").entries == {"good": ["fine"]}
    assert len(published.requests) == 1


def test_a_damaged_download_is_fetched_again(published, tmp_path, capsys):
    load_synonyms("counter-fitted")
    next((tmp_path / "cache/downloads").iterdir()).write_text("<html>502</html>")
    assert load_synonyms("counter-fitted").entries == {"good": ["fine"]}
    assert "damaged" in capsys.readouterr().err


def test_an_error_page_is_not_taken_for_the_table(published):
    (published.folder / "table.json").write_text("<html>Sign in</html>")
    with pytest.raises(InputError, match=r"another file came.*BENCH_DATA"):
        load_synonyms("counter-fitted")


def test_bench_data_is_the_only_source_once_set(published, tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_DATA", str(tmp_path))
    with pytest.raises(InputError, match="does not exist"):
        load_synonyms("counter-fitted")
    (tmp_path / "synonyms").mkdir()
    (tmp_path / synonyms.COUNTER_FITTED_FILE).write_text('{"good": ["bad"]}')
    with pytest.raises(InputError, match="checksum differs"):
        load_synonyms("counter-fitted")
    assert not published.requests


def test_no_substitute_is_unknown_to_the_vocabulary():
    words = Vocabulary.of_training(["A film"], load_synonyms({"good": ["fine"]}), min_count=0)
    assert words.words[2:] == ["a", "film", "fine", "good"]
    assert words.encode("FINE new", 300).tolist() == [4, UNKNOWN]


def test_min_count_drops_rare_words_and_substitutes():
    table = load_synonyms({"good": ["fine", "nice"]})
    words = Vocabulary.of_training(["good fine nice", "good nice"], table, min_count=2)
    assert words.words[2:] == ["good", "nice"]
    assert words.synonyms.entries == {"good": ["nice"]}
