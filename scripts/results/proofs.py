"""The tables of proofs.md."""

from collections.abc import Iterator, Sequence
from operator import itemgetter

from bench.reports import certificates
from bench.reports.table import percent
from bench.results.names import data_title, grouped, is_standard, model_title, threat_title
from bench.results.record import Record
from bench.results.statistics import paired_p_value
from results.entries import Entry
from results.tables import Row

EDITS = 3


def is_within_few_edits(record: Record) -> bool:
    is_limited = record.threat.max_swaps == EDITS and not (record.goal or record.threat.max_queries)
    is_elsewhere = is_on_a_whole_split(record) or is_against_replacements(record)
    return is_limited and is_standard(record) and not is_elsewhere


def is_against_replacements(record: Record) -> bool:
    return record.spec.settings().get("any.edits") == "replace"


def is_on_a_whole_split(record: Record) -> bool:
    is_whole = record.examples == record.dataset.rows > 1000 and record.dataset.split == "test"
    return is_whole and "certified_accuracy" in record.metrics


def best_on_imdb(records: Sequence[Record]) -> str:
    """On the whole split under synonyms, with as many digits as the published figure."""
    own = (r for r in records if (r.dataset.name, r.threat.name) == ("imdb", "synonyms"))
    return f"{max(_figures(r, 'certified')[0] for r in own if is_on_a_whole_split(r)):.2f}"


def across_threats(records: Sequence[Record]) -> Iterator[tuple[str, list[Row]]]:
    """For each sample, a row for each set of weights, and a column for each threat."""

    def threat(record: Record) -> str:
        return threat_title(record).removesuffix(f", max swaps {EDITS}")

    def row(own: Sequence[Record], threats: Sequence[str]) -> Row:
        lead, found = own[0], {threat(record): record.metrics for record in own}
        trained_on = lead.threat.trained_on or lead.threat.synonyms
        cells = {"Model": model_title(lead), "Defense": lead.defense.name}
        cells["Trained on"] = "-" if lead.defense.name == "orig" else trained_on
        cells["Clean"] = percent(lead.metrics["clean_accuracy"], False)
        for name in threats:
            ends = (found.get(name, {}).get(f"{end}_accuracy") for end in ("robust", "certified"))
            both = " / ".join(percent(end, interval=False) for end in ends)
            cells[name] = both if name in found else "not run"
        return cells

    in_order = sorted(records, key=lambda r: (r.dataset.name, -r.examples))
    for same in grouped(in_order, lambda record: (record.dataset.checksum, record.examples)):
        threats = sorted(set(map(threat, same)))
        models = grouped(same, lambda r: (r.model.weights or r.id, r.defense.name))
        if compared := [own for own in models if len(set(map(threat, own))) > 1]:
            rows = sorted((row(own, threats) for own in compared), key=itemgetter("Trained on"))
            yield f"{data_title(same[0])}, {same[0].examples:,} examples", rows


def by_vote(records: Sequence[Record]) -> Iterator[Row]:
    """The exact proofs first."""
    for record in sorted(records, key=lambda record: bool(record.vote)):
        cells, vote = certificates.cells_of([record]), record.vote
        columns = certificates.VOTED_AT if vote else certificates.PROVEN_AT
        yield {
            **{"Model": model_title(record), "Defense": record.defense.name},
            "Certificate": f"by vote, {100 * vote.confidence:g}% confidence" if vote else "exact",
            "Passes": f"{vote.passes if vote else 1:,}",
            "Clean / robust": _joined(record, "clean", "robust"),
            **{f"At {edits}": cells[header] for edits, header in columns.items()},
            "Median": cells[certificates.MEDIAN_BY_VOTE if vote else certificates.MEDIAN],
            **{"Abstains": cells[certificates.ABSTAINS], "N": str(record.examples)},
            "Id": record.id,
        }


def noise(entries: Sequence[Entry]) -> Iterator[Row]:
    means = {(e.dataset, e.model): e for e in entries if (e.grid, e.defense) == ("bracket", "dne")}
    for entry in (one for one in entries if one.grid == "noise"):
        noisy, mean = _under_auto(entry), _under_auto(means[entry.dataset, entry.model])
        if not (noisy and mean):
            continue
        if noisy.model.weights != mean.model.weights:
            raise LookupError(f"{noisy.id} and {mean.id} have different weights")
        gains = (noisy.each["stands"].astype(int) - mean.each["stands"]).tolist()
        won, lost = gains.count(1), gains.count(-1)
        yield {
            **{"Data": entry.dataset, "Model": entry.model},
            "Ensemble: clean / robust": _joined(noisy, "clean", "robust"),
            f"Means: clean / robust / certified against {mean.threat.name}": _joined(
                mean, "clean", "robust", "certified"
            ),
            "Held only with noise / only without": f"{won} / {lost}",
            "p": f"{paired_p_value(gains):.2g}",
        }


def _under_auto(entry: Entry) -> Record | None:
    return next((r for r in reversed(entry.shown) if r.attack and r.attack.standard), None)


def _figures(record: Record, *names: str) -> list[float]:
    return [100 * record.metrics[f"{name}_accuracy"].value for name in names]


def _joined(record: Record, *names: str) -> str:
    return " / ".join(f"{figure:.1f}" for figure in _figures(record, *names))
