"""The columns of the board's tables: what each means."""

from collections.abc import Iterable, Iterator

from bench.reports import certificates, doubts
from bench.results.metrics import SWAP_BUDGETS

FEW_EDITS = "Few edits"
#: In place of an accuracy within so many edits, if no search for so few has ended.
UNKNOWN = "?"
WITHIN = {n: "1 edit" if n == 1 else f"{n} edits" for n in SWAP_BUDGETS}
UNITS = (
    "Accuracy in percent of N examples; over several seeds, the mean ± the standard deviation. "
    "-: not run, or nothing is proven."
)
_OF_EDITS = (
    f"the accuracy if at most so many words may be changed. {UNKNOWN} says that the attack does "
    "not look for so few edits, as auto does, or that its search was cut off."
)
MEANINGS: dict[str, str] = {
    "Rank": "one more than the number of rows whose figure lies above this row's 95% interval, "
    "taken at the table's largest N. ? is no rank.",
    "Clean": "with no attack.",
    **dict.fromkeys(WITHIN.values(), _OF_EDITS),
    FEW_EDITS: "the mean of the accuracies within 1, 2 and 3 edits under auto. It sets the order, "
    "less its open part, which rests on searches that a limit cut off.",
    "Robust": "under the standard attack, auto. A better attack could lower it.",
    "Worst": "held against every attack that was run on the model.",
    "Certified": "proven against the threat in the table's title, and no other.",
    **certificates.MEANINGS,
    **doubts.MEANINGS,
    "Train": "training rows x epochs, with + if the last epoch was the best. A of B: it trained "
    "on A rows, where another entry of the table had B.",
}


def meaning(header: str) -> str:
    return MEANINGS.get(header, "")


def explained(headers: Iterable[str]) -> Iterator[str]:
    """A sentence for each meaning, which starts with the headers that have it."""
    each = [(header, meaning(header)) for header in headers]
    for means in dict.fromkeys(filter(None, (means for _, means in each))):
        yield f"{', '.join(header for header, own in each if own == means)}: {means}"


def legend_of(headers: Iterable[str]) -> str:
    return " ".join([UNITS, *explained(headers)])
