"""What the filter of `strict` costs, and how much it leaves to swap."""

from dataclasses import replace

from bench.data.splits import fixed_shuffle
from benchmarks.cases import DISTILBERT, on_the_whole_split
from benchmarks.measuring import Figures, timed

SENTENCES = 100


def filtering(table: str) -> Figures:
    evaluator = on_the_whole_split("mr", DISTILBERT, threat="strict", synonyms=table)
    referee = replace(evaluator, threat=replace(evaluator.threat, remembers=False)).referee()
    *rows, spare = fixed_shuffle(len(evaluator.split))[: SENTENCES + 1]
    referee.target(spare)  # Loads the two models.
    targets, seconds = timed(lambda: referee.targets(rows))
    rich = sum(len(target.positions) >= 3 for target in targets)
    return {"seconds": seconds / SENTENCES, "rich": rich / SENTENCES}
