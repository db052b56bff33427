"""A user's function as a victim. It is probed for draws, and watched for useless scores."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, cycle, islice
from math import inf
from typing import Any

import numpy as np

from bench.core.arrays import Floats, Ints
from bench.core.errors import InputError
from bench.core.progress import notice
from bench.data.dataset import Example
from bench.threats.goal import has_no_label
from bench.victims.answers import Parsed
from bench.victims.batching import Batcher, word_counts
from bench.victims.choosing import choose_reading
from bench.victims.columns import Asked, Understanding
from bench.victims.function import PROBE_TEXTS, Function, Predict, as_function
from bench.victims.pace import side_by_side
from bench.victims.paid_answers import PaidAnswers
from bench.victims.reader import Misread, UnknownLabel, only, with_decisions
from bench.victims.receipts import receipts_kept
from bench.victims.scales import score_step, share_tied
from bench.victims.victim import Victim

PROBE_CALLS, TEXTS_ALONE = 4, 8
# A batch ends with its slowest call, which matters little once each thread makes this many.
CALLS_A_THREAD = 8
#: What its numbers are is told from so many texts.
SAMPLE_TEXTS = 256
# Log-probabilities that differ by less are float noise, not a draw.
NOISE = 1e-4
# Padding and other kernels move them by more than a repeated call does.
BATCH_NOISE = 1e-3
CONSTANT = ", so far the same for every text of a class, so in effect only labels"


class FunctionVictim(Victim):
    seeded = False
    #: Of an endpoint, once its trials have told which model it is.
    paid: PaidAnswers | None = None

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
        first, *again = self._repeats(probe)
        distinct = dict(zip(probe, first, strict=True))
        self._texts_tried, self.score_ties = (
            len(distinct),
            share_tied(np.array([*distinct.values()])),
        )
        if _vary([first, *again]):
            self.treat_as_randomised()
        elif self.function.pace.batch_size != 1:
            for text, usual in islice(distinct.items(), TEXTS_ALONE):
                alone = self._probed([text])[0]
                fails_only_alone = np.isnan(alone).any() and not np.isnan(usual).any()
                self.depends_on_batch |= fails_only_alone or _differ(alone, usual, BATCH_NOISE)

    def _repeats(self, probe: Sequence[Example]) -> list[Floats]:
        """A server may compute requests that come together as one batch, which moves their scores.
        That is no draw, so it then gets one at a time."""
        pace, at_once = self.function.pace, self.function.pace.at_once

        def in_turn() -> list[Floats]:
            return [self._probed(probe) for _ in range(PROBE_CALLS)]

        if at_once > 1 and pace.batch_size == 1:
            found = np.split(self._probed([*probe] * PROBE_CALLS), PROBE_CALLS)
        else:
            found = in_turn()
        came_together = at_once > 1 and (pace.batch_size or inf) < max(2, len(probe))
        labels_agree = not np.ptp(np.argmax(found, -1), axis=0).any()
        if not (came_together and labels_agree and _vary(found)):
            return found
        pace.at_once = 1
        if _vary(alone := in_turn()):
            pace.at_once = at_once
        else:
            notice("Calls at once change the model's scores, so it gets one at a time.")
        return alone

    @property
    def calls_at_once(self) -> int:
        return self.function.pace.at_once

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
        calls = self._calls(lengths)
        count = CALLS_A_THREAD * self.calls_at_once if self.calls_at_once > 1 else 1
        while some := list(islice(calls, count)):
            yield np.concatenate(some)

    def _calls(self, lengths: Ints | Floats) -> Iterator[Ints]:
        return chain.from_iterable(map(self.function.in_calls, super().batches(lengths)))

    def predict(self, texts: Sequence[Example], seeds: Ints) -> Floats:
        self.require_rightly_read()
        keys = list(zip(texts, np.broadcast_to(seeds, len(texts)).tolist(), strict=True))

        def fetch(call: list[int]) -> Any:
            return self.function.fetch([texts[n] for n in call])

        def take(call: list[int], result: Callable[[], Any]) -> None:
            own = [texts[n] for n in call]
            try:
                scores = self._scores(own, self.function.read(own, result))
            except (Exception, SystemExit) as error:
                receipts.note_failure(self, [keys[n] for n in call], error)
                raise
            if self.paid:
                self.paid.add(own, scores)
            accept(call, scores)

        def accept(call: list[int], scores: Floats) -> None:
            self._watch([texts[n] for n in call], scores)
            receipts.note_scores(self, [keys[n] for n in call], scores)
            for n, row in zip(call, scores, strict=True):
                rows[n] = row

        with receipts_kept() as receipts:
            rows = receipts.recall(self, keys)
            if self.paid:
                for n, text in enumerate(texts):
                    if rows[n] is None and (row := self.paid.take(text)) is not None:
                        accept([n], row[None])
            new = np.flatnonzero([row is None for row in rows])
            calls = self.function.in_calls(new)
            if self.calls_at_once > 1:  # A batch has the tokens of many calls.
                calls = (
                    new[one] for one in self._calls(word_counts([texts[n] for n in new.tolist()]))
                )
            side_by_side(fetch, take, [call.tolist() for call in calls], self.calls_at_once)
        return np.array(rows)

    def _scores(self, texts: Sequence[Example], answers: Parsed) -> Floats:
        self.require_rightly_read()
        decide = self.function.decide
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
        return scores

    def _watch(self, texts: Sequence[Example], scores: Floats) -> None:
        # A lexicon's words are no fair sample: all that the model does not know get one score.
        are_words = all(isinstance(text, str) and " " not in text for text in texts)
        if len(self._first_scores) < SAMPLE_TEXTS and not (are_words and self._first_scores):
            self._first_scores.update(zip(texts, scores.copy(), strict=False))
        if not self._scores_vary:
            self._look_for_scores(scores)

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
        # Each with its own seed, so that no copy of a text is answered from another's receipt.
        scores, failures = Batcher(self).predict(texts, np.arange(len(texts)))
        for failure in failures.values():
            # Its other answers may be misread too: say 0 and 1, for the labels 1 and 2.
            if failure.startswith(UnknownLabel.__name__):
                raise InputError(
                    f"For a text, {failure.partition(': ')[2]}: "
                    f"{', '.join(self.reader.classes[:12])}. Have it return those, or name all of "
                    "its labels with --labels. If it gives a score, say which kind with --scores."
                )
        return scores


def _vary(repeats: Sequence[Floats]) -> bool:
    return any(_differ(other, repeats[0], NOISE) for other in repeats[1:])


def _differ(scores: Floats, usual: Floats, noise: float) -> bool:
    return bool((np.abs(scores - usual) > noise * (1 + np.abs(usual))).any())
