"""Where an entry stands in the papers' tables."""

from collections.abc import Sequence

from bench.reports.published import published_figures
from results.entries import Entry

ATTACKS = ("pwws", "ga-lm", "ga")
DEFENSES = ("orig", "adv", "ibp", "ran", "dne")
#: Table 5, from the part that the paper finds least important to the most.
ABLATIONS = {
    "full": {},
    "no ensemble": {"dne.draws": 1},
    "no coordinated update": {"dne.coordinated": False},
    "no adversarial steps": {"dne.steps": 0},
    "no expansion": {"dne.hops": 1},
}
#: The grids that hold tables 1 to 3.
MAIN_GRIDS = ("imdb", "agnews", "snli")


def of_grids(entries: Sequence[Entry], *grids: str) -> list[Entry]:
    return [entry for grid in grids for entry in entries if entry.grid == grid]


def ablations(entries: Sequence[Entry]) -> dict[str, Entry]:
    """The rows of table 5."""
    own = of_grids(entries, "ablations")
    return {name: e for name, changed in ABLATIONS.items() for e in own if e.changed == changed}


def concentrations(entries: Sequence[Entry]) -> dict[str, Entry]:
    """The rows of table 4."""
    rows = {
        f"alpha={entry.settings['dne.alpha']} lambda={entry.settings['dne.lambda']}": entry
        for entry in of_grids(entries, "ablations")
        if entry.changed.keys() <= {"dne.alpha", "dne.lambda"}
    }
    return dict(sorted(rows.items()))


def published(entry: Entry, measure: str, variant: str = "") -> float | None:
    """In percent. Only tables 4 and 5 have variants, and they name no model."""
    wanted = (entry.dataset, "" if variant else entry.model, entry.defense, variant, measure)
    lines = published_figures()
    named = lines[["dataset", "model", "defense", "variant", "measure"]]
    return next(iter(lines.accuracy[(named == list(wanted)).all(axis=1)]), None)


def strengths(entry: Entry) -> str:
    """The λs of AdvCls or AdvDat, in the paper's order."""
    return ", ".join(f"{v:g}" for name, v in entry.settings.items() if ".lambda_" in name)
