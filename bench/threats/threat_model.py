"""The threat model: what an attack may do to a text."""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property, partial
from numbers import Integral
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import Field

from bench.core import deadline
from bench.core.digests import digest
from bench.core.errors import BenchError, InputError, shortened
from bench.core.files import users_path
from bench.core.settings import Settings
from bench.core.storage.journal import remembered
from bench.data.files.decoding import read_users_file
from bench.threats.anything import AnyEdits, Anything
from bench.threats.differences import fewest_swaps
from bench.threats.edit_distance import token_edits
from bench.threats.goal import Goal
from bench.threats.marks import Marks
from bench.threats.synonyms import SynonymSwaps
from bench.threats.text.named import ANY_THREAT, USUAL_THREAT
from bench.threats.text.synonyms import Synonyms
from bench.threats.text.tokens import Span, Swap, Tokens, fold, folded_tokens, is_word, token_texts
from bench.threats.threat import MOST_SUBSTITUTES, Offered, Scene, Slot, Threat, Trick

# A threat is asked what fits so many tokens at a time, so the unread end of a text costs nothing.
TOKENS_A_BLOCK = 100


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


def require_joinable(threats: Sequence[type[Threat]]) -> None:
    """Another threat's one edit may be many tokens, which no proof under `any` counts."""
    if len(threats) > 1 and any(issubclass(threat, Anything) for threat in threats):
        raise InputError(
            f"The threat {ANY_THREAT} cannot be joined to another with +. It already allows every "
            f"edit of a token. To measure both, list them, as in --threat {ANY_THREAT},padding."
        )


