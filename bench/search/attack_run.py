"""One attack on one sample: round by round, and in steps that a clock may come between."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from statistics import fmean
from weakref import WeakKeyDictionary

from bench.core.progress import duration, notice, track
from bench.core.storage.journal import discard, open_journal, peek
from bench.results.metrics import share
from bench.results.outcome import Outcome
from bench.search.attack import Attack
from bench.search.evaluator import Evaluator
from bench.search.outcome_log import OutcomeLog
from bench.search.pacing import in_parts, older_objects_frozen
from bench.search.referee import NOT_FOOLED
from bench.search.suite import Round, Suite
from bench.spec.plugins import Facts
from bench.victims.columns import misordered
from bench.victims.victim import Victim

#: A round's time is estimated from so many of its examples.
ESTIMATED_FROM = 4
#: Below so many seconds a pass, the harness and not the model sets the pace.
LEAST_PACE = 0.002
#: The first texts that each has predicted, and their seconds. Later, a memory may answer.
_predicting: WeakKeyDictionary[Victim, tuple[int, float]] = WeakKeyDictionary()


def attack_outcomes(
    evaluator: Evaluator, rows: Sequence[int], attack: Attack, facts: Facts
) -> tuple[list[Outcome], float]:
    """The outcomes in the order of `rows`, and the seconds spent on them in all runs."""
    run = AttackRun(evaluator, rows, attack, facts)
    run.finish()
    return run.result()


class AttackRun:
    """An attack that is no suite has one round."""

    def __init__(
        self, evaluator: Evaluator, rows: Sequence[int], attack: Attack, facts: Facts
    ) -> None:
        self.evaluator, self.rows, self.facts = evaluator, rows, facts
        self._rounds: Sequence[Attack] = [attack]
        efforts: list[int | None] = [None]
        if isinstance(attack, Suite):
            self._rounds = attack.rounds(evaluator.victim, evaluator.threat)
            efforts = [*range(1, len(self._rounds)), None][: attack.settings.effort]
        # The last is cached as the attack that was asked for, and each other as that of its effort.
        each = [facts | {"settings": facts["settings"] | {"effort": n}} for n in efforts[:-1]]
        self._logs: list[OutcomeLog] = []
        for own in (*each, facts):
            earlier = self._logs[-1] if self._logs else None
            self._logs.append(OutcomeLog(evaluator.attack_key(own), earlier))
        #: The rounds that all examples are through.
        self.finished = 0
        self._predicted = self._announced = 0
        #: Whether it made its victim's first predictions, which it then reports for all cells.
        self._was_first = False
        if evaluator.only_resumes:
            self._keep_what_is_confirmed()
        with self._logs[-1].opened() as last:
            if cached := sum(row in last.outcomes for row in rows):
                notice(f"{cached:,} of {len(rows):,} outcomes of {facts['name']} are cached.")
        self.finished = len(self._logs) if cached == len(rows) else 0
        self._move_on()

    @property
    def is_over(self) -> bool:
        return self.finished == len(self._logs)

    @property
    def effort(self) -> int | None:
        """That of its result, if time has kept that below what was asked for."""
        return max(1, self.finished) if max(1, self.finished) < len(self._logs) else None

    @property
    def waiting(self) -> list[int]:
        """The rows that the current round has yet to take."""
        if self.is_over:
            return []
        return [row for row in self.rows if row not in self._logs[self.finished].outcomes]

    @property
    def seconds_a_pass(self) -> float:
        """0, if every clean prediction was cached."""
        texts, seconds = _predicting.get(self.evaluator.victim, (1, 0.0))
        return seconds / texts

    @property
    def has_a_denied_flip(self) -> bool:
        return any(o.refused == NOT_FOOLED for log in self._logs for o in log.outcomes.values())

    def finish(self) -> None:
        self.predict(len(self.rows))
        while not self.is_over:
            self.advance(self.waiting)

    def predict(self, count: int) -> None:
        """The clean predictions of so many examples. Those that are wrong need no attack."""
        if self.finished or count <= self._predicted:
            return
        victim, started = self.evaluator.victim, time.monotonic()
        with self._logs[0].opened() as log:
            rows = [row for row in self.rows[self._predicted : count] if row not in log.outcomes]
            clean = self.evaluator.clean_outcomes(rows)
            log.charge(clean, time.monotonic() - started)
            log.keep([outcome for outcome in clean if outcome.status != "correct"])
        if rows:
            texts, seconds = _predicting.get(victim, (0, 0.0))
            self._was_first |= not texts
            if texts < len(self.rows):
                _predicting[victim] = texts + len(rows), seconds + time.monotonic() - started
        self._predicted = count
        if count >= len(self.rows):
            self._say_the_clean_accuracy()
        self._move_on()

    def advance(self, rows: Sequence[int]) -> None:
        """Takes these waiting rows through the current round. For the first, `predict` them."""
        if not rows:
            return
        attack, log = self._rounds[self.finished], self._logs[self.finished]
        self._announce()
        task, total = f"Attacking with {self._name}", len(self.waiting)
        earlier = log.earlier.outcomes if log.earlier else {}
        with self._saying_where_it_stopped(), older_objects_frozen(), log.opened():
            rows = [row for row in rows if row not in log.outcomes]  # Another run may have them.
            with track(task, total, 0, self.figure_so_far) as log.advance:
                # A lone search ends its examples about in order, and so needs no parts.
                for part in in_parts(rows, self.evaluator.victim) if attack.has_members else [rows]:
                    self.evaluator.attack(part, attack, self.facts, log, earlier)
        self._move_on()

    def result(self) -> tuple[list[Outcome], float]:
        """Of the last finished round; if there is none, of the first examples."""
        number = max(1, self.finished)
        outcomes, seconds = self._logs[number - 1].finished(self.rows)
        return list(map(partial(_final, self._rounds[number:]), outcomes)), seconds

    def figure_so_far(self) -> str:
        log = self._logs[min(self.finished, len(self._logs) - 1)]
        if log.earlier:
            outcomes = [log.outcomes.get(row) or log.earlier.outcomes[row] for row in self.rows]
        elif not (outcomes := log.finished(self.rows)[0]):
            return "no figure yet"
        robust = share("robust_accuracy", outcomes)
        figure = f"{100 * robust.value:.1f} ({100 * robust.low:.1f}-{100 * robust.high:.1f})"
        of_what = "" if log.earlier else f", on the first {len(outcomes):,}"
        return f"robust accuracy so far {figure}{of_what}"

    def forget(self) -> None:
        for log in self._logs:
            if log.key:
                discard(log.key)

    @property
    def _name(self) -> str:
        number = f", round {self.finished + 1} of {len(self._rounds)}"
        return str(self.facts["name"]) + (number if len(self._rounds) > 1 else "")

    def _move_on(self) -> None:
        """Past each round that all examples are through. Those that one does not take, pass it."""
        while not self.is_over:
            attack = self._rounds[self.finished]
            with self._logs[self.finished].opened() as log:
                if log.earlier and isinstance(attack, Round):
                    outcomes = [log.earlier.outcomes[row] for row in self.waiting]
                    log.keep([outcome for outcome in outcomes if not attack.takes(outcome)])
            if self.waiting:
                return
            self.finished += 1

    def _say_the_clean_accuracy(self) -> None:
        evaluator, known = self.evaluator, self._logs[0].outcomes
        outcomes = [known.get(row) or evaluator.clean_outcomes([row])[0] for row in self.rows]
        if self._was_first and evaluator.victim.multiply_adds and len(self._rounds) > 1:
            figure = 100 * share("clean_accuracy", outcomes).value
            notice(f"Clean accuracy is {figure:.1f} on {len(outcomes):,} examples.")
        answers = ((outcome.prediction, outcome.label) for outcome in outcomes)
        if evaluator.threat.goal.tests_the_order and (
            said := misordered(answers, evaluator.labels)
        ):
            notice(said)

    def _announce(self) -> None:
        """Once a round: how long it should take. The first also says what the later ones cost."""
        number, rounds = self.finished + 1, self._rounds[self.finished : len(self._logs)]
        priced = [one for one in rounds if isinstance(one, Round) and one.passes]
        if number == self._announced or not priced or (pace := self.seconds_a_pass) < LEAST_PACE:
            return
        self._announced, rows = number, self.waiting
        targets = self.evaluator.referee().targets(rows[:ESTIMATED_FROM])
        own, *later = (pace * fmean(map(one.passes, targets)) for one in priced if one.passes)
        threat = self.evaluator.threat
        table = f" ({threat.synonyms.name})" if threat.reads_context else ""
        said = f"{self._name} under {threat.name}{table}, to {priced[0].aim}: "
        said += f"{len(rows):,} example(s), about {duration(own * len(rows))}"
        if number > 1:
            said += f"; {self.figure_so_far()}"
        elif later:
            each = ", ".join(
                f"{max(one, 0.1):.1f} s" if one < 10 else duration(one) for one in later
            )
            said += f". For each example that they get, the later rounds take about {each}"
        notice(f"{said}.")

    @contextmanager
    def _saying_where_it_stopped(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            so_far = self.figure_so_far()
            on = f"{len(self.rows):,} examples under {self.evaluator.threat.name}"
            notice(f"\nInterrupted {self._name}, on {on}: {so_far}.")
            raise

    def _keep_what_is_confirmed(self) -> None:
        """The model behind an address may have changed since a run on it broke off.

        That an example was lost can be asked again. That it stood cannot, short of a new search.
        """
        each = [peek(log.key) if log.key else [] for log in self._logs]
        latest = {stored["row"]: stored for entries in each for stored, _ in entries}
        lost = [one for one in map(Outcome.model_validate, latest.values()) if not one.stands]
        if lost and not all(self.evaluator.referee(self._rounds[0].own_threat).confirms(lost)):
            notice("The model answers otherwise than in the run that broke off. Starting afresh.")
            lost = []
        self.forget()
        rows = {outcome.row for outcome in lost}
        for log, entries in zip(self._logs, each, strict=True):
            with open_journal(log.key) as journal:
                journal.add(entry for entry in entries if entry[0]["row"] in rows)


def _final(later: Sequence[Attack], outcome: Outcome) -> Outcome:
    """It says so, if a round that was not run might have changed it."""
    is_unsettled = any(isinstance(one, Round) and one.takes(outcome) for one in later)
    if is_unsettled and outcome.stopped != "max-queries":
        outcome = outcome.model_copy(update={"stopped": "effort"})
    # Only here: what one member leaves open, the next may yet decide.
    status = "open" if outcome.is_open else outcome.status
    return outcome.model_copy(update={"status": status, "candidate": None})
