"""The contract of every defense that certifies by a vote: its bound holds for its own copies."""

from collections import Counter

import numpy as np
import pytest

import bench
from bench.contracts.toy import SMOOTHINGS, defended, threat_model

TEXTS = ["good , bad plot", "so , the film was quite good and the plot bad"]
COPIES, CANDIDATES = 1000, 4
# Three and a half standard deviations of the difference of two shares of so many copies.
NOISE = 0.08


def overclaimed(defense, target):
    """Edited texts that leave some set of copies a smaller share than the defense says."""
    rng = np.random.default_rng(0)

    def drawn(text):
        return Counter(defense.copies_of(text, COPIES, defense.model.settings.max_tokens, rng))

    first, second = drawn(target.text), drawn(target.text)
    for edits in np.arange(CANDIDATES) % target.max_swaps + 1:
        choices = rng.integers(1, target.sizes)
        text = target.render(target.trimmed(choices, rng.random(len(choices)), edits))
        # One sample finds the copies that the edit makes rarer, and another measures them.
        rarer = first - drawn(text)
        before, after = (sum(map(one.__getitem__, rarer)) / COPIES for one in (second, drawn(text)))
        if after < defense.least_share(target, before, int(edits)) - NOISE:
            yield text


@pytest.mark.parametrize("defense", SMOOTHINGS)
def test_no_edit_that_it_covers_takes_more_votes_than_it_says(defense):
    own = defended(defense)
    threats = map(threat_model, ("synonyms", "typos", "lookalikes", "disguise"))
    targets = [bench.Target.under(one, 0, text, 0) for one in threats for text in TEXTS]
    for target in filter(own.covers, targets):
        assert list(overclaimed(own, target)) == []


@pytest.mark.parametrize("defense", SMOOTHINGS)
@pytest.mark.parametrize("text", ["", *TEXTS])
def test_its_copies_depend_only_on_the_generator(defense, text):
    own = defended(defense)
    first, again = (own.copies_of(text, 9, 300, np.random.default_rng(0)) for _ in range(2))
    assert first == again
