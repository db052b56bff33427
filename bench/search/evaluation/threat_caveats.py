"""Where a proof or a defense does not apply to a threat."""

from collections.abc import Iterator

from bench.results.record import Record
from bench.search.evaluation.evaluator import Evaluator
from bench.threats.text.tokens import Tokens
from bench.threats.text.vocabulary import UNKNOWN
from bench.training.defense import Defense
from bench.victims.victim import Wrapper


def on_the_threat(record: Record, evaluator: Evaluator, trained: Defense | None) -> Iterator[str]:
    threat, victim = record.threat, evaluator.victim
    is_usual = threat.is_usual and not threat.trained_on
    if victim.has_bounds and (not is_usual or isinstance(victim, Wrapper)):
        targets = evaluator.referee().targets([outcome.row for outcome in record.outcomes])
        if unbounded := sum(not victim.can_bound(target) for target in targets):
            yield (
                f"Interval bounds do not apply to {unbounded:,} example(s), where an option of "
                f"{threat.name} is several tokens, or comes out of a wrapper as no one known "
                "word. Only enumeration can prove those."
            )
    if trained and not is_usual:
        yield from _on_the_training(record, evaluator, trained)


def on_the_relaxation(record: Record, evaluator: Evaluator) -> Iterator[str]:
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
    for member in evaluator.threat.members if trained.trains_on else ():
        if member.has_slots:
            yield f"{defense} cannot train on the slots of {member.facts['name']}."
        if member.threat.uses_table:
            continue
        if (name := member.facts["name"]) not in threat.train_threats:
            yield f"{defense} was not trained on {name}."
        elif model.is_transformer() and trained.trains_on == "vector_substitutes":
            which = "of each word" if getattr(model, "joined", None) else "that are one piece"
            yield f"On a transformer, {defense} trains only on the few {name} {which}."
        elif any(len(Tokens(one)) > 1 for token in tokens for one in member.substitutes(token)):
            yield f"{defense} cannot train on those {name} that are several tokens."
