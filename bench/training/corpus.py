"""What a model learns from: the training and validation rows, and their words."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

from bench.core.digests import digest
from bench.core.errors import InputError
from bench.data.dataset import Split
from bench.data.source import Source
from bench.data.splits import hold_out
from bench.threats.text.synonyms import Synonyms
from bench.threats.text.tokens import Tokens, fold, folded_tokens, is_word
from bench.threats.text.vocabulary import RESERVED, UNKNOWN, Vocabulary
from bench.threats.threat_model import Member, ThreatModel

# Each is an id of a transformer, and takes time whenever the model is opened.
SPELLINGS_A_WORD = 4
# No table holds all of a threat with slots, so it is asked only about the commonest training words.
WORDS_UNDER_SLOTS = 10_000


@dataclass(frozen=True)
class Corpus:
    source: Source
    #: train.rows
    rows: int | None
    synonyms: Synonyms
    min_count: int
    #: What a defense trains on, if that is not just the table.
    swaps: ThreatModel | None = None
    #: Whether the model reads word pieces, and so tells all spellings apart.
    reads_pieces: bool = False
    #: Whether the defense trains on edited copies, which then alone stand for a threat with slots.
    has_copies: bool = False
    #: train.validation_rows
    validation_rows: int | None = None

    def require_trainable(self) -> None:
        self.source.require_trainable()
        if self.min_count and len(self.vocabulary) < len(RESERVED) + 2:
            raise InputError(f"threat.min_count={self.min_count} leaves no words. Lower it.")

    @cached_property
    def splits(self) -> tuple[Split, Split]:
        training, validation = self.source.train_and_validation
        return _at_most(training, self.rows), _at_most(validation, self.validation_rows)

    @property
    def _texts(self) -> list[str]:
        return [*self.splits[0].texts, *(self.splits[0].premises or ())]

    @cached_property
    def _seen(self) -> Counter[str]:
        return Counter(word for text in self._texts for word in folded_tokens(text))

    @cached_property
    def copied(self) -> list[Member]:
        """The threats that copies are drawn under: those with options that `vocabulary` lacks."""

        def is_beyond(member: Member) -> bool:
            if member.has_slots or member.threat.uses_table:
                return member.has_slots
            options = (one for word in self._seen for one in member.substitutes(word))
            return self.reads_pieces or not all(map(is_word, options))

        return list(filter(is_beyond, self.swaps.members if self.swaps and self.has_copies else ()))

    @cached_property
    def vocabulary(self) -> Vocabulary:
        words = Vocabulary.of_training(self._texts, self.synonyms, self.min_count)
        if self.swaps is None:
            return words
        common = dict(self._seen.most_common(0 if self.has_copies else WORDS_UNDER_SLOTS))
        known, entries = set(words.words), {}
        for word in words.words[len(RESERVED) :]:
            own = [*words.synonyms.substitutes(word)] if self.swaps.uses_table else []
            members = self.swaps.members if word in self._seen or not self.reads_pieces else ()
            asked = (member for member in members if word in common or not member.has_slots)
            options = dict.fromkeys(one for member in asked for one in member.substitutes(word))
            # An option of several tokens has no id to take the word's place.
            others = (fold(one) for one in options if is_word(one))
            new = [one for one in others if one not in self.synonyms.substitutes(word)]
            if self.reads_pieces:
                own += sorted(new, key=digest)[:SPELLINGS_A_WORD]
            else:
                own += (one if one in known else RESERVED[UNKNOWN] for one in new)
            if own := [one for one in dict.fromkeys(own) if one != word]:
                entries[word] = own
        table = Synonyms(self.synonyms.name, entries)
        return Vocabulary(known | table.words(), table)

    @property
    def checksum(self) -> str:
        """Of the rows."""
        return digest([split.checksum for split in self.splits])


def _at_most(split: Split, rows: int | None) -> Split:
    return split if rows is None else hold_out(split, rows)[0]


def shortened(split: Split, tokens: int | None) -> Split:
    """Each longer text as its two ends, which say most about a label. A premise stays whole."""
    if tokens is None:
        return split

    def ends(text: str) -> str:
        if len(found := Tokens(text)) <= tokens:
            return text
        last = tokens // 2
        return f"{text[: found[tokens - last - 1].end]} {text[found[-last].start :]}"

    return replace(split, texts=list(map(ends, split.texts)))
