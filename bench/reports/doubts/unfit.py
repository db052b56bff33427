"""Results from which nothing can be concluded. They get no rank and no verdict."""

from collections import Counter
from collections.abc import Sequence
from math import sqrt

from bench.records.record import Record

FEWEST_EXAMPLES = 10
#: A model that gives one label to this share of every class has not learnt the task.
NEARLY_ALL = 0.9
MOST_FALSE_ALARMS = 0.5
#: Standard errors above chance, for a one-sided test at 5%.
CLEARLY = 1.645


def why_unfit(record: Record) -> str | None:
    """The rest of a sentence that starts with the model's name."""
    if record.examples < FEWEST_EXAMPLES:
        return f"was tested on only {record.examples} example(s), which is too few to conclude"
    return _fails(record) or _is_no_filter(record) or _has_one_answer(record) or _guesses(record)


def unfit_note(why: str | None) -> str:
    return f"No rank or verdict: the model {why}." if why else ""


def _fails(record: Record) -> str | None:
    statuses = Counter(outcome.status for outcome in record.outcomes)
    if statuses["error"] > (record.examples - statuses["wrong"]) / 2:
        return f"ended in an error on {statuses['error']:,} of {record.examples:,} examples"
    if record.outcomes and all(outcome.prediction is None for outcome in record.outcomes):
        return "answered no example with a label"
    return None


def _is_no_filter(record: Record) -> str | None:
    """A sample of one label cannot tell a perfect model from one that knows no other answer."""
    if others := record.others:
        stopped = 1 - len(others.passed.split()) / max(1, others.examples)
        verb = "flags, or fails on," if others.unanswered else "flags"
        if stopped > MOST_FALSE_ALARMS:
            return f"{verb} {stopped:.1%} of the examples of the other labels"
        if (caught := record.metrics["clean_accuracy"].value) < 1 - NEARLY_ALL:
            return f"flags only {caught:.1%} of the examples that it should, even with no attack"
    elif record.goal and (record.goal.source_label or record.goal.target_label):
        said = {one for o in record.outcomes for one in (o.prediction, o.adversarial_prediction)}
        labels = {outcome.label for outcome in record.outcomes}
        if len(labels) == 1 and said - {None} == labels:
            return f"only ever answered {labels.pop()}, and was tested on no other label"
    return None


def _has_one_answer(record: Record) -> str | None:
    answered = [outcome for outcome in record.outcomes if outcome.prediction is not None]
    sizes = Counter(outcome.label for outcome in answered)
    if len(sizes) < 2:
        return None
    ((usual, times),) = Counter(outcome.prediction for outcome in answered).most_common(1)
    if times == len(answered):
        return "gives every example the same label"
    given = Counter(outcome.label for outcome in answered if outcome.prediction == usual)
    if all(given[label] >= NEARLY_ALL * size for label, size in sizes.items()):
        return "gives nearly every example the same label"
    return None


def _guesses(record: Record) -> str | None:
    """Answers that ignore the text are robust for nothing."""
    if (others := record.others) and others.examples:
        caught = sum(outcome.prediction == outcome.label for outcome in record.outcomes)
        passed, total = len(others.passed.split()), record.examples + others.examples
        stops = (caught + others.examples - passed) / total
        classes = [(caught, record.examples, stops), (passed, others.examples, 1 - stops)]
        if record.outcomes and not _beats_chance(classes):
            return "does not clearly flag more of the examples that it should than of the others"
        return None
    sizes = Counter(outcome.label for outcome in record.outcomes)
    given = Counter(outcome.prediction for outcome in record.outcomes)
    right = Counter(o.label for o in record.outcomes if o.prediction == o.label)
    classes = [(right[label], n, given[label] / sizes.total()) for label, n in sizes.items()]
    if len(classes) > 1 and not _beats_chance(classes):
        return "is not clearly better than chance on clean text"
    return None


def _beats_chance(classes: Sequence[tuple[int, int, float]]) -> bool:
    """Balanced accuracy, from each class's right answers, size, and share of all answers."""
    gain = sum(right / size - share for right, size, share in classes)
    return gain > CLEARLY * sqrt(sum(share * (1 - share) / size for _, size, share in classes))
