"""What a threat may learn of one run: the data's other texts, and how the model takes a text."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from bench.core.progress import track
from bench.data.dataset import Split
from bench.data.splits import fixed_shuffle
from bench.threats.goal import Goal
from bench.threats.threat import Scene
from bench.victims.batching import Batcher
from bench.victims.victim import Victim


def scene_of(goal: Goal, split: Split, victim: Victim | None = None) -> Scene:
    """Without a victim, it has all that a referee needs."""
    scene = Scene(_other_texts(goal, split))
    if victim is None:
        return scene
    return scene._replace(
        rankings=partial(_rankings, goal, split, victim),
        is_cut=lambda text: victim.cuts(split.example(0, text)),
    )


def _other_texts(goal: Goal, split: Split) -> list[str] | None:
    # Another pair's hypothesis says something about this premise too, so it is not harmless.
    if goal.source is None or split.premises is not None:
        return None
    rows = [row for row in fixed_shuffle(len(split)) if split.classes[row] != goal.source]
    aimed_at = [row for row in rows if split.classes[row] == goal.target]
    return [split.texts[row] for row in aimed_at or rows]


def _rankings(goal: Goal, split: Split, victim: Victim, texts: Sequence[str]) -> list[list[str]]:
    if not victim.has_scores:
        return [list(texts)]
    examples, seeds = [split.example(0, text) for text in texts], np.zeros(len(texts), np.int64)
    with track("Ranking the texts to add", len(texts)) as advance:
        scores, _ = Batcher(victim).predict(examples, seeds, advance)
    scores = np.nan_to_num(scores, nan=-np.log(victim.classes))
    if goal.source is not None or goal.target is not None:
        any_other = int(goal.target == 0)
        each = [goal.log_odds(scores, any_other if goal.source is None else goal.source)]
    else:  # Whatever an example's label, one of two classes is a mistake.
        likeliest = (-scores.max(0)).argsort(kind="stable")[:2]
        each = [-Goal().log_odds(scores, one) for one in likeliest]
    return [[texts[index] for index in odds.argsort(kind="stable")] for odds in each]
