"""What a reader should know before citing a record's figures."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from bench.core import registry
from bench.core.errors import InputError, NewerWarning
from bench.data.source import Source
from bench.results.record import NEEDS_SCORES, Record
from bench.search.attack import AnyAttack, Attack
from bench.search.evaluator import Evaluator
from bench.search.referee import NOT_FOOLED
from bench.spec.parts import Copies, Trained
from bench.threats.text.tokens import Tokens
from bench.threats.text.vocabulary import UNKNOWN
from bench.threats.threat import Threat
from bench.training.corpus import Corpus
from bench.training.defense import Defense
from bench.victims.columns import misordered
from bench.victims.victim import Wrapper

LOW_SWAPPABLE_SHARE = 0.1
HIGH_REMOVED_SHARE = 0.8
EXPECTED_REFUSALS = 0.05
DRAWS_COMPARED, UNSTEADY_SHARE = 4, 0.1

ONE_LABEL = "The model gives every example the same label, which no attack needs to change."


class Unrepeatable(str):
    """A warning that a rerun may word otherwise."""


def caveats(record: Record) -> Iterator[str]:
    yield from _on_the_model(record)
    if errors := [outcome for outcome in record.outcomes if outcome.status == "error"]:
        yield (
            f"{len(errors):,} example(s) ended in an error and do not count as robust; "
            f"the first is {record.where(errors[0].row)} ({errors[0].stored()['error']})."
        )
    silent = Counter(bool(o.swaps) for o in record.outcomes if o.status == "no-label")
    if silent[False]:
        yield (
            f"The model answered {silent[False]:,} example(s) with no label. They do not count as "
            "right."
        )
    if silent[True]:
        yield (
            f"On {silent[True]:,} example(s), an edit made the model answer with no label. They do "
            "not count as robust."
        )
    if record.others and (unanswered := len(record.others.unanswered.split())):
        yield NewerWarning(
            f"The model failed on {unanswered:,} of the {record.others.examples:,} examples of the "
            "other labels, or answered with no label. They count as false alarms."
        )
    if record.counts:
        yield from _on_the_attack(record)


def on_the_measuring(
    record: Record, evaluator: Evaluator, attack: Attack | None, trained: Defense | None
) -> Iterator[str]:
    """Where a proof, a defense or an attack does not fit this model and threat."""
    threat, victim = record.threat, evaluator.victim
    is_usual = threat.is_usual and not threat.trained_on
    is_wrapped = isinstance(victim, Wrapper)
    is_open_ended = is_wrapped and victim.has_bounds and evaluator.threat.adds_any_text
    if evaluator.threat.allows_anything:
        if record.attack and not evaluator.has_bounds:
            yield (
                f"Under {threat.name}, the attack tries a few strong words out of all, so a better "
                "one may go lower. An exact proof needs linear, with no wrapper, and without "
                "linear.ends and linear.neighbours."
            )
    elif is_open_ended or (evaluator.has_bounds and (not is_usual or is_wrapped)):
        targets = evaluator.referee().targets([outcome.row for outcome in record.outcomes])
        unbounded = sum(not victim.can_bound(target) for target in targets)
        if unbounded and is_open_ended:
            yield (
                f"Nothing can be proven of {unbounded:,} example(s). Through a wrapper, a proof "
                "against added text needs the original to stay as it is: with no other edit, and "
                "no purifier outermost, such as normalise."
            )
        elif unbounded:
            yield (
                f"Interval bounds do not apply to {unbounded:,} example(s), where an option of "
                f"{threat.name} is several tokens, or comes out of a wrapper as no one known "
                "word. Only enumeration can prove those."
            )
    if trained and "training" in trained.model.offers and not is_usual:
        yield from _on_the_training(record, evaluator, trained)
    if victim.depends_on_batch:
        yield NewerWarning(
            "The model scores a text differently alone and in a batch, so nothing is proven, and "
            "the figures depend on how texts were batched. Make it score each text by itself."
        )
    if attack is None:
        return
    if record.guidance.lacks_scores:
        yield NewerWarning(f"{NEEDS_SCORES} These need none: {_scoreless()}.")
    yield from attack.caveats(record.outcomes, victim)
    if attack.relaxes and not evaluator.threat.allows_anything:
        yield from _on_the_relaxation(record, evaluator)
    if not victim.deterministic:
        share = evaluator.referee().changes_between_draws(record.outcomes, DRAWS_COMPARED)
        if share > UNSTEADY_SHARE:
            # A user's function draws as it likes, so no rerun could demand this very figure.
            yield (str if victim.seeded else Unrepeatable)(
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


def on_repeats(source: Source, split: str, corpus: Corpus | None) -> Iterator[str]:
    """Without a `corpus`, a folder's training rows are taken for those of the user's model."""
    own = source.data.train if source.kind == "file" and source.whole is None else None
    inner, same, alike = source.repeats(split, corpus.splits[0] if corpus else own)
    if same:
        said = f"{same:,} {split} text(s) are also training texts."
        yield said if corpus else NewerWarning(said)
    if alike:
        yield NewerWarning(
            f"{alike:,} {split} text(s) differ from training texts only in letter case or spacing."
        )
    if inner:
        yield NewerWarning(
            f"{inner:,} of the {len(source.split(split)):,} texts repeat another, letter case and "
            "spacing aside. Each counts as an example, so intervals are a little too narrow."
        )


def _scoreless() -> str:
    """Of bench's own attacks, so that no other package is imported for a warning."""
    found = []
    for name in registry.built_in("attack"):
        plugin = registry.load("attack", name, AnyAttack)
        if issubclass(plugin, Attack) and (plugin.has_members or not plugin.follows_scores):
            found.append(name)
    return ", ".join(found)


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
    elif record.goal:  # Its sample or its threshold may well put a sound model below chance.
        if not model.training and predictions and record.metrics["clean_accuracy"].high < 0.5:
            yield "The model is mostly wrong on clean text. Check the goal's flags, and --labels."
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
            f"{record.threat.synonyms if record.threat.is_usual else record.threat.name}. "
            "Nothing to swap is not robustness."
        )
    removed = record.metrics.get("substitutes_removed")
    if removed and removed.value > HIGH_REMOVED_SHARE:
        yield f"The attack left out {removed.value:.0%} of the substitutes, so little was tried."
    yield from _on_the_limits(record)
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


