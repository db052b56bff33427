"""The README's table, and those of defenses.md."""

from collections.abc import Iterator, Sequence
from statistics import median

from bench.core.progress import duration
from bench.core.settings import as_typed
from bench.reports.doubts import earlier_parts
from bench.reports.entries import may_have_seen
from bench.reports.table import Table, mean_of, percent
from bench.results.names import grouped
from bench.results.record import Record
from results.entries import EARLIER_MARK, Entry
from results.tables import Row

_FIGURES = ("Clean", "Robust", "Certified")


def _mark(record: Record) -> str:
    return EARLIER_MARK if earlier_parts(record) else ""


def headline(tables: Sequence[Table]) -> Iterator[Row]:
    """Of each table: the most robust, and the most accurate without a defense."""
    for table in tables:
        rows = list(zip(table.by_header(), table.row_records, strict=True))
        plain = [(row, own) for row, own in rows if row["Defense"] == "orig"]
        plain.sort(key=lambda pair: -float(mean_of(pair[0]["Clean"])))
        for row, (lead, *_) in {pair[0]["Id"]: pair for pair in (rows[0], *plain[:1])}.values():
            limit = f", {edits} edits" if (edits := lead.threat.max_swaps) else ""
            row.setdefault("Certified", row[table.ranked_by])
            yield {
                **{"Data": lead.dataset.name, "Threat": lead.threat.name + limit},
                "Model": row["Model"].rpartition("/")[2] + (" *" if may_have_seen(lead) else ""),
                "Defense": row["Defense"] + _mark(lead),
                **{header: mean_of(row[header]) for header in _FIGURES},
                "N": row["N"],
            }


def costs(table: Table) -> Iterator[Row]:
    """Of entries that bench trained, with the median over their seeds."""
    for row, own in zip(table.by_header(), table.row_records, strict=True):
        rates = [rate for record in own if (rate := record.cost.texts_a_second)]
        yield {
            "Model": row["Model"],
            "Defense": row["Defense"] + _mark(own[0]),
            **{header: mean_of(row[header]) for header in ("Clean", table.ranked_by)},
            "Train": row["Train"],
            "Training": duration(median(record.cost.train_seconds for record in own)),
            "Texts a second": f"{float(f'{median(rates):.2g}'):,.0f}" if rates else "-",
        }


def freelb(entries: Sequence[Entry]) -> Iterator[Row]:
    for entry in entries:
        figures = {name: percent(entry.measured(name), False) for name in ("clean", "pwws", "auto")}
        yield {"Defense": entry.defense + entry.mark, "Clean": figures.pop("clean"), **figures}


def whole_words(entries: Sequence[Entry], records: Sequence[Record]) -> Iterator[Row]:
    weights = {record.model.weights for entry in entries for record in entry.shown}
    wanted = (record for record in records if record.model.weights in weights)
    for own in grouped(wanted, lambda record: record.model.weights):
        attacked = next(record for record in own if record.counts)
        widest = max(own, key=lambda record: record.examples)
        yield {
            "bert.whole_words": as_typed(attacked.spec.settings()["bert.whole_words"]),
            f"Clean, on {widest.examples:,}": percent(widest.metrics["clean_accuracy"]),
            f"Clean, on {attacked.examples}": percent(attacked.metrics["clean_accuracy"]),
            f"Robust, on {attacked.examples}": percent(attacked.metrics["robust_accuracy"]),
        }
