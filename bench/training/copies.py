"""Edited copies of training texts, for the options that no table of ids can hold."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from random import Random

from numpy.random import Generator

from bench.data.dataset import Split
from bench.threats.copies import Copier
from bench.threats.target import Target
from bench.threats.text.tokens import Tokens, token_texts
from bench.threats.threat import Scene
from bench.threats.threat_model import Member, ThreatModel

#: Tokens that a copy may gain at its two ends together. A step's time grows with them.
MOST_ADDED, MOST_ADDED_IF_COSTLY, LEAST_ADDED = 300, 100, 8
CHARACTERS_A_TOKEN = 20
# A token has up to a thousand options, so those of a large corpus would fill the memory.
TOKENS_REMEMBERED = 30_000


class Editor:
    """Of `training`, and of its validation rows. All that it adds to a text is from `training`."""

    def __init__(
        self, threat: ThreatModel, training: Split, flagged: int | None, is_costly: bool
    ) -> None:
        """`flagged` is the only class whose texts the attacker edits, if there is one."""
        self._flagged = flagged
        self._most_added = MOST_ADDED_IF_COSTLY if is_costly else MOST_ADDED
        self._harmless: dict[int, list[str]] = defaultdict(list)
        scene = Scene(is_cut=lambda text: True)
        if flagged is not None:
            # A harmless row gets texts of its own class, since another's might change its label.
            for text, own in zip(training.texts, training.classes, strict=True):
                if own != flagged and text.strip():
                    self._harmless[own].append(text)
                    self._harmless[flagged].append(text)
            scene = scene._replace(other_texts=self._harmless[flagged])
        members, texts = threat.within(lambda: scene).members, training.texts
        editing = [
            one
            for one in members
            if not one.threat.adds_any_text
            and any(Target.under(replace(threat, members=[one]), 0, t, 0).positions for t in texts)
        ]
        adding = [one for one in members if one.threat.adds_any_text]
        self._threat = replace(threat, members=editing)
        self._paddings = [self._padding_of(one) for one in adding]
        #: The names of the threats that have an edit of some training text.
        self.threats = sorted(one.facts["name"] for one in (*editing, *adding))

    def _padding_of(self, member: Member) -> tuple[Sequence[str] | None, int]:
        """Its lines, or None for the training rows; and the most tokens that it adds at one end."""
        threat = member.threat
        options = [one for slot in member.slots("") for one in slot.options if one.strip()]
        lines = threat.users_texts(threat.settings) or (None if threat.passages else options)
        return lines, max((len(token_texts(one)) for one in options), default=0)

    def copies(
        self, text: str, own: int, count: int, share: float, max_tokens: int, rng: Generator
    ) -> Iterator[tuple[str, str]]:
        """Each as what was put before the text, and the rest. `own` is its class.

        `share`, from 0 to 1, says how much is added, on a logarithmic scale.
        """
        added = round(LEAST_ADDED * (self._most_added / LEAST_ADDED) ** share)
        for edited in self._edited(text, own, count, rng):
            # Where both can be done, a third of the copies are edited, padded, and both.
            way = rng.integers(3) if edited != text else 1
            if way and self._paddings:
                body = text if way == 1 else edited
                # A text that is pushed out of view would teach its label of harmless words.
                yield self._padded(body, own, min(added, max_tokens - len(Tokens(body))), rng)
            else:
                yield "", edited

    def _edited(self, text: str, own: int, count: int, rng: Generator) -> list[str]:
        if not self._threat.members:
            return [text] * count
        if len(self._threat.options) > TOKENS_REMEMBERED:
            self._threat = replace(self._threat)
        # With no edit, one odd spelling would raise an alarm. With as many as a flagged text gets,
        # all that the model cannot read would pass as the commonest class.
        most = None if self._flagged in (None, own) else 1
        copier = Copier(self._threat, (), Random(int(rng.integers(2**62))))
        edited = (copy for copy in copier.copies(text, own, most) if copy != text)
        return [*islice(edited, count)] or [text] * count

    def _padded(self, text: str, own: int, tokens: int, rng: Generator) -> tuple[str, str]:
        lines, most = self._paddings[rng.integers(len(self._paddings))]
        if lines is None:
            lines = self._harmless.get(own, ())
        first = (0, tokens // 2, tokens)[rng.integers(3)]
        before, after = (_joined(lines, min(n, most), rng) for n in (first, tokens - first))
        return before and f"{before} ", f"{text} {after}" if after else text


def _joined(lines: Sequence[str], tokens: int, rng: Generator) -> str:
    """Lines at random, cut after so many tokens."""
    if tokens <= 0 or not lines:
        return ""
    taken, words = [], 0
    while words < tokens:
        taken.append(lines[int(rng.integers(len(lines)))].strip()[: tokens * CHARACTERS_A_TOKEN])
        words += max(1, len(taken[-1].split()))
    found = Tokens(" ".join(taken))
    return found.text[: found[tokens - 1].end] if len(found) > tokens else found.text
