"""`bench verify --rerun`: all that a reader relies on, worked out again with the model."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.random import default_rng

from bench.core import registry
from bench.core.errors import InputError, NewerWarning
from bench.core.plugin import Plugin
from bench.migrations.schema_1 import may_lack
from bench.models.proofs.enumeration import level_sizes
from bench.models.proofs.relaxation import PROOF_MARGIN
from bench.results.names import of_plugins, picked
from bench.results.outcome import Outcome
from bench.results.record import Record
from bench.results.verdicts import Verdict, failing_rows
from bench.search.attack import Attack
from bench.search.attack_run import attack_outcomes
from bench.search.caveats import Unrepeatable
from bench.search.evaluator import Evaluator
from bench.spec.defaults import changed_settings
from bench.spec.plugins import choice_of, facts_of, pinned
from bench.victims.batching import Batcher
from bench.victims.function_victim import CONSTANT
from bench.victims.shortcuts import precision_of

# Another version of an attack, or other draws, may fool this share of what held.
LUCKY_SHARE = 0.1
# The share of a split on which another device may round a near tie the other way.
NEAR_TIES = 1e-3
SPLITS_AGAIN = 256
NOT_PROVEN = "are recorded as proven, but are not"
OTHER_ROWS = (
    "The training rows here are not those that the model was trained on, so its validation "
    "accuracy and its warnings are not checked."
)
_COMPARED = {
    "dataset": ("rows", "rows_for_the_goal", "left_out", "labels", "synthetic"),
    "model": ("randomised", "max_tokens", "texts_cut"),
    "threat": ("mean_substitutes", "swappable_share"),
    "cost": ("queries",),
}


def attack_again(
    record: Record, evaluator: Evaluator, size: int, verdict: Verdict
) -> Iterator[str]:
    """Up to `size` examples that are proven, and as many that only held."""
    ref, held = record.spec.attack, [o for o in record.outcomes if o.stands and not o.is_open]
    assert ref
    facts = facts_of(choice := choice_of("attack", Attack, ref))
    # Drawn afresh, so that no forger can know which will be tried.
    held = [held[index] for index in default_rng().permutation(len(held))]
    sample = [o for o in held if o.proof][:size] + [o for o in held if not o.proof][:size]
    rows = [outcome.row for outcome in sample]
    again = attack_outcomes(evaluator, rows, choice.plugin(choice.settings), facts)[0]
    if any(outcome.proof for outcome in sample) and evaluator.has_bounds:
        again = evaluator.with_proofs(again)
    lost = [old for old, new in zip(sample, again, strict=True) if not new.stands]
    # The standard attack's version is a setting, which no forged checksum can disown.
    is_same = pinned(ref, choice) == ref or choice.plugin.is_standard
    if not is_same:
        verdict.notes.append("The attack's code differs from the record's.")
    is_same &= evaluator.victim.deterministic
    # A search in another precision takes other turns.
    is_same &= record.environment.search_precision in (None, precision_of(evaluator.victim))
    said = f"Attacked {len(sample):,} held example(s) again, and {len(lost):,} fell."
    is_luck = len(lost) <= LUCKY_SHARE * len(sample) and not any(o.proof for o in lost)
    if lost and (is_same or not is_luck):
        yield said
        yield from failing_rows(record, "are recorded as held, but are fooled", lost)
    else:
        verdict.notes.append(said)
    each = zip(sample, again, strict=True)
    unproven = {a.row for a, b in each if a.proof not in (None, "relaxation") and not b.proof}
    unproven |= {outcome.row for outcome in unfounded(record, evaluator, choice.plugin.proves)}
    yield from failing_rows(record, NOT_PROVEN, [o for o in record.outcomes if o.row in unproven])


def unfounded(record: Record, evaluator: Evaluator, searches: bool) -> list[Outcome]:
    """Of all its proofs, those that a cheap check refutes."""
    victim, proven = evaluator.victim, [outcome for outcome in record.outcomes if outcome.proof]
    is_under_any = evaluator.threat.allows_anything
    bounded = [o.model_copy(update={"proof": None}) for o in proven if o.proof == "bounds"]
    sound = {
        o.row for o in (evaluator.with_proofs(bounded) if evaluator.has_bounds else ()) if o.proof
    }
    relaxed = [outcome.row for outcome in proven if searches and outcome.proof == "relaxation"]
    sound |= set() if is_under_any else _relaxed_again(relaxed, record, evaluator)
    for outcome in proven if searches else ():
        if outcome.proof == "enumeration":
            target = evaluator.referee().target(outcome.row)
            is_covered = sum(level_sizes(target, outcome.queries)) <= outcome.queries
            if is_covered and target.lists_every_edit:
                sound.add(outcome.row)
        elif outcome.proof == "branch-and-bound" and victim.has_bounds and not is_under_any:
            sound.add(outcome.row)
    refuted = [o for o in proven if o.row not in sound or not victim.is_provable]
    return refuted + [o for o in _overstated(record, evaluator) if o not in refuted]


def _overstated(record: Record, evaluator: Evaluator) -> list[Outcome]:
    """Those that claim more edits proven than the model's weights give."""
    stated = [outcome for outcome in record.outcomes if outcome.edits_proven]
    again = [outcome.model_copy(update={"edits_proven": None}) for outcome in stated]
    again = evaluator.with_proofs(again) if evaluator.has_bounds else again
    each = zip(stated, again, strict=True)
    return [old for old, new in each if (old.edits_proven or 0) > (new.edits_proven or 0)]


