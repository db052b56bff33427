"""The words that move a model most towards each class, for a threat that may use any word."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest

import numpy as np

from bench.core.progress import track
from bench.data.dataset import Split
from bench.data.splits import fixed_shuffle
from bench.threats.text.english import english_words
from bench.threats.text.tokens import folded_tokens, is_word
from bench.victims.batching import Batcher
from bench.victims.recall import recalling
from bench.victims.victim import Victim
from bench.victims.word_victim import WordVictim

#: Each is a query, once for the run.
WORDS_RANKED, WORDS_RANKED_SPARINGLY = 5_000, 300
#: They are shared among the classes, but each gets one, up to `MOST_KEPT`.
WORDS_KEPT, WORDS_KEPT_SPARINGLY, MOST_KEPT = 48, 16, 1_000
ROWS_READ = 2_000
# So many texts' worth of doubt that a word belongs to a class.
PRIOR = 5
MOST_SCORES = 2**23


@recalling()
def strong_words(split: Split, victim: Victim, is_sparing: bool) -> list[str]:
    """Each is scored as a text of its own. The classes take turns, with their best first."""
    each = max(1, (WORDS_KEPT_SPARINGLY if is_sparing else WORDS_KEPT) // victim.classes)
    if victim.word_sum:
        return list(filter(is_word, victim.word_sum.strong_words(each)))[:MOST_KEPT]
    most = WORDS_RANKED_SPARINGLY if is_sparing else WORDS_RANKED
    words = list(islice(dict.fromkeys(chain(_telling_words(split), english_words())), most))
    if isinstance(victim, WordVictim) and not is_sparing:  # A rare word may weigh most.
        known = dict.fromkeys(chain(words, filter(is_word, victim.vocabulary.words)))
        words = list(islice(known, max(most, MOST_SCORES // victim.classes)))
    with track("Finding the strongest words", len(words)) as advance:
        examples = [split.example(0, word) for word in words]
        guide = victim if is_sparing else victim.stand_in()
        scores, _ = Batcher(guide).predict(examples, advance=advance)
    # A lead ranks as a probability does, and never saturates. A failure sorts last.
    second, first = np.sort(scores, axis=1)[:, -2:].T[..., None]
    behind = np.where(scores == first, second, first) - scores
    best = behind.argsort(0, kind="stable")[:each]
    return [words[index] for index in best.ravel()[:MOST_KEPT]]


def _telling_words(split: Split) -> Iterator[str]:
    """Those of the data that go with one class. If scores tie, this order decides."""
    counts: dict[int, Counter[str]] = {}
    for row in fixed_shuffle(len(split))[:ROWS_READ]:
        words = dict.fromkeys(folded_tokens(split.texts[row]), 1)
        counts.setdefault(split.classes[row], Counter()).update(words)
    total = sum(counts.values(), Counter[str]())

    def ranked(own: Counter[str]) -> Sequence[str]:
        return sorted(filter(is_word, own), key=lambda word: -own[word] / (total[word] + PRIOR))

    return filter(None, chain(*zip_longest(*map(ranked, counts.values()))))