def _on_the_limits(record: Record) -> Iterator[str]:
    open_ones = Counter(o.stopped for o in record.outcomes if o.is_open)
    hurried = Counter(o.stopped for o in record.outcomes if o.status == "fooled" and o.swaps[1:])
    if open_ones["max-queries"]:
        yield NewerWarning(
            f"{open_ones['max-queries']:,} example(s) are open: their search ran out of queries. "
            "Robust accuracy counts them, so it may be that much too high. Raise --max-queries."
        )
    if hurried["max-queries"]:
        yield NewerWarning(
            f"On {hurried['max-queries']:,} fooled example(s), the queries ran out in the search "
            "for fewer edits, so the accuracy within 1, 2 and 3 edits may be too high. Raise "
            "--max-queries."
        )
    ended = f"ended after round {record.attack and record.attack.settings.get('effort')}"
    if open_ones["effort"]:
        yield (
            f"{open_ones['effort']:,} example(s) are open: the attack {ended}. Robust accuracy "
            "counts them, so it may be that much too high. Give it more time or effort."
        )
    if hurried["effort"]:
        yield (
            f"The search for fewer edits {ended}, so {hurried['effort']:,} fooled example(s) may "
            "need fewer than shown, and the accuracy within 1, 2 and 3 edits may be far too high."
        )


def _on_the_relaxation(record: Record, evaluator: Evaluator) -> Iterator[str]:
    if evaluator.victim.relaxation is None:
        if record.attack and not record.attack.standard:
            yield (
                "The relaxation that was asked for does not apply. It needs bow or cnn, and a "
                "deterministic prediction such as that of dne.predict=mean."
            )
        return
    rows = [o.row for o in record.outcomes if o.stands and not o.proof]
    if left := sum(not evaluator.victim.can_relax(t) for t in evaluator.referee().targets(rows)):
        yield (
            f"The relaxation does not apply to {left:,} example(s) that held unproven: an option "
            "is not one token to the model, or there are too many options in a window, or classes."
        )


def _on_the_training(record: Record, evaluator: Evaluator, trained: Defense) -> Iterator[str]:
    threat, defense, model = record.threat, record.defense.name, trained.model
    each = (Tokens(outcome.text or "") for outcome in record.outcomes)
    tokens = {token for one in each for token in one.texts[: model.settings.max_tokens]}
    if threat.train_synonyms and not model.is_transformer():
        table = evaluator.threat.synonyms
        ids = [trained.vocabulary.id_of(s) for t in tokens for s in table.substitutes(t.lower())]
        if unknown := ids.count(UNKNOWN):
            yield (
                f"The model was trained with {threat.train_synonyms}, and reads "
                f"{unknown / len(ids):.0%} of the substitutes from {threat.synonyms} as unknown "
                "words."
            )
    source = record.spec.system.source
    copies = source.copies if isinstance(source, Trained) else None
    if not trained.trains_on_anything:
        yield from _on_the_slots(record, copies)
    for member in evaluator.threat.members if trained.trains_on else ():
        if member.threat.uses_table:
            continue
        if (name := member.facts["name"]) not in threat.train_threats:
            yield f"{defense} was not trained on {name}."
        elif copies and name in copies.threats:
            if member.threat.adds_any_text:
                yield (
                    f"{defense} trained only on {name} that leaves the whole text in view. No "
                    "training helps against enough of it to push the text out of the window."
                )
            elif copies.source_label and type(member.threat).substitutes is not Threat.substitutes:
                yield (
                    f"{defense} trained on many edits of {name} only in texts of "
                    f"{copies.source_label}, so the model may give that label to any text with "
                    "many words that it cannot read, such as one in another language."
                )
        elif copies or type(member.threat).substitutes is Threat.substitutes:
            continue
        elif model.is_transformer() and trained.trains_on == "vector_substitutes":
            which = "of each word" if getattr(model, "joined", None) else "that are one piece"
            yield f"On a transformer, {defense} trains only on the few {name} {which}."
        elif any(len(Tokens(one)) > 1 for token in tokens for one in member.substitutes(token)):
            yield f"{defense} cannot train on those {name} that are several tokens."


def _on_the_slots(record: Record, copies: Copies | None) -> Iterator[str]:
    """Of each threat that it is said to have trained on, whichever it is attacked with."""
    defense = record.defense.name
    for name in record.threat.train_threats:
        with suppress(InputError):  # A stored model needs none of them installed.
            if registry.load("threat", name, Threat).slots is Threat.slots:
                continue
            if copies is None:
                yield f"{defense} cannot train on the slots of {name}."
            elif name not in copies.threats:
                yield f"{defense} was not trained on {name}, which has no edit of a training text."
