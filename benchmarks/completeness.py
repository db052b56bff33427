"""`python -m benchmarks.completeness`: how many of the examples that can be fooled `auto` finds.

The truth comes from enumeration, on the `mr` test sentences with 10^4 to 10^6 candidates.
"""

import math
import sys
from collections import Counter
from dataclasses import replace

from bench.attacks.auto import Auto

from bench.core.registry import Choice
from bench.search.attack import Attack, Evaluation
from bench.search.attack_run import attack_outcomes
from bench.spec.plugins import facts_of
from benchmarks.cases import on_the_whole_split

LEAST, MOST = 10**4, 10**6


class Searches(Attack):
    """`auto` without its proofs."""

    def run(self, evaluation: Evaluation) -> None:
        for one in Auto(Auto.Settings()).rounds(evaluation.victim, evaluation.threat):
            for name, member in one.members(evaluation):
                if not member.proves:
                    evaluation.attack(name, member)
        for target in evaluation.targets:
            evaluation.judge(target, None)


def main(model: str = "cnn", split: str = "test") -> None:
    print("| Defense | Sentences | Can be fooled | Found | By |\n|---|---|---|---|---|")
    for defense in ("orig", "adv", "ibp"):
        evaluator = on_the_whole_split("mr", model, defense=defense, split=split)
        sizes = (
            math.prod(evaluator.referee().target(row).sizes.tolist())
            for row in range(len(evaluator.split))
        )
        rows = [row for row, size in enumerate(sizes) if LEAST <= size <= MOST]
        searches = Choice("searches", Searches, Searches.Settings())
        uncached, attack = replace(evaluator, fingerprint=None), Searches(searches.settings)
        found, _ = attack_outcomes(uncached, rows, attack, facts_of(searches))
        # The referee has confirmed the others, so only these need the enumeration.
        standing = [outcome.row for outcome in found if outcome.status == "held"]
        exact = Choice.of("attack", Attack, "exact", {"budget": MOST})
        enumeration = exact.plugin(exact.settings)
        truth, _ = attack_outcomes(evaluator, standing, enumeration, facts_of(exact))
        assert all(outcome.proof or outcome.status == "fooled" for outcome in truth)
        by = Counter(outcome.broken_by for outcome in found if outcome.broken_by)
        missed = sum(outcome.status == "fooled" for outcome in truth)
        attacks = ", ".join(f"{name} {count}" for name, count in by.most_common())
        print(f"| {defense} | {len(rows)} | {by.total() + missed} | {by.total()} | {attacks} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
