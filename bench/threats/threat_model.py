"""The threat model: what an attack may do to a text."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from fractions import Fraction
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any, Literal, NamedTuple, cast

from pydantic import Field

from bench.core import deadline
from bench.core.errors import BenchError, InputError, shortened
from bench.core.files import users_path
from bench.core.settings import Settings
from bench.core.versions import Key
from bench.data.files.decoding import read_users_file
from bench.storage.journal import remembered
from bench.text.named import USUAL_THREAT
from bench.text.synonyms import Synonyms
from bench.text.tokens import Swap, Tokens, fold, folded_tokens, is_word
from bench.threats.goal import Goal
from bench.threats.synonyms import SynonymSwaps
from bench.threats.threat import Offered, Threat

MOST_SUBSTITUTES = 1024
# A threat is asked what fits so many tokens at a time, so the unread end of a text costs nothing.
TOKENS_A_BLOCK = 100
#: The index of each changed token, and what stands in its place.
Changes = tuple[tuple[int, str], ...]


class ThreatSettings(Settings):
    """What an attack may swap."""

    min_count: int = Field(0, ge=0)
    """Keep only words and substitutes seen this often in training (DNE's code: 3); 0 keeps all."""


class OutsideThreatModel(Exception):
    """The text is no allowed edit of the original. The message quotes neither."""


def parse_max_swaps(value: int | str | None) -> int | str | None:
    """A count, or a share such as `15%`, in one spelling."""
    if value is None:
        return None
    text = shortened(value).replace(" ", "")
    if re.fullmatch(r"\d{1,18}", text) and int(text) >= 1:
        return int(text)
    if re.fullmatch(r"\d+(\.\d+)?%", text) and 0 < float(text[:-1]) <= 100:
        return f"{float(text[:-1]):f}".rstrip("0").rstrip(".") + "%"
    raise InputError(
        f"--max-swaps {shortened(value)} is not allowed. Give a count of at least 1, such as 3, "
        "or a share of the words up to 100%, such as 15%."
    )


def protected_words(given: str | Path | Sequence[str]) -> frozenset[str]:
    """From a file or a list. Each word of a name of several words is protected."""
    if isinstance(given, str | Path):
        lines = read_users_file(users_path(given), "--protect file").splitlines()
        given = [line for line in lines if not line.lstrip().startswith("# ")]
    if words := frozenset(filter(is_word, folded_tokens(" ".join(given)))):
        return words
    raise InputError("--protect has no words. Give one a line.")


class Member(NamedTuple):
    """One of the threats that a threat model allows."""

    threat: Threat
    #: Its name, settings and checksum.
    facts: Mapping[str, Any]

    @property
    def reads_context(self) -> bool:
        return type(self.threat).fitting is not Threat.fitting

    def listed(self, found: object) -> list[str]:
        """What its plugin gave."""
        is_list = isinstance(found, Iterable) and not isinstance(found, str)
        texts = list(cast(Iterable[str], found)) if is_list else [""]
        if not all(isinstance(one, str) and one.strip() for one in texts):
            raise BenchError(
                f"The threat {self.facts['name']} must give a list of texts, none blank."
            )
        # A set has another order in each process.
        return sorted(texts) if isinstance(found, set | frozenset) else texts

    def substitutes(self, token: str) -> list[str]:
        found = self.listed(self.threat.substitutes(token))
        if len(found) > MOST_SUBSTITUTES:
            raise BenchError(
                f"The threat {self.facts['name']} gives a token over {MOST_SUBSTITUTES:,} "
                "substitutes, which is the limit."
            )
        return [one for one in dict.fromkeys(found) if one != token]


class _Options(dict[str, tuple[str, ...]]):
    """For a token: itself, and then all that may stand in its place in some text."""

    def __init__(self, members: Sequence[Member], protected: frozenset[str]) -> None:
        self.members, self.protected = members, protected

    def __missing__(self, token: str) -> tuple[str, ...]:
        members = () if fold(token) in self.protected else self.members
        found = (one for member in members for one in member.substitutes(token))
        self[token] = options = (token, *dict.fromkeys(found))
        return options


@dataclass(frozen=True)
class ThreatModel:
    synonyms: Synonyms
    max_swaps: int | str | None = None
    max_queries: int | None = None
    #: Folded words that may not be swapped.
    protected: frozenset[str] = frozenset()
    goal: Goal = field(default_factory=Goal)
    #: Empty for the usual threat, `synonyms` alone.
    members: Sequence[Member] = ()
    #: Whether what fits a text may be cached on disk.
    remembers: bool = True

    @property
    def name(self) -> str:
        return "+".join(member.facts["name"] for member in self._members)

    @property
    def uses_table(self) -> bool:
        return any(member.threat.uses_table for member in self._members)

    @property
    def edits_first(self) -> bool:
        return any(member.threat.edits_first for member in self._members)

    @cached_property
    def reads_context(self) -> bool:
        return any(member.reads_context for member in self._members)

    @cached_property
    def options(self) -> Mapping[str, tuple[str, ...]]:
        return _Options(self._members, self.protected)

    def substitutes(self, token: str) -> Sequence[str]:
        """In some text. `options_in` says which of them fit a given one."""
        return self.options[token][1:]

    def options_in(self, tokens: Tokens, count: int | None = None) -> list[tuple[str, ...]]:
        """For each of the first `count` tokens: itself, and then its substitutes."""
        each = list(map(self.options.__getitem__, tokens.texts[:count]))
        if not self.reads_context:
            return each
        return [self._at(tokens, n) if len(own) > 1 else own for n, own in enumerate(each)]

    @cached_property
    def _members(self) -> Sequence[Member]:
        usual = SynonymSwaps(Settings(), self.synonyms, "cpu")
        return self.members or [Member(usual, {"name": USUAL_THREAT})]

    @cached_property
    def _fitting(self) -> dict[tuple[int, str, int], Offered]:
        """By member, text and block."""
        return {}

    def _at(self, tokens: Tokens, index: int) -> tuple[str, ...]:
        found, block = [token := tokens.texts[index]], index // TOKENS_A_BLOCK
        for number, member in enumerate(self._members):
            own: Sequence[str] = member.substitutes(token)
            if own and member.reads_context:
                if (key := (number, tokens.text, block)) not in self._fitting:
                    self._fitting[key] = self._fit(member, tokens, block * TOKENS_A_BLOCK)
                own = self._fitting[key][index]
            found += own
        return tuple(dict.fromkeys(found))

    def _fit(self, member: Member, tokens: Tokens, first: int) -> Offered:
        each = enumerate(
            map(member.substitutes, tokens.texts[first : first + TOKENS_A_BLOCK]), first
        )
        offered = {index: own for index, own in each if own}

        def work() -> list[list[str]]:
            deadline.check()
            kept = member.threat.fitting(tokens, {n: tuple(own) for n, own in offered.items()})
            stay = {n: member.listed(kept.get(n, ())) for n in offered}
            return [[one for one in own if one in stay[n]] for n, own in offered.items()]

        key = Key.of(dict(member.facts), tokens.text, list(offered.items()))
        return dict(zip(offered, remembered(key if self.remembers else None, work), strict=True))

    def swap_limit(self, tokens: Tokens) -> int:
        if isinstance(self.max_swaps, str):
            words = sum(map(is_word, tokens.texts))
            return max(1, int(Fraction(self.max_swaps[:-1]) * words / 100))
        return len(tokens) if self.max_swaps is None else self.max_swaps

    def require_limits(self, original: str, edits: Sequence[Swap]) -> None:
        """What binds an attack that has a threat model of its own, too."""
        if self.max_swaps is not None and len(edits) > self.swap_limit(Tokens(original)):
            raise OutsideThreatModel("it has more swaps than --max-swaps allows")
        for edit in edits:
            if self.protected & (set(folded_tokens(edit.old)) - set(folded_tokens(edit.new))):
                raise OutsideThreatModel("it changes a protected word")

    def swaps_between(self, original: str, edited: str) -> list[Swap]:
        """The swaps that give `edited`, worked out from the two texts alone."""
        before = Tokens(original)
        if (changes := self._changes(before, edited)) is None:
            raise OutsideThreatModel(self._why_no_edit(before, Tokens(edited)))
        if self.reads_context and any(new not in self._at(before, n) for n, new in changes):
            raise OutsideThreatModel("it swaps in a word that does not fit its place")
        if len(changes) > self.swap_limit(before):
            raise OutsideThreatModel("it has more swaps than --max-swaps allows")
        return [Swap(*before[index], new) for index, new in changes]

    def _changes(self, before: Tokens, edited: str) -> Changes | None:
        """The fewest that spell `edited`. An option may be several tokens, so none are counted."""
        first, *gaps = before.gaps
        # By how much of `edited` they spell.
        ways: dict[int, Changes] = {len(first): ()} if edited.startswith(first) else {}
        for index, (token, gap) in enumerate(zip(before.texts, gaps, strict=True)):
            earlier, ways = ways, {}
            for done, changes in earlier.items():
                for option in self.options[token]:
                    if edited.startswith(spelt := option + gap, done):
                        own = changes if option == token else (*changes, (index, option))
                        if len(own) <= len(ways.get(end := done + len(spelt), own)):
                            ways[end] = own
        return ways.get(len(edited))

    def _why_no_edit(self, before: Tokens, after: Tokens) -> str:
        if self.members:
            return f"it makes an edit that the threat {self.name} does not allow"
        if len(before) != len(after):
            return "it adds or removes tokens"
        if any(
            new not in self.options[old] for old, new in zip(before.texts, after.texts, strict=True)
        ):
            return "it swaps in a word that the table does not allow"
        return "it changes the spacing"


def any_edits(original: str, edited: str) -> list[Swap]:
    """Whatever differs between two texts, as swaps of stretches between their spaces."""
    before, after = (re.split(r"(\s+)", text) for text in (original, edited))
    starts = [0, *accumulate(map(len, before))]
    changes = SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    return [
        Swap(starts[first], starts[end], "".join(before[first:end]), "".join(after[low:high]))
        for kind, first, end, low, high in changes
        if kind != "equal"
    ]


class ProtocolSettings(Settings):
    """How a randomised model is attacked."""

    randomised: Literal["stand-in", "published"] = "stand-in"
    """`stand-in` searches without noise and judges on a fresh draw. `published` draws new noise
    for each query and counts any flip, as DNE's code does."""
    checks: int = Field(32, ge=1, le=10_000)
    """Under `stand-in`, the draws of the real model that a flip must survive to end a search."""
