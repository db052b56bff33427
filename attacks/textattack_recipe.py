"""A recipe of TextAttack (Morris et al., 2020), under its own threat model."""

import random
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

import numpy as np
from numpy.typing import NDArray

import bench
from bench import Attack, Evaluation, InputError, Target, Victim, import_textattack, model_wrapper

TRIAL_QUERIES = 50


class Recipe(Attack):
    """One of TextAttack's recipes, as textattack:RECIPE. Needs the textattack extra."""

    class Settings(bench.Settings):
        recipe: str = ""
        """Such as deepwordbug or textfooler."""

    version = 1
    argument = "recipe"
    own_threat = True
    settings: Settings

    @classmethod
    def resources(cls, settings: Settings) -> dict[str, Any]:
        """A recipe loads much only when it first attacks, so it is tried on one sentence."""
        try:
            attack = _built(settings.recipe, _Undecided(2), 0)
            attack.goal_function.query_budget = TRIAL_QUERIES
            attack.attack("The actors give a good show.", 0)
        except InputError:
            raise
        except Exception as error:
            lines = [line.strip() for line in str(error).splitlines() if line.strip(" *")]
            raise InputError(
                f"TextAttack's recipe {settings.recipe} lacks something that it needs, or does not "
                f"fit a classifier. {type(error).__name__}: {' '.join(lines[:4])[:400]}"
            ) from None
        return {"textattack": version("textattack")}

    def run(self, evaluation: Evaluation) -> None:
        textattack = import_textattack()
        view = None if evaluation.threat.goal.is_usual else _UnderTheGoal(evaluation.victim)
        attack = _built(self.settings.recipe, view or evaluation.victim, evaluation.seed)
        limits = textattack.constraints.pre_transformation
        usual = attack.pre_transformation_constraints
        threat, budget = evaluation.threat, attack.goal_function.query_budget
        for target in evaluation.targets:
            attack.goal_function.query_budget = min(
                budget, evaluation.queries_left(target) or budget
            )
            attack.pre_transformation_constraints = [
                *usual,
                limits.InputColumnModification(["premise", "hypothesis"], {"premise"}),
                limits.StopwordModification(_spellings(target, threat.protected)),
            ]
            if threat.max_swaps:
                most = limits.MaxNumWordsModified(threat.swap_limit(target.tokens))
                attack.pre_transformation_constraints.append(most)
            pair = OrderedDict(premise=target.premise, hypothesis=target.text)
            if view:
                view.target = target
                attack.clear_cache()
            with _seeded(evaluation.seed, target.row):
                result = attack.attack(
                    target.text if target.premise is None else pair, 0 if view else target.label
                )
            final = result.perturbed_result.attacked_text.tokenizer_input
            won = isinstance(result, textattack.attack_results.SuccessfulAttackResult)
            text = final if isinstance(final, str) else final[-1]
            evaluation.judge(target, text if won else None, result.num_queries)


class _UnderTheGoal(Victim):
    """A recipe wants any other class, so it gets two: the goal is not met, and it is."""

    target: Target

    def __init__(self, victim: Victim) -> None:
        super().__init__(2)
        self.victim = victim

    def predict(self, examples: Sequence[Any], seeds: Any) -> NDArray[np.floating[Any]]:
        scores = self.victim.predict(examples, seeds)
        distance = np.abs(self.target.margin(scores)).clip(1e-4, 1e4)
        lead = np.where(self.target.is_wrong(scores), -distance, distance)
        return np.asarray(-np.logaddexp(0, np.stack([-lead, lead], axis=1)))


class _Undecided(Victim):
    def predict(self, examples: Sequence[Any], seeds: Any) -> NDArray[np.floating[Any]]:
        return np.tile(np.log([0.6, 0.4]), (len(examples), 1))


def _built(name: str, victim: Victim, seed: int) -> Any:
    textattack = import_textattack()
    known = textattack.attack_args.ATTACK_RECIPE_NAMES
    if name not in known:
        raise InputError(
            f"Give --attack textattack:RECIPE, with one of: {', '.join(sorted(known))}."
        )
    recipe = getattr(textattack.attack_recipes, known[name].rpartition(".")[2])
    return recipe.build(model_wrapper(victim, seed))


def _spellings(target: Target, protected: frozenset[str]) -> set[str]:
    return {token for token in target.tokens.texts if token.lower() in protected}


@contextmanager
def _seeded(seed: int, row: int) -> Iterator[None]:
    """TextAttack draws from the global generators, which the caller gets back after."""
    states = random.getstate(), np.random.get_state()
    (own,) = np.random.SeedSequence([seed, row]).generate_state(1).tolist()
    random.seed(own)
    np.random.seed(own)
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
