"""Finding the text, the premise and the label among a file's columns."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from bench.core.errors import InputError

#: For each role, tiers of names. A name of an earlier tier wins; two of one tier are a doubt.
USUAL = {
    "text": (
        ("hypothesis", "sentence2"),
        ("text",),
        (
            *("sentence", "review", "reviewtext", "content", "comment", "commenttext", "tweet"),
            *("message", "body", "document", "utterance", "question"),
        ),
        ("sms", "phrase", "tweettext", "reviewbody", "messagetext", "questiontext", "post"),
        ("headline", "description", "query", "prompt", "input"),
    ),
    "premise": (("premise", "sentence1"),),
    "label": (
        ("label", "goldlabel"),
        ("stance",),  # Beside it, `target` is what the stance is about.
        ("labels", "sentiment", "class", "category", "target", "polarity", "intent", "topic"),
        ("stars", "rating"),
        (
            *("entailmentjudgment", "entailmentlabel", "isduplicate", "quality", "classindex"),
            *("labeltext", "coarselabel", "airlinesentiment", "emotion", "spam", "isspam"),
        ),
    ),
}
#: Names that are a premise and a text where both stand in one file. The first that fits counts.
PAIRS = (
    *((premise, "hypothesis") for premise in ("context", "text", "sentence", "passage")),
    ("text", "textpair"),
    *((premise, "claim") for premise in ("evidence", "context")),
    *((f"{stem}1", f"{stem}2") for stem in ("question", "text", "sent", "s")),
    *((f"{stem}a", f"{stem}b") for stem in ("sentence", "text")),
    *(("question", "sentence"), ("passage", "question"), ("#1string", "#2string")),
)
#: As --premise-column: the file has single texts, whatever its columns are called.
NO_PREMISE = "none"
#: What `bench augment` adds: the row that a copy came from, and the threat that made it.
COPY_COLUMNS = ("source_row", "edit")
_BY_NUMBER = " If it has no header, name both by number: --text-column 4 --label-column 2."


class NoLabels(InputError):
    """A file has no label for any text, or no columns in which to find both."""


class Columns(NamedTuple):
    """The names that the user gave."""

    text_column: str | None = None
    premise_column: str | None = None
    label_column: str | None = None

    def given(self) -> dict[str, str]:
        return {flag: name for flag, name in self._asdict().items() if name is not None}

    def is_header(self, cells: Sequence[str]) -> bool:
        return all(self._matches(role, cells) for role in ("text", "label"))

    def places(self, source: str, header: Sequence[str]) -> list[int]:
        """Of the premise if there is one, the text and the label."""
        found = {role: self._matches(role, header) for role in ("premise", "text", "label")}
        listed = ", ".join(repr(cell.strip()[:40]) for cell in header[:20] if cell.strip())
        for role, places in found.items():
            asked, names = self._asked(role), [header[place].strip() for place in places]
            remedy = f"name one with --{role}-column"
            is_optional = role == "premise" and key_of(asked or NO_PREMISE) == NO_PREMISE
            if not places and not is_optional:
                said = f"{source} has no column {asked or role!r}. Its columns are {listed};"
                raise NoLabels(f"{said} {remedy}.{_BY_NUMBER if _looks_like_a_row(header) else ''}")
            if len(set(map(key_of, names))) < len(names):
                raise InputError(f"{source} has two columns named {names[0]!r}. Rename one.")
            if len(names) > 1:
                raise InputError(
                    f"In {source}, {' or '.join(map(repr, names))} could be the {role}; {remedy}."
                )
        places = [each[0] for each in found.values() if each]
        if len(set(places)) < len(places):
            raise InputError(f"In {source}, one column is named for two roles. It has {listed}.")
        return places

    def needed(self, header: Sequence[str]) -> "Columns":
        """As the header spells them, and without those that would have been found unnamed."""
        places = self.places("", header)
        named = self.given()
        found = {flag: self._matches(flag.partition("_")[0], header) for flag in named}
        spelt = {flag: header[at[0]].strip() if at else NO_PREMISE for flag, at in found.items()}
        for flag in named:
            fewer = {other: name for other, name in spelt.items() if other != flag}
            with suppress(InputError):
                spelt = fewer if Columns(**fewer).places("", header) == places else spelt
        return Columns(**spelt)

    def _asked(self, role: str) -> str | None:
        return self._asdict()[f"{role}_column"]  # type: ignore[no-any-return]

    def _matches(self, role: str, header: Sequence[str]) -> list[int]:
        keys, asked = list(map(key_of, header)), self._asked(role)
        taken = set(map(key_of, self.given().values()))
        tiers = [{key_of(asked)}] if asked else [set(tier) - taken for tier in USUAL[role]]
        if not asked and (pair := self._pair_among(keys)) and role in pair:
            tiers = [{pair[role]}]
        matches = ([place for place, key in enumerate(keys) if key in tier] for tier in tiers)
        return next(filter(None, matches), [])

    def _pair_among(self, keys: Sequence[str]) -> dict[str, str] | None:
        if not {*keys}.isdisjoint(USUAL["premise"][0]) and not self.premise_column:
            return None
        named = [name and key_of(name) for name in self]
        for premise, text in PAIRS:
            fits = named[0] in (None, text) and named[1] in (None, premise, NO_PREMISE)
            if fits and {premise, text} <= {*keys} - {named[2]}:
                return {"premise": premise, "text": text}
        return None


def _looks_like_a_row(header: Sequence[str]) -> bool:
    return list(header[:2]) == ["1", "2"] or any(len(cell.split()) > 3 for cell in header)


def key_of(name: str) -> str:
    return re.sub(r"[\s_\-\ufeff]+", "", name).casefold()
