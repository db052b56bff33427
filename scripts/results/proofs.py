"""The tables of docs/proofs.md."""

from collections.abc import Iterator, Sequence

from bench.results.record import Record
from bench.results.statistics import paired_p_value
from results.entries import Entry
from results.tables import Row

_DATA = ("mr", "agnews", "imdb", "snli")


def bracket(entries: Sequence[Entry]) -> Iterator[Row]:
    for entry in sorted(entries, key=lambda one: (_DATA.index(one.dataset), one.model)):
        if entry.grid == "bracket" and (record := _under_auto(entry)):
            clean, robust, certified = _figures(record, "clean", "robust", "certified")
            training = record.model.training
            assert training
            yield {
                **{"Data": entry.dataset, "Model": entry.model, "Defense": entry.defense},
                "Rows x epochs": f"{training.rows:,} x {training.settings['epochs']}",
                **{"Clean": f"{clean:.1f}", "Robust": f"{robust:.1f}"},
                f"Certified against {record.threat.name}": f"{certified:.1f}",
                "Gap": f"{robust - certified:.1f}",
            }


def noise(entries: Sequence[Entry]) -> Iterator[Row]:
    means = {(e.dataset, e.model): e for e in entries if (e.grid, e.defense) == ("bracket", "dne")}
    for entry in (one for one in entries if one.grid == "noise"):
        noisy, mean = _under_auto(entry), _under_auto(means[entry.dataset, entry.model])
        if not (noisy and mean):
            continue
        if noisy.model.weights != mean.model.weights:
            raise LookupError(f"{noisy.id} and {mean.id} have different weights")
        each = zip(noisy.outcomes, mean.outcomes, strict=True)
        gains = [one.stands - other.stands for one, other in each]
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
