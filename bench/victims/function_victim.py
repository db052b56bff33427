"""A user's function as a victim. It is probed for draws, and watched for useless scores."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, cycle, islice

import numpy as np

from bench.core.arrays import Floats, Ints
from bench.core.errors import InputError
from bench.core.progress import notice
from bench.data.dataset import Example
from bench.threats.goal import has_no_label
from bench.victims.batching import Batcher
from bench.victims.choosing import choose_reading
from bench.victims.columns import Asked, Understanding
from bench.victims.function import PROBE_TEXTS, Function, Predict, as_function
from bench.victims.reader import Misread, UnknownLabel, only, with_decisions
from bench.victims.scales import score_step, share_tied
from bench.victims.victim import Victim

PROBE_CALLS, TEXTS_ALONE = 4, 8
#: What its numbers are is told from so many texts.
SAMPLE_TEXTS = 256
# Log-probabilities that differ by less are float noise, not a draw.
NOISE = 1e-4
# Padding and other kernels move them by more than a repeated call does.
BATCH_NOISE = 1e-3
CONSTANT = ", so far the same for every text of a class, so in effect only labels"


class FunctionVictim(Victim):
    seeded = False

    def __init__(
        self,
        function: Predict | Function,
        texts: Sequence[Example],
        asked: Asked | None = None,
        spare: Callable[[], list[Example]] = list,
    ) -> None:
        self._asked, function = asked or Asked(), as_function(function, "the model")
        self.function, self.reader = choose_reading(function, texts, self._asked, spare)
        super().__init__(2 if self.reader.output else len(self.reader.classes))
        self.may_give_no_label = self.reader.form == "answers"
        self._misread: str | None = None
        #: For each predicted class, the first scores that came with it.
        self._usual: dict[int, Floats] = {}
        self._first_scores: dict[Example, Floats] = {}
        self._scores_vary = self._ignores_scores = False
        self._is_too_early_to_tell = self.reader.form == "rows" and len(set(texts)) < 2
        #: Each class that had the best score, with another that was decided on in its place.
        self._overruled: set[tuple[int, int]] = set()
        if self.function.decide or self.reader.form == "top":
            self._probed(texts)
            self._ignores_scores = self._scores_mislead
        # Where each text is a call of its own, repeats within the probe only cost.
        size = min(len(texts), PROBE_TEXTS) if self.may_give_no_label else PROBE_TEXTS
        self._test_steadiness(list(islice(cycle(texts), size)))

    def _test_steadiness(self, probe: Sequence[Example]) -> None:
        first, *again = (self._probed(probe) for _ in range(PROBE_CALLS))
        distinct = dict(zip(probe, first, strict=True))
        self._texts_tried, self.score_ties = (
            len(distinct),
            share_tied(np.array([*distinct.values()])),
        )
        if any(_differ(other, first, NOISE) for other in again):
            self.treat_as_randomised()
        elif self.function.pace.batch_size != 1:
            for text, usual in islice(distinct.items(), TEXTS_ALONE):
                alone = self._probed([text])[0]
                fails_only_alone = np.isnan(alone).any() and not np.isnan(usual).any()
                self.depends_on_batch |= fails_only_alone or _differ(alone, usual, BATCH_NOISE)

    @property
    def is_provable(self) -> bool:
        return super().is_provable and not self.function.may_sample

    @property
    def has_scores(self) -> bool:
        return (self._scores_vary or self._is_too_early_to_tell) and not self._scores_mislead

    @property
    def score_step(self) -> float:
        rows = [row for row in self._first_scores.values() if not has_no_label(row)]
        return score_step(np.array(rows)) if self.has_scores and rows else 1

    @property
    def _scores_mislead(self) -> bool:
        """A threshold overrules one way. Both ways, the scores must be of other classes."""
        is_mutual = any((decided, best) in self._overruled for best, decided in self._overruled)
        return is_mutual or (self.reader.form == "top" and bool(self._overruled))

    @property
    def understanding(self) -> Understanding:
        gives, rule, labels, output = self.reader.understanding(self._asked.has_threshold)
        is_constant = not self.has_scores and self._texts_tried > len(self._usual)
        if self.may_give_no_label:
            gives += f", with {'the' if self.has_scores else 'no'} probabilities of its tokens"
        elif self._scores_mislead:
            gives += ", which its labels contradict, so in effect only labels"
        elif is_constant and self.reader.form != "labels":
            gives += CONSTANT
        rule = "its own predict" if self.function.decide else rule
        return Understanding(gives, rule, labels, output)

    def require_rightly_read(self) -> None:
        """One answer that does not fit the reading puts the verdicts on all others in doubt."""
        if self._misread:
            raise Misread(self._misread)

    def cuts(self, example: Example) -> bool:
        return self.function.cuts(example)

    def treat_as_randomised(self) -> None:
        self.deterministic = False
        notice("The model answers differently when asked twice; treating it as randomised.")

    def batches(self, lengths: Ints | Floats) -> Iterator[Ints]:
        """Each is one call, so that a failure repeats no other."""
        return chain.from_iterable(map(self.function.in_calls, super().batches(lengths)))

    def predict(self, texts: Sequence[Example], seeds: Ints) -> Floats:
        return np.concatenate([self._predict(part) for part in self.function.in_calls(texts)])

    def _predict(self, texts: Sequence[Example]) -> Floats:
        self.require_rightly_read()
        answers, decide = self.function.answers(texts), self.function.decide
        try:
            scores = self.reader.scores(answers)
        except Misread as error:
            self._misread = str(error)
            raise
        if decide:
            decided: Ints | None = self.reader.predictions(self.function.answers(texts, decide))
        else:
            decided = self.reader.decisions(answers)
        if decided is not None and scores.shape[1] == self.classes:
            is_behind = scores[np.arange(len(decided)), decided] < scores.max(-1)
            best = scores[is_behind].argmax(-1)
            self._overruled.update(zip(best.tolist(), decided[is_behind].tolist(), strict=True))
            guides = not self._ignores_scores
            scores = with_decisions(scores, decided) if guides else only(decided, self.classes)
        if len(self._first_scores) < SAMPLE_TEXTS:
            self._first_scores.update(zip(texts, scores.copy(), strict=False))
        if not self._scores_vary:
            self._look_for_scores(scores)
        return scores

    def _look_for_scores(self, scores: Floats) -> None:
        """They tell more than labels once two texts of one predicted class differ in them."""
        scores = scores[~(np.isnan(scores).any(-1) | has_no_label(scores))]
        predicted = scores.argmax(-1)
        for column in np.unique(predicted).tolist():
            rows = scores[predicted == column]
            usual = self._usual.setdefault(column, rows[0].copy())
            self._scores_vary |= bool((rows != usual).any())
            self._is_too_early_to_tell &= bool(np.isfinite(rows).all())

    def _probed(self, texts: Sequence[Example]) -> Floats:
        scores, failures = Batcher(self).predict(texts)
        for failure in failures.values():
            # Its other answers may be misread too: say 0 and 1, for the labels 1 and 2.
            if failure.startswith(UnknownLabel.__name__):
                raise InputError(
                    f"For a text, {failure.partition(': ')[2]}: "
                    f"{', '.join(self.reader.classes[:12])}. Have it return those, or name all of "
                    "its labels with --labels. If it gives a score, say which kind with --scores."
                )
        return scores


def _differ(scores: Floats, usual: Floats, noise: float) -> bool:
    return bool((np.abs(scores - usual) > noise * (1 + np.abs(usual))).any())