class Member(NamedTuple):
    """One of the threats that a threat model allows."""

    threat: Threat
    #: Its name, settings and checksum.
    facts: Mapping[str, Any]

    @property
    def reads_context(self) -> bool:
        return type(self.threat).fitting is not Threat.fitting

    @property
    def has_slots(self) -> bool:
        return type(self.threat).slots is not Threat.slots

    def listed(self, found: object, may_be_blank: bool = False) -> list[str]:
        """The options that its plugin gave for one place."""
        if not isinstance(found, Iterable) or isinstance(found, str):
            raise self._fault("must give a list of texts")
        texts = list(found)
        if not all(isinstance(one, str) and (may_be_blank or one.strip()) for one in texts):
            raise self._fault("must give a list of texts, none blank except in a slot")
        if len(texts) > MOST_SUBSTITUTES:
            raise self._fault(f"gives one place over {MOST_SUBSTITUTES:,} substitutes, the limit")
        # A set has another order in each process.
        return sorted(texts) if isinstance(found, set | frozenset) else texts

    def substitutes(self, token: str) -> list[str]:
        found = self.listed(self.threat.substitutes(token))
        return [one for one in dict.fromkeys(found) if one != token]

    def slots(self, text: str, edited: str | None = None) -> list[Slot]:
        """One for each span. With `edited`, those that the referee needs for it."""
        found: dict[Span, list[str]] = defaultdict(list)
        threat = self.threat
        given: Any = threat.slots(text) if edited is None else threat.slots_behind(text, edited)
        for slot in given if isinstance(given, Iterable) else [given]:
            is_slot = isinstance(slot, Slot) and all(isinstance(n, Integral) for n in slot[:2])
            if not (is_slot and 0 <= slot.start <= slot.end <= len(text)):
                raise self._fault("must give Slots with 0 <= start <= end <= len(text)")
            found[int(slot.start), int(slot.end)] += self.listed(slot.options, may_be_blank=True)
        return [Slot(*span, self.listed(own, may_be_blank=True)) for span, own in found.items()]

    def _fault(self, what: str) -> BenchError:
        return BenchError(f"The threat {self.facts['name']} {what}.")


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

    def __post_init__(self) -> None:
        require_joinable([type(member.threat) for member in self.members])

    @property
    def name(self) -> str:
        return "+".join(member.facts["name"] for member in self._members)

    @property
    def uses_table(self) -> bool:
        return any(member.threat.uses_table for member in self._members)

    @property
    def edits_first(self) -> bool:
        return any(member.threat.edits_first for member in self._members)

    @property
    def adds_any_text(self) -> bool:
        return any(member.threat.adds_any_text for member in self.members)

    @property
    def allows_anything(self) -> bool:
        """Whether it is `any`, whose options are a few of all that it allows."""
        return self._anything is not None

    def any_edits(self, tokens: Tokens) -> AnyEdits | None:
        threat = self._anything
        return AnyEdits(self.swap_limit(tokens), threat.only_replaces) if threat else None

    @cached_property
    def _anything(self) -> Anything | None:
        return next((one for one, _ in self.members if isinstance(one, Anything)), None)

    @property
    def members_with_tricks(self) -> int:
        return sum(type(member.threat).tricks is not Threat.tricks for member in self.members)

    @cached_property
    def passages(self) -> list[str]:
        return [passage for member in self.members for passage in member.threat.passages]

    @cached_property
    def marks(self) -> Marks:
        hiding = [member.threat for member in self.members if member.threat.hides_words]
        return Marks(partial(getattr, self, "passages"), hiding)

    def tricks(self, text: str) -> Iterator[Trick]:
        return (trick for member in self.members for trick in member.threat.tricks(text))

    def within(self, scene: Callable[[], Scene]) -> "ThreatModel":
        if all(type(member.threat).within is Threat.within for member in self.members):
            return self
        each = [member._replace(threat=member.threat.within(scene())) for member in self.members]
        return replace(self, members=each)

    @cached_property
    def reads_context(self) -> bool:
        return any(member.reads_context for member in self._members)

    @cached_property
    def has_slots(self) -> bool:
        """Whether a member offers spans, and not just substitutes for tokens."""
        return any(member.has_slots for member in self._members)

    @cached_property
    def options(self) -> dict[str, tuple[str, ...]]:
        return _Options(self._members, self.protected)

    def forget(self, tokens: Iterable[str]) -> None:
        """Frees the memory of their options, and of what fits which text."""
        self._fitting.clear()
        for token in tokens:
            self.options.pop(token, None)

    def substitutes(self, token: str) -> Sequence[str]:
        """In some text. `options_in` says which of them fit a given one."""
        return self.options[token][1:]

    def options_in(self, tokens: Tokens, count: int | None = None) -> list[tuple[str, ...]]:
        """For each of the first `count` tokens: itself, and then its substitutes."""
        each = list(map(self.options.__getitem__, tokens.texts[:count]))
        if not self.reads_context:
            return each
        return [self._at(tokens, n) if len(own) > 1 else own for n, own in enumerate(each)]

    def slots_in(
        self, tokens: Tokens, only_fitting: bool = True, edited: str | None = None
    ) -> list[Slot]:
        """All that may change, tokens too: one slot for each span, in the order of the text."""
        text = tokens.text
        if self._anything:  # Its slots are many, and need none of the checks below.
            slots = self._anything.slots(text)
            return [one for one in slots if fold(text[one.start : one.end]) not in self.protected]
        each = (
            self.options_in(tokens) if only_fitting else map(self.options.__getitem__, tokens.texts)
        )
        spans = tokens.spans(range(len(tokens)))
        offered = {span: own[1:] for span, own in zip(spans, each, strict=True) if len(own) > 1}
        for member in self._members:
            for start, end, options in member.slots(text, edited):
                old, earlier = text[start:end], offered.get((start, end), ())
                swaps = (Swap(start, end, old, new) for new in options if new != old)
                if own := [swap.new for swap in swaps if self._spares_protected(text, swap)]:
                    offered[start, end] = tuple(dict.fromkeys([*earlier, *own]))
        return [Slot(*span, offered[span]) for span in sorted(offered)]

    def _spares_protected(self, text: str, swap: Swap) -> bool:
        """It is read with its neighbours, as an edit beside a word may join something to it."""
        if not self.protected:
            return True
        left, right = text[: swap.start].rpartition(" ")[2], text[swap.end :].partition(" ")[0]
        before, after = (Counter(token_texts(left + one + right)) for one in (swap.old, swap.new))
        return self.protected.isdisjoint(map(fold, before - after))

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

        key = digest(dict(member.facts), tokens.text, list(offered.items()))
        return dict(zip(offered, remembered(key if self.remembers else None, work), strict=True))

    def swap_limit(self, tokens: Tokens) -> int:
        if isinstance(self.max_swaps, str):
            words = sum(map(is_word, tokens.texts))
            return max(1, int(Fraction(self.max_swaps[:-1]) * words / 100))
        return sys.maxsize if self.max_swaps is None else self.max_swaps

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
        if allowed := self.any_edits(before):
            if (edits := token_edits(before, Tokens(edited), allowed, self.protected)) is None:
                raise OutsideThreatModel(f"it has more or other edits than {self.name} allows")
            return edits
        swaps = fewest_swaps(original, edited, self.slots_in(before, False, edited))
        if swaps is None:
            raise OutsideThreatModel(self._why_no_edit(before, Tokens(edited)))
        # Asking what fits is slow, so the whole text is asked about only if these swaps fail.
        if self.reads_context and not all(self._fits(before, swap) for swap in swaps):
            swaps = fewest_swaps(original, edited, self.slots_in(before, True, edited))
        if swaps is None:
            raise OutsideThreatModel("it swaps in a word that does not fit its place")
        if len(swaps) > self.swap_limit(before):
            raise OutsideThreatModel("it has more swaps than --max-swaps allows")
        return swaps

    def _fits(self, tokens: Tokens, swap: Swap) -> bool:
        index = tokens.index_at(swap.start)
        return tokens[index : index + 1] == [swap[:3]] and swap.new in self._at(tokens, index)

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


class ProtocolSettings(Settings):
    """How a randomised model is attacked."""

    randomised: Literal["stand-in", "published"] = "stand-in"
    """`stand-in` searches without noise and judges on a fresh draw. `published` draws new noise
    for each query and counts any flip, as DNE's code does."""
    checks: int = Field(32, ge=1, le=10_000)
    """Under `stand-in`, the draws of the real model that a flip must survive to end a search."""