def _relaxed_again(rows: Sequence[int], record: Record, evaluator: Evaluator) -> set[int]:
    """Those that it proves. Another processor rounds its way up otherwise, so it may split more."""
    own = record.attack.settings.get("splits") if record.attack else None
    splits, victim = max(SPLITS_AGAIN, 4 * (own or 0)), evaluator.victim
    targets = list(filter(victim.can_relax, evaluator.referee().targets(rows)))
    found = Batcher(victim).relaxations([(target, splits) for target in targets])[0]
    each = zip(targets, found, strict=True)
    proven = [(target, one) for target, one in each if one and one.bound > PROOF_MARGIN]
    texts = [target.example(target.render(one.candidate)) for target, one in proven]
    scores = Batcher(victim).predict(texts, np.zeros(len(texts), dtype=np.int64)).scores
    return {
        target.row
        for (target, one), its in zip(proven, scores, strict=True)
        if one.is_borne_out(float(target.margin(its)))
    }


def against_a_new_record(record: Record, new: Record, verdict: Verdict) -> Iterator[str]:
    """`new` is what a run with the same outcomes would write today."""
    release = record.environment.versions.get("robust-text-bench")
    gaps = may_lack(release, record.model_fields_set, record.model.understood)
    told, true = ((one.model.understood or "").replace(CONSTANT, "") for one in (record, new))
    if told != true and not gaps.figures:
        yield f"It says otherwise how the model was understood. A rerun finds that it {true}."
    is_stated = "guidance" in record.model_fields_set and not gaps.figures
    if is_stated and record.guidance != new.guidance:
        yield f"Its guidance is {record.guidance}, where a rerun gives {new.guidance}."
    threats = [[one.version for one in side.spec.threat.members] for side in (record, new)]
    for part, names in _COMPARED.items():
        for name in names if part != "threat" or threats[0] == threats[1] else ():
            stated, found = (getattr(getattr(one, part), name) for one in (record, new))
            if stated != found:
                yield f"Its {part}.{name} is {stated}, where a rerun gives {found}."
    for name, figure in new.metrics.items():
        is_excused = gaps.figures or (gaps.warnings and name == "false_alarms")
        if name not in record.metrics and not is_excused:
            yield f"It lacks its {name}."
        elif abs(record.metrics.get(name, figure).value - figure.value) > NEAR_TIES:
            yield f"Its {name} is not what a rerun gives, {figure.value:.4f}."
    for name in sorted(record.metrics.keys() - new.metrics.keys()):
        if name.startswith(("robust_", "certified_")):
            said = f"Its {name} is a figure that this run cannot give."
            if gaps.figures and name.startswith("robust_within"):
                verdict.notes.append(said)
            else:
                yield said
    if record.quotes not in ([], new.quotes):
        yield "Its quotes are not those of its outcomes."
    if record.model.training and new.model.training:
        claimed, kept = (
            one.model_dump(exclude={"vectors"})
            for one in (record.model.training, new.model.training)
        )
        if claimed != kept:
            yield "What it says of the training is not what the weights say."
    if new.model.trained_on and not record.model.trained_on:
        verdict.notes.append(OTHER_ROWS)
        return
    for warning in _lacking(record, new):
        if gaps.warnings and isinstance(warning, NewerWarning):
            verdict.notes.append(f"A run would now also warn: {warning}")
        else:
            yield f"It lacks this warning: {warning}"


def _lacking(record: Record, new: Record) -> Sequence[str]:
    """Its files may have been renamed since."""
    names = [(new.dataset.name, record.dataset.name), (new.threat.synonyms, record.threat.synonyms)]

    def as_then(warning: str) -> str:
        for now, then in names:
            warning = warning.replace(now, then)
        return warning

    expected = (warning for warning in new.warnings if not isinstance(warning, Unrepeatable))
    return [one for one in expected if {one, as_then(one)}.isdisjoint(record.warnings)]


def no_longer_offered(record: Record) -> Iterator[str]:
    made_by = record.environment
    release = made_by.versions.get("robust-text-bench")
    release = f"{release} (commit {made_by.commit[:7]})" if made_by.commit else release
    for kind, ref in record.spec.refs():
        try:
            if described := registry.described(kind, ref.name):
                choice_of(kind, Plugin, ref)
                if kind == "threat" and described.get("version", 1) != ref.version:
                    yield f"{ref.name} now allows other edits. Release {release} repeats it."
        except InputError:
            changed = picked(record, of_plugins(changed_settings(record.spec), ref.name))
            settings = ", ".join(f"{name}={value}" for name, value in changed.items())
            yield f"{ref.name} can no longer run with {settings}. Release {release} repeats it."
