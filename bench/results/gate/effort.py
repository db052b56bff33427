"""Whether a record's search tried as hard as its baseline's. If not, its figures say less."""

from collections.abc import Iterator, Sequence
from typing import Any

from bench.core import registry
from bench.core.errors import InputError
from bench.core.plugin import Plugin
from bench.results.outcome import Outcome
from bench.results.record import NEEDS_SCORES, Record
from bench.spec.spec import differing

Pairs = Sequence[tuple[Outcome, Outcome]]
# Finer rounding fails only where more examples stand.
COARSE_STEP = 0.05
MORE_TIES = 0.25
_LIMIT_STAGE = "the query limit stage"
_GRADIENTS = " and gradients"
# In both of auto's warnings that its blind members did better than its guided ones.
_MISLEADS = "a better attack may go lower"


def attack_plugin(record: Record) -> Any:
    """None, if it is not installed here."""
    try:
        return record.attack and registry.load("attack", record.attack.name, Plugin)
    except InputError:
        return None


def _changed_versions(before: Record, after: Record) -> set[str]:
    """Of the attack, the threats and the stages that measure."""
    return {*differing(before.versions, after.versions)}


def is_another_attack(before: Record, after: Record) -> bool:
    if not (before.attack and after.attack):
        return False
    is_reset = before.attack.settings != after.attack.settings
    return is_reset or after.attack.name in _changed_versions(before, after)


def proves_otherwise(before: Record, after: Record) -> bool:
    """A later version of a threat may allow more candidates than a proof can try."""
    threats = {member.name for member in after.spec.threat.members}
    return is_another_attack(before, after) or bool(threats & _changed_versions(before, after))


def spends_otherwise(before: Record, after: Record) -> bool:
    """Whether the same limit on queries may cut off other searches."""
    return is_another_attack(before, after) or _LIMIT_STAGE in _changed_versions(before, after)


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


def is_measured_otherwise(before: Record, after: Record) -> bool:
    """Whether an upgrade explains a fall. Of unseen weights, only one that a limit hid."""
    changed = _changed_versions(before, after)
    if after.model.weights is None:
        return _LIMIT_STAGE in changed
    return is_another_attack(before, after) or bool(changed)


def why_weaker(
    before: Record, after: Record, pairs: Pairs, tolerance: float, is_same: bool
) -> Iterator[str]:
    """A weaker search can only flatter examples that stand without a proof."""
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
    old, new = before.model, after.model
    if new.randomised and not old.randomised:
        yield "the model now answers at random"
    if _GRADIENTS in (old.understood or "") and _GRADIENTS not in (new.understood or ""):
        yield "the model no longer gives gradients"
    step, ties = new.score_step or 0, (new.score_ties or 0) - (old.score_ties or 0)
    # A baseline that does not say how fine its scores were may have been just as blind.
    is_known = old.score_step is not None or old.weights is not None
    is_coarser = step > (old.score_step or 0) and (has_gained or (is_known and step >= COARSE_STEP))
    is_flatter = has_gained and ties >= MORE_TIES
    if old.understood and _warns(after, NEEDS_SCORES) and not _warns(before, NEEDS_SCORES):
        yield "the attack needs scores, and the model now gives only labels"
    elif (is_coarser or is_flatter) and getattr(attack_plugin(after), "follows_scores", True):
        if step == 1:
            yield "the model now gives only labels, or scores that tell no more"
        elif is_coarser:
            yield f"the model's scores are now rounded, in steps of {step:g}"
        else:
            yield "the model now gives many texts the very same scores"
    elif has_gained and _warns(after, _MISLEADS) and not _warns(before, _MISLEADS):
        yield "the model's scores or gradients now mislead the searches"


def _warns(record: Record, words: str) -> bool:
    return any(words in warning for warning in record.warnings)
