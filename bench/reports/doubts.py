"""What may flatter a figure: what is shown beside it, and when nothing follows from it."""

from collections.abc import Iterable, Iterator, Sequence
from statistics import NormalDist, fmean

import numpy as np

from bench.core import registry
from bench.core.versions import STAGES
from bench.results.record import Estimate, Record
from bench.results.statistics import SIGNIFICANCE, estimate

OPEN, FALSE_ALARMS = "Open", "False alarms"
NOT_MEASURED = "not measured"
MEANINGS = {
    OPEN: "the share of examples whose search a limit cut off. Accuracy under attack counts them "
    "as right, so it may be that much too high. Ranks count them as lost.",
    FALSE_ALARMS: "the share of the other labels' examples that it flags or fails on.",
}
FEWEST_EXAMPLES = 10
#: A model that gives one label to this share of every class has not learnt the task.
NEARLY_ALL = 0.9
MOST_FALSE_ALARMS = 0.5
#: Standard errors above chance, for a one-sided test.
CLEARLY = NormalDist().inv_cdf(1 - SIGNIFICANCE)


def headers_beside(records: Iterable[Record]) -> list[str]:
    """What must stand beside their accuracies. Without a limit, no example can be open."""
    needed = set()
    for record in records:
        if record.counts and (record.threat.max_queries or record.open_examples):
            needed.add(OPEN)
        if record.goal and record.goal.source_label is not None:
            needed.add(FALSE_ALARMS)
    return [header for header in MEANINGS if header in needed]


def figures_beside(record: Record) -> dict[str, Estimate | None]:
    open_share = estimate(record.open_examples, record.examples) if record.counts else None
    return {OPEN: open_share, FALSE_ALARMS: record.metrics.get("false_alarms")}


def words_beside(records: Sequence[Record]) -> list[str]:
    """For where there are no columns. Of several seeds, the mean."""
    words = []
    for header in headers_beside(records):
        shares = [figure.value for r in records if (figure := figures_beside(r)[header])]
        words.append(f"{header.lower()} {f'{100 * fmean(shares):.1f}' if shares else NOT_MEASURED}")
    return words


def earlier_parts(record: Record) -> list[str]:
    """The parts of bench that made it at an earlier version."""
    parts = [("defense", ref.name) for ref in record.spec.system.defenses]
    parts += [("threat", ref.name) for ref in record.spec.threat.members]
    now = {name: registry.described(kind, name).get("version", 1) for kind, name in parts}
    if record.counts and record.model.randomised and record.protocol["randomised"] != "published":
        now["the check draws stage"] = STAGES["check draws"]
    then = dict.fromkeys(now, 1) | record.model.versions | record.versions
    return [
        f"version {then[name]} of {name} (now {n})" for name, n in now.items() if then[name] < n
    ]


def doubts_on(record: Record) -> list[str]:
    """Its own warnings, after a note on its earlier parts."""
    earlier = " and ".join(earlier_parts(record))
    note = f"Made with {earlier}, so a new run may give other figures."
    return [note, *record.warnings] if earlier else record.warnings


def warnings_of(records: Sequence[Record]) -> Iterator[str]:
    """Their doubts. One that is not on all of their attacks names those that it is on."""
    attacks = {record.attack.name for record in records if record.attack}
    each = [(record.attack, doubts_on(record)) for record in records]
    for text in dict.fromkeys(text for _, doubts in each for text in doubts):
        own = {attack.name: None for attack, doubts in each if attack and text in doubts}
        yield f"({', '.join(own)}) {text}" if 0 < len(own) < len(attacks) else text


def why_unfit(record: Record) -> str | None:
    """Why it gets no rank and no verdict: the rest of a sentence that starts with its name."""
    if record.examples < FEWEST_EXAMPLES:
        return f"was tested on only {record.examples} example(s), which is too few to conclude"
    each = record.each
    errors, wrong = (int(np.count_nonzero(each["status"] == status)) for status in (b"e", b"w"))
    if errors > (record.examples - wrong) / 2:
        return f"ended in an error on {errors:,} of {record.examples:,} examples"
    if not (answered := each["prediction"] >= 0).any():
        return "answered no example with a label" if len(each) else None
    answers = each["label"][answered], each["prediction"][answered]
    return _is_no_filter(record) or _has_one_answer(*answers) or _guesses(record)


def unfit_note(why: str | None) -> str:
    return f"No rank or verdict: the model {why}." if why else ""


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
        label, *more = {*record.each["label"], *record.each["prediction"]} - {-1}
        if not more and b"f" not in record.each["status"]:
            only = record.dataset.labels[label]
            return f"only ever answered {only}, and was tested on no other label"
    return None


def _has_one_answer(labels: np.ndarray, answers: np.ndarray) -> str | None:
    is_usual, classes = answers == np.bincount(answers).argmax(), np.unique(labels)
    if len(classes) < 2 or any(is_usual[labels == one].mean() < NEARLY_ALL for one in classes):
        return None
    return f"gives {'every' if is_usual.all() else 'nearly every'} example the same label"


def _guesses(record: Record) -> str | None:
    """Answers that ignore the text are robust for nothing. The test is of balanced accuracy."""
    each, why = record.each, "is not clearly better than chance on clean text"
    if (others := record.others) and others.examples:
        why = "does not clearly flag more of the examples that it should than of the others"
        right = np.array([each["right"].sum(), len(others.passed.split())])
        sizes = np.array([record.examples, others.examples])
        given = right + (sizes - right)[::-1]
    else:
        labels, sizes = np.unique(each["label"], return_counts=True)
        right = (each["label"][each["right"]] == labels[:, None]).sum(axis=1)
        given = (each["prediction"] == labels[:, None]).sum(axis=1)
    share = given / sizes.sum()
    gain, error = (right / sizes - share).sum(), np.sqrt((share * (1 - share) / sizes).sum())
    return why if len(sizes) > 1 and gain <= CLEARLY * error else None
