"""A user's own plugins and function."""

from bench.defenses.dne import Dne

import bench


class Doubled(Dne):
    """Counts each term twice."""

    def losses(self, batch, progress, rng):
        for loss in super().losses(batch, progress, rng):
            yield 2 * loss


class Lowered(bench.Purifier):
    """Reads `fine` as `good`."""

    def purify(self, text, rng):
        return text.lower().replace("fine", "good")


class Greedy(bench.Search):
    """Makes the most harmful swap until the prediction changes."""

    def search(self, target, rng):
        best = target.original
        while len(candidates := target.single_swaps(best)):
            best = candidates[target.margin((yield bench.Scores(candidates))).argmin()]
            if (yield bench.Fools(best)):
                break
        return best


def predict(texts):
    return [[0.2, 0.8] if "good" in text or "great" in text else [0.8, 0.2] for text in texts]
