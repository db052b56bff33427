"""Whether a record's search tried as hard as its baseline's. If not, its figures say less."""

from collections.abc import Iterator, Sequence
from math import inf
from typing import Any, NamedTuple

from bench.core import registry
from bench.core.errors import InputError
from bench.core.plugin import Plugin
from bench.results.outcome import Outcome
from bench.results.record import Record
from bench.spec.spec import differing

Pairs = Sequence[tuple[Outcome, Outcome]]
# Finer rounding fails only where more examples stand.
COARSE_STEP = 0.05
MORE_TIES = 0.25


def attack_plugin(record: Record) -> Any:
    """None, if it is not installed here."""
    try:
        return record.attack and registry.load("attack", record.attack.name, Plugin)
    except InputError:
        return None


class Upgrade(NamedTuple):
    """What bench does otherwise than when it wrote the baseline."""

    anything: bool
    attack: bool
    #: A later version may allow more candidates than a proof can try.
    threat: bool
    #: The same limit on queries may cut off other searches.
    limit: bool

    @classmethod
    def between(cls, before: Record, after: Record) -> "Upgrade":
        changed, old, new = (
            {*differing(before.versions, after.versions)},
            before.attack,
            after.attack,
        )
        settings = {*differing(old.settings, new.settings)} if old and new else set()
        attack = bool(new and (settings - {"effort"} or new.name in changed))
        threat = any(member.name in changed for member in after.spec.threat.members)
        anything = attack or bool(changed) or "effort" in settings
        return cls(anything, attack, threat, "the query limit stage" in changed)


def rounds_of(record: Record) -> float:
    """Those that its attack ran; infinite if all."""
    return (record.attack and record.attack.settings.get("effort")) or inf


def is_same_model(before: Record, after: Record, pairs: Pairs) -> bool:
    """By its weights; or where they are unseen, by all that both records show of its answers."""
    old, new = before.model, after.model
    then, now = (
        ([d.identity for d in r.spec.system.defenses], r.defense.words) for r in (before, after)
    )
    if then != now or any(a.prediction != b.prediction for a, b in pairs):
        return False
    if old.weights or new.weights:
        return old.weights == new.weights
    if any(a.stands and not (a.is_open or a.no_label or b.stands) for a, b in pairs):
        return False  # A whole search found nothing there.
    return new.answers is not None and (old.code, old.answers) == (new.code, new.answers)


def why_weaker(
    before: Record, after: Record, pairs: Pairs, tolerance: float, is_same: bool
) -> Iterator[str]:
    """A weaker search can only flatter examples that stand without a proof."""
    if rounds_of(after) < rounds_of(before) and any(new.is_cut_off for _, new in pairs):
        yield (
            f"The attack ended after round {rounds_of(after)}, sooner than the baseline's, so a "
            "worse model could pass. Give --max-time more, or give both runs the same "
            "--set auto.effort=N."
        )
    was, now = (sum(o.stands and not o.proof for o in side) for side in zip(*pairs, strict=True))
    if not now:
        return
    has_gained = not is_same and 100 * (now - was) / len(pairs) > tolerance
    if reasons := list(_losses(before, after, has_gained)):
        yield (
            f"The search was weaker than the baseline's, so the {now:,} example(s) that stand "
            f"without a proof may not be robust: {'; '.join(reasons)}. Give bench the model as "
            "the baseline had it, or store a new baseline."
        )


def _losses(before: Record, after: Record, has_gained: bool) -> Iterator[str]:
    old, new, had, has = before.model, after.model, before.guidance, after.guidance
    if new.randomised and not old.randomised:
        yield "the model now answers at random"
    if had.has_gradients and not has.has_gradients:
        yield "the model no longer gives gradients"
    step, ties = new.score_step or 0, (new.score_ties or 0) - (old.score_ties or 0)
    # A baseline that does not say how fine its scores were may have been just as blind.
    is_known = old.score_step is not None or old.weights is not None
    is_coarser = step > (old.score_step or 0) and (has_gained or (is_known and step >= COARSE_STEP))
    is_flatter = has_gained and ties >= MORE_TIES
    if old.understood and has.lacks_scores and not had.lacks_scores:
        yield "the attack needs scores, and the model now gives only labels"
    elif (is_coarser or is_flatter) and getattr(attack_plugin(after), "follows_scores", True):
        if step == 1:
            yield "the model now gives only labels, or scores that tell no more"
        elif is_coarser:
            yield f"the model's scores are now rounded, in steps of {step:g}"
        else:
            yield "the model now gives many texts the very same scores"
    elif has_gained and has.misleads and not had.misleads:
        yield "the model's scores or gradients now mislead the searches"
