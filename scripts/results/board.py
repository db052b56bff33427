"""The tables on entries: the README's, those of docs/defenses.md, and what is still to run."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import Any

import torch

from bench.core.progress import duration
from bench.core.settings import as_typed
from bench.reports.doubts import earlier_parts
from bench.reports.entries import is_entry, is_from_elsewhere
from bench.reports.leaderboard import entry_tables
from bench.reports.standings import standings
from bench.reports.table import Table, mean_of, percent
from bench.results.names import grouped, model_title
from bench.results.record import Record
from bench.runner.inputs import Inputs
from bench.runner.plan import Planner
from bench.spec.flags import Flags
from bench.spec.grid import read_grid
from bench.spec.spec import Spec
from results.entries import EARLIER_MARK
from results.tables import Row

_FIGURES = ("Clean", "Robust", "Certified")


def _mark(record: Record) -> str:
    return EARLIER_MARK if earlier_parts(record) else ""


def headline(records: Sequence[Record]) -> Iterator[Row]:
    """Of each table: the most robust, and the most accurate without a defense."""
    by_id = {record.id: record for record in records}
    for table in entry_tables(records):
        rows, record = table.by_header(), table.records[0]
        mark = " *" if is_from_elsewhere(record) else ""
        plain = [row for row in rows if row["Defense"] == "orig"]
        plain.sort(key=lambda row: -float(mean_of(row["Clean"])))
        for row in {row["Id"]: row for row in (rows[0], *plain[:1])}.values():
            yield {
                **{"Data": record.dataset.name, "Threat": record.threat.name},
                "Model": row["Model"].rpartition("/")[2] + mark,
                "Defense": row["Defense"] + _mark(by_id[row["Id"]]),
                **{header: mean_of(row[header]) for header in _FIGURES},
                "N": row["N"],
            }


def defenses(records: Sequence[Record], dataset: str) -> Iterator[Row]:
    """The entries that bench trained, with the median of their costs."""
    entries = list(filter(is_entry, records))
    by_id = {record.id: record for record in entries}
    for row in _trained_on(entry_tables(entries), dataset).by_header():
        lead = by_id[row["Id"]]
        own = [r for r in entries if r.spec.model_key == lead.spec.model_key]
        own = [record for record in own if record.dataset == lead.dataset]
        rates = [rate for record in own if (rate := record.cost.texts_a_second)]
        yield {
            **{header: row[header] for header in ("Rank", "Model")},
            "Defense": row["Defense"] + _mark(lead),
            **{header: mean_of(row[header]) for header in ("Clean", "Robust")},
            f"Certified against {lead.threat.name}": mean_of(row["Certified"]),
            **{header: row[header] for header in ("N", "Seeds")},
            "Training": duration(median(record.cost.train_seconds for record in own)),
            "Texts a second": f"{float(f'{median(rates):.2g}'):,.0f}" if rates else "-",
        }


def freelb(records: Sequence[Record]) -> Iterator[Row]:
    """Beside no defense, on the first seed."""
    wanted = [
        record
        for record in records
        if record.defense.name in ("orig", "freelb")
        and (record.dataset.name, record.examples, record.seed) == ("mr", 1000, 0)
        and record.model.name in ("bow", "cnn")
    ]
    for one in sorted(standings(wanted), key=lambda s: (s.lead.model.name, s.lead.defense.name)):
        figures = {r.attack.name: r.metrics["robust_accuracy"] for r in one.records if r.attack}
        if {"pwws", "auto"} <= figures.keys():
            yield {
                "Model": one.lead.model.name,
                "Defense": one.lead.defense.name + _mark(one.lead),
                "Clean": percent(one.lead.metrics["clean_accuracy"], False),
                **{name: percent(figures[name], False) for name in ("pwws", "auto")},
            }


def whole_words(records: Sequence[Record]) -> Iterator[Row]:
    wanted = (r for r in records if "MiniLM" in model_title(r) and r.defense.name == "dne")
    for own in grouped(wanted, lambda record: record.model.weights):
        attacked = next(record for record in own if record.counts)
        widest = max(own, key=lambda record: record.examples)
        yield {
            "bert.whole_words": as_typed(attacked.spec.settings()["bert.whole_words"]),
            f"Clean, on {widest.examples:,}": percent(widest.metrics["clean_accuracy"]),
            f"Clean, on {attacked.examples}": percent(attacked.metrics["clean_accuracy"]),
            f"Robust, on {attacked.examples}": percent(attacked.metrics["robust_accuracy"]),
        }


def commands_left(grids: Sequence[Path], records: Sequence[Record]) -> Iterator[str]:
    """For the cells of these grids that have no entry."""
    entries = list(filter(is_entry, records))
    for flags in (flags for grid in grids for flags in read_grid(grid, trust=False)):
        planner = Planner(Flags(**flags), Inputs(torch.device("cpu")))
        specs = [spec for own in planner.specs() for spec in own]
        left = [s for s in specs if not any(_answers(r, s, flags["set"]) for r in entries)]
        each = grouped(left, lambda s: (s.data.name, s.system.source.name, s.system.defense_name))
        for alike in grouped(each, _apart_from_defense):
            yield _command([spec for own in alike for spec in own], flags, grids[0].parents[2])


def _apart_from_defense(specs: Sequence[Spec]) -> str:
    return repr([(s.data.name, s.system.source.name, s.system.seed, s.threat.name) for s in specs])


def _answers(record: Record, spec: Spec, asked: Mapping[str, Any]) -> bool:
    """The protocol has fixed the rest, so an entry on more examples will do too."""
    if (spec.model_title, spec.threat.name) != (record.spec.model_title, record.threat.name):
        return False
    epochs = {name: v for name, v in spec.settings().items() if name == "train.epochs"}
    return {**epochs, **asked}.items() <= record.spec.settings().items()


def _command(specs: Sequence[Spec], flags: Mapping[str, Any], root: Path) -> str:
    first, source = specs[0], specs[0].system.source
    lists = {
        "defense": [spec.system.defense_name for spec in specs],
        "threat": [spec.threat.name for spec in specs if "threat" in flags],
        "seed": [str(spec.system.seed) for spec in specs if "seed" in flags],
    }
    words = ["--dataset", first.data.name, "--model", source.place or source.name]
    for flag, values in lists.items():
        if values:
            words += [f"--{flag}", ",".join(dict.fromkeys(values))]
    if "prompt" in flags:
        words += ["--prompt", str(Path(flags["prompt"]).relative_to(root))]
    for name, value in flags["set"].items():
        words += ["--set", f"{name}={as_typed(value)}"]
    words += ["--synonyms", flags["synonyms"], "--attack", "auto"]
    words += ["--examples", str(flags["examples"]), "--board", f"leaderboards/{first.data.name}"]
    return shlex.join(["bench", "run", *words])


def _trained_on(tables: Sequence[Table], dataset: str) -> Table:
    on_the_data = (table for table in tables if table.records[0].dataset.name == dataset)
    return next(table for table in on_the_data if table.records[0].model.training)
