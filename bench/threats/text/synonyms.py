"""Synonym tables: the one that ships, the papers' one, and a user's file."""

import gzip
import json
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from bench.core.digests import digest
from bench.core.errors import InputError, unknown_name
from bench.core.files import is_bare_name, users_path
from bench.core.storage.downloads import pinned_file
from bench.data.files.decoding import read_users_file, why_not_json
from bench.threats.text.named import NAMED_TABLES
from bench.threats.text.tokens import fold, is_word

COUNTER_FITTED_URL = (
    "https://raw.githubusercontent.com/robinjia/certified-word-sub/"
    "42006fe9ea68663443be794a96d9daccfc664dc4/data/counterfitted_neighbors.json"
)
COUNTER_FITTED_SHA256 = "103247143f39bd5dd66850f3a912393392641dbd98093c61e2b24a4cc8a96fb0"
COUNTER_FITTED_FILE = "synonyms/counterfitted_neighbors.json"
MAX_SUBSTITUTES = 256
_SHAPE = 'It must be JSON of the form {"word": ["substitute", ...]}.'


@dataclass(frozen=True)
class Synonyms:
    """Folded words, each with at least one substitute."""

    name: str
    entries: Mapping[str, Sequence[str]]
    warnings: Sequence[str] = ()

    def substitutes(self, word: str) -> Sequence[str]:
        return self.entries.get(word, ())

    def words(self) -> set[str]:
        """Every word that has or is a substitute."""
        return set(self.entries).union(*self.entries.values())

    def restricted_to(self, known: Container[str]) -> "Synonyms":
        kept = {word: [s for s in found if s in known] for word, found in self.entries.items()}
        return Synonyms(self.name, {word: s for word, s in kept.items() if s}, self.warnings)

    @cached_property
    def checksum(self) -> str:
        return digest(self.entries)

    @property
    def mean_substitutes(self) -> float:
        return sum(map(len, self.entries.values())) / max(1, len(self.entries))


def load_synonyms(source: str | Path | Mapping[str, Sequence[str]]) -> Synonyms:
    if isinstance(source, Mapping):
        return _tidy("custom", source.items())
    name, path = str(source).lower(), users_path(str(source))
    if name == "wordnet":
        return _wordnet()
    if name == "counter-fitted":
        pin = COUNTER_FITTED_FILE, COUNTER_FITTED_URL, COUNTER_FITTED_SHA256
        return _tidy(name, _read(pinned_file(*pin, "the counter-fitted table", "--synonyms")))
    if is_bare_name(path):
        raise unknown_name("synonym table", str(source), [*NAMED_TABLES, "FILE.json"])
    return _tidy(path.name, _read(path))


@lru_cache(1)
def _wordnet() -> Synonyms:
    packed = files("bench.threats.text.tables").joinpath("wordnet.json.gz").read_bytes()
    return _tidy("wordnet", json.loads(gzip.decompress(packed)).items())


def _read(path: Path) -> Iterable[tuple[str, Any]]:
    try:
        # As pairs, so that a word that is listed twice loses no substitutes.
        pairs = json.loads(read_users_file(path, "synonym file"), object_pairs_hook=tuple)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: {why_not_json(error)}. {_SHAPE}") from None
    except (ValueError, RecursionError):
        pairs = None
    if not isinstance(pairs, tuple):
        raise InputError(f"{path} is no synonym table. {_SHAPE}")
    return pairs


def _tidy(name: str, pairs: Iterable[tuple[Any, Any]]) -> Synonyms:
    entries: dict[str, list[str]] = {}
    unusable = []
    for key, values in pairs:
        if not (isinstance(values, list | tuple) and all(type(s) is str for s in [key, *values])):
            raise InputError(f"In the table {name}, {key!r} has no list of words. {_SHAPE}")
        word = fold(key.strip())
        for substitute in (fold(value.strip()) for value in values):
            if not (is_word(word) and is_word(substitute)):
                unusable.append(f"{key!r} to {substitute!r}")
            elif substitute != word and substitute not in entries.get(word, ()):
                entries.setdefault(word, []).append(substitute)
                if len(entries[word]) > MAX_SUBSTITUTES:
                    raise InputError(
                        f"In the table {name}, {key!r} has over {MAX_SUBSTITUTES} substitutes, "
                        "which is the limit. Keep the closest ones."
                    )
    if not entries:
        raise InputError(f"The table {name} swaps no single word for another. {_SHAPE}")
    warning = (
        f"{len(unusable):,} swap(s) in the table {name} are left out, because they are not from "
        f"one word to one word, such as {''.join(unusable[:1])}."
    )
    return Synonyms(name, entries, [warning] if unusable else [])
