"""What a reader should know before citing a record's figures."""

from collections import Counter
from collections.abc import Iterator, Sequence

from bench.evaluation.evaluator import Evaluator
from bench.evaluation.referee import NOT_FOOLED
from bench.records.outcome import Outcome
from bench.records.record import Record
from bench.training.corpus import Corpus
from bench.victims.columns import misordered

LOW_SWAPPABLE_SHARE = 0.1
HIGH_REMOVED_SHARE = 0.8
EXPECTED_REFUSALS = 0.05
DRAWS_COMPARED, UNSTEADY_SHARE = 4, 0.1

ONE_LABEL = "The model gives every example the same label, which no attack needs to change."


def caveats(record: Record) -> Iterator[str]:
    yield from _on_the_model(record)
    if errors := [outcome for outcome in record.outcomes if outcome.status == "error"]:
        yield (
            f"{len(errors):,} example(s) ended in an error and do not count as robust; "
            f"the first is row {errors[0].row} ({errors[0].stored()['error']})."
        )
    if record.counts:
        yield from _on_the_attack(record)


def unsteady(evaluator: Evaluator, outcomes: Sequence[Outcome]) -> Iterator[str]:
    if not evaluator.victim.deterministic:
        share = evaluator.referee().changes_between_draws(outcomes, DRAWS_COMPARED)
        if share > UNSTEADY_SHARE:
            yield (
                f"On {share:.0%} of the final texts, the verdict changes between {DRAWS_COMPARED} "
                "fresh draws. An attacker who may ask again does better than this figure says."
            )


def on_training(record: Record, corpus: Corpus | None) -> Iterator[str]:
    """`corpus` is what its model was trained on, if that is at hand."""
    if (facts := record.model.training) is None:
        return
    yield from corpus.source.data.training_warnings if corpus else ()
    if facts.rows < (facts.settings["rows"] or 0):
        yield f"There are only {facts.rows:,} training rows, fewer than train.rows."
    if missing := facts.words_without_vectors:
        yield (
            f"{facts.vectors} lacks {missing:,} of the vocabulary's {facts.vocabulary:,} words, "
            "which start from small random vectors."
        )
    if corpus:
        seen, split = set(corpus.splits[0].examples), record.dataset.split
        if repeated := sum(one in seen for one in corpus.source.split(split).examples):
            yield f"{repeated:,} {split} text(s) are also training texts."


def _on_the_model(record: Record) -> Iterator[str]:
    model, outcomes = record.model, record.outcomes
    if left_out := record.dataset.left_out:
        yield f"{left_out:,} {record.dataset.split} row(s) have no gold label, and are left out."
    if model.trained_on:
        yield (
            f"The model was trained on other data, named {model.trained_on}. If that had some of "
            "these texts, the figures flatter it."
        )
    if model.texts_cut:
        most = f", which is {model.max_tokens:,} tokens at most" if model.max_tokens else ""
        yield (
            f"{model.texts_cut:,} of the {record.examples:,} texts are longer than the model "
            f"reads{most}."
        )
    answers = [(outcome.prediction, outcome.label) for outcome in outcomes]
    predictions = {prediction for prediction, _ in answers} - {None}
    if len(predictions) == 1 and len({outcome.label for outcome in outcomes}) > 1:
        yield ONE_LABEL
    elif not model.training and (warning := misordered(answers, record.dataset.labels)):
        yield warning
    elif predictions and record.metrics["clean_accuracy"].high < 1 / len(record.dataset.labels):
        hint = "" if model.training else " Check the order of its columns, and --labels."
        yield f"The model is worse than chance on clean text.{hint}"


def _on_the_attack(record: Record) -> Iterator[str]:
    counts, outcomes = record.counts, record.outcomes
    assert counts is not None
    if record.threat.swappable_share < LOW_SWAPPABLE_SHARE:
        yield (
            f"Only {record.threat.swappable_share:.1%} of the words have substitutes in "
            f"{record.threat.synonyms}. Nothing to swap is not robustness."
        )
    removed = record.metrics.get("substitutes_removed")
    if removed and removed.value > HIGH_REMOVED_SHARE:
        yield f"The attack left out {removed.value:.0%} of the substitutes, so little was tried."
    if counts.out_of_queries:
        yield f"{counts.out_of_queries:,} search(es) ran out of queries."
    for reason, refused in Counter(o.refused for o in outcomes if o.refused).items():
        # A randomised model is now and then right on a text that fooled every check draw.
        by_chance = record.model.randomised and reason == NOT_FOOLED
        if not by_chance or refused > EXPECTED_REFUSALS * counts.claimed:
            yield (
                f"The referee refused {refused:,} of the attack's {counts.claimed:,} claim(s), "
                f"because {reason}."
            )
    if record.model.randomised and record.protocol["randomised"] == "published":
        yield (
            "Under the published protocol a flip on any draw counts, luck included: "
            f"{sum(o.lucky for o in outcomes):,} of the {counts.fooled:,} adversarial texts "
            "did not fool a fresh draw."
        )
