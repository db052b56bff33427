"""Edited copies of many texts, at random and with no model.

It builds no `Target`, whose arrays pay off only over many candidates of one text.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from random import Random
from statistics import median

from bench.core.errors import InputError
from bench.threats.padding import words_in
from bench.threats.text.tokens import Span, Swap, Tokens, apply_swaps
from bench.threats.threat import Trick
from bench.threats.threat_model import ThreatModel

#: Padding on one side comes to at most so many words, or so many usual texts if that is more.
PADDING_WORDS, PADDING_TEXTS = 100, 3
#: Whether padding goes before the text, and whether after it.
SIDES = ((True, False), (False, True), (True, True))


class Harmless:
    """Texts to pad with. `words` is the most on one side."""

    def __init__(self, texts: Sequence[str], words: int | None) -> None:
        sized = [(text, words_in(text)) for text in dict.fromkeys(texts)]
        usual = median(size for _, size in sized)
        self._most = words or max(PADDING_WORDS, PADDING_TEXTS * usual)
        self._usual = min(usual, self._most)
        self._texts = [(text, size) for text, size in sized if size <= self._most]
        if not self._texts:
            said = f"The shortest has {min(size for _, size in sized)}."
            raise InputError(f"No harmless text fits padding.words={words}. {said}")

    def drawn(self, rng: Random) -> str:
        """From one text up to the limit, with each doubling of the length as likely."""
        text, size = rng.choice(self._texts)
        taken, room = [text], self._usual * (self._most / self._usual) ** rng.random() - size
        while (more := rng.choice(self._texts))[1] <= room:
            taken.append(more[0])
            room -= more[1]
        return " ".join(taken)


@dataclass(frozen=True)
class Copier:
    #: Without padding, whose options are those of an attacker who has ranked them on a model.
    threat: ThreatModel
    #: For each class, if the threat has padding.
    harmless: Sequence[Harmless]
    rng: Random

    def copies(self, text: str, label: int, most: int | None = None) -> Iterator[str]:
        """Without end, unless the text has no edit. They may repeat, or be the text itself.

        Each has up to `most` edits, or as many as the threat allows.
        """
        tokens, rng = Tokens(text), self.rng
        slots = self.threat.slots_in(tokens) if self.threat.members else []
        options = {(start, end): own for start, end, own in slots}
        tricks = cache(lambda: list(self.threat.tricks(text)))
        most = most or self.threat.swap_limit(tokens)
        while options or self.harmless:
            # Of a union with padding, a third of the copies are edited, padded, and both.
            way = rng.randrange(3) if options and self.harmless else None
            is_edited, is_padded = options and way != 0, self.harmless and way != 1
            sides = (False, False)
            if is_padded:
                sides = rng.choice(SIDES if most > 1 else SIDES[:2])
            swaps = self._swaps(text, options, tricks, most - sum(sides)) if is_edited else []
            before, after = ([self.harmless[label].drawn(rng)] if one else [] for one in sides)
            yield " ".join([*before, apply_swaps(text, swaps), *after])

    def _swaps(
        self,
        text: str,
        options: Mapping[Span, Sequence[str]],
        tricks: Callable[[], Sequence[Trick]],
        most: int,
    ) -> list[Swap]:
        """Attackers use one trick all over, or change a share of the places. Each is as likely."""
        rng, chance = self.rng, self.rng.random
        if chance() < 0.5 and tricks():
            trick = rng.choice(tricks()).items()
            chosen = sorted((span, new) for span, new in trick if new in options.get(span, ()))
        else:
            share = chance()
            spans = [span for span in options if chance() < share] or [rng.choice([*options])]
            chosen = [(at, (own := options[at])[int(chance() * len(own))]) for at in spans]
        swaps, free = [], 0
        for (start, end), new in chosen:
            if start >= free:  # Of those that overlap, the first counts.
                swaps.append(Swap(start, end, text[start:end], new))
                free = end
        return swaps if len(swaps) <= most else sorted(rng.sample(swaps, most))
