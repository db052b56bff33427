"""How to submit an entry. The site shows these steps, and `scripts/try_submitting.py` runs them."""

from typing import NamedTuple

from bench.reports.entries import ATTACK, EXAMPLES, TABLE, TRANSFORMER_EXAMPLES


class Step(NamedTuple):
    text: str
    commands: tuple[str, ...] = ()


PROTOCOL = (
    f"An entry is measured on {EXAMPLES:,} test examples of a built-in data set "
    f"({TRANSFORMER_EXAMPLES} for a transformer), under one built-in threat, with the {TABLE} "
    f"synonym table and the attack {ATTACK}, without limits. The model and the defense have their "
    "default settings. Choose the training yourself, on the validation split."
)
STEPS = (
    Step(
        "In a checkout of bench, measure it. MODEL and DEFENSE are names from bench list, or "
        "py:FILE:CLASS for your own. Add --seed 0,1,2 if you can afford it.",
        (
            f"bench run --dataset mr --synonyms {TABLE} \\\n"
            f"  --model MODEL --defense DEFENSE \\\n"
            f"  --attack {ATTACK} --examples {EXAMPLES} \\\n"
            "  --board leaderboards/mr",
        ),
    ),
    Step(
        'Check the record, by the id that the run printed. It must say "On the board: an entry", '
        "and otherwise gives the reason.",
        ("bench show ID", "bench verify ID"),
    ),
    Step(
        "Rewrite the tables, and commit them with the record.",
        (
            "python scripts/generate.py",
            "git add leaderboards README.md",
            'git commit -m "Add an entry on mr"',
        ),
    ),
    Step(
        "Open a pull request. Give your command and say where your code is, so that a reviewer can "
        "train the model again."
    ),
)
