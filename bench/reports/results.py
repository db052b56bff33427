"""What a run found: its figures, and adversarial examples with their swaps marked."""

from collections import Counter
from collections.abc import Iterator, Sequence
from operator import attrgetter

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from bench.core.progress import duration
from bench.reports import certificates, rows
from bench.reports.doubts import FALSE_ALARMS, headers_beside
from bench.reports.entries import departures, flagged_label, is_filter_entry
from bench.reports.filters import untried
from bench.reports.standings import Standing, standings
from bench.reports.swaps import MARK_MEANS, lacks_texts, pieces, readable, weak_words
from bench.reports.table import Shown, percent
from bench.reports.terminal import plain, print_tables
from bench.results.names import (
    deployed_key,
    grouped,
    is_probe,
    seeds,
    spelt,
    threat_title,
    within_threat,
)
from bench.results.outcome import Outcome
from bench.results.record import Record
from bench.results.statistics import estimate

EXAMPLES_AFTER_RUN = 3
COMMON_SWAPS = 10
CLASSES_SHOWN = 20
#: After a run of more, the board is a better next step than a report.
MOST_MODELS = 2


def print_board(console: Console, records: Sequence[Record]) -> None:
    print_tables(console, rows.tables(records), "" if all(map(is_probe, records)) else rows.LEGEND)


def print_run(console: Console, records: Sequence[Record], board_flags: str = "") -> None:
    console.print()
    print_board(console, records)
    attacked = list(filter(within_threat, records))
    for run in (run for row in standings(attacked) for run in row.runs if len(run.records) > 1):
        console.print(plain(_worst_case(Standing([run]))))
    for record in records:
        if fooled := [outcome for outcome in record.outcomes if outcome.swaps]:
            attack = record.attack.name if record.attack else "no attack"
            name = f"{attack} against {record.model.name} with {record.defense.name} ({record.id})"
            console.print("", plain(name, "bold"), sep="\n")
            fooled.sort(key=lambda outcome: len(outcome.swaps))
            for outcome in fooled[: max(1, EXAMPLES_AFTER_RUN // len(records))]:
                print_example(console, record, outcome)
    if any(map(flagged_label, attacked)) and (missing := untried(attacked)):
        gap = f"This run says nothing on {' or '.join(missing.values())}."
        gap += f" To test that: --threat {','.join(missing)}"
        console.print("", plain(gap, "yellow"), sep="\n", soft_wrap=True)
    if len(records) == 1 or all(record.indicators for record in records):
        more = f"More: bench show {records[-1].id}{board_flags}"
        console.print("", plain(more, "dim"), sep="\n", soft_wrap=True)
    if len(attacked) > 1 and any(map(flagged_label, attacked)):
        table = f"Each filter under each threat: bench leaderboard --view filters{board_flags}"
        console.print(plain(table, "dim"), soft_wrap=True)
    models = grouped(attacked, deployed_key)
    if 0 < len(models) <= MOST_MODELS:
        ids = " ".join(own[-1].id for own in models)
        report = f"A page to send: bench report {ids}{board_flags} --output report.html"
        console.print(plain(report, "dim"), soft_wrap=True)


def _worst_case(row: Standing) -> str:
    one, held = row.lead, percent(row.worst_case.estimate if row.worst_case else None)
    name = f"{one.model.name} with {one.defense.name} on {one.dataset.name}, seed {seeds(one)}"
    beside = row.words_beside(headers_beside(row.records))
    return f"Held against every attack, {name}: {', '.join([held, *beside])}"


def print_record(console: Console, record: Record, limit: int) -> None:
    print_board(console, [record])
    console.print()
    for label, fact in facts_of(record):
        console.print(Text.assemble((f"{label}: ", "bold"), plain(fact)), soft_wrap=True)
    errors = [outcome for outcome in record.outcomes if outcome.status == "error"]
    fooled = [outcome for outcome in record.outcomes if outcome.swaps]
    for kind, chosen in (("Error", errors), ("Fooled", fooled)):
        if chosen and limit:
            heading = f"{kind}: {min(limit, len(chosen))} of {len(chosen)}"
            console.print("", plain(heading, "bold"), sep="\n")
        for outcome in chosen[:limit]:
            print_example(console, record, outcome)
    if any(map(lacks_texts, fooled[:limit])):
        console.print("", plain(MARK_MEANS, "dim"), sep="\n")


def print_example(console: Console, record: Record, outcome: Outcome) -> None:
    result = outcome.error or f"now {outcome.adversarial_prediction or 'no label'}"
    console.print(plain(f"  {record.where(outcome.row)}, {outcome.label}, {result}", "cyan"))
    if outcome.premise is not None:
        console.print(Padding.indent(plain(f"premise: {outcome.premise}", "dim"), 4))
    marked = Text()
    for text, swap in pieces(outcome):
        marked += plain(text)
        if swap:  # This also reads without colour.
            old, new = plain(readable(swap.old), "red"), plain(readable(swap.new), "bold green")
            marked += Text.assemble("[", old, " -> ", new, "]")
    console.print(Padding.indent(marked, 4))


def alarms_by_length(record: Record) -> list[tuple[str, int, Shown]]:
    """Each band of characters, with its examples and its false alarms. Older records have none."""
    return [
        (
            f"{band.shortest:,} " + (f"to {band.longest:,}" if band.longest else "or more"),
            band.examples,
            percent(estimate(band.false_alarms, band.examples)),
        )
        for band in (record.others.by_length if record.others else ())
    ]


def facts_of(record: Record) -> list[tuple[str, str]]:
    return [(label, fact) for label, fact in _facts(record) if fact]


def _facts(record: Record) -> Iterator[tuple[str, str | None]]:
    model, threat, cost = record.model, record.threat, record.cost
    metrics = rows.known_metrics(record)
    why = "; ".join([*departures(record)][: None if record.dataset.source == "plugin" else 1])
    kind = f"an experiment: {why}" if why else "an entry"
    yield "On the board", "an entry among the filters" if is_filter_entry(record) else kind
    yield "The model", model.understood
    yield "Revision", model.revision
    yield "Prompt", model.prompt
    whole, alarms, removed = (
        metrics.pop(name, None) for name in ("test_accuracy", "false_alarms", "substitutes_removed")
    )
    yield f"Accuracy on all {record.dataset.rows:,} examples", percent(whole) if whole else None
    in_the_table = {*rows.SAMPLE_METRICS, *certificates.METRICS.values()}
    for metric in (metric for metric in metrics if metric not in in_the_table):
        name = metric.replace("_", " ").capitalize()
        figure = percent(metrics[metric], missing="unknown: no search for so few has ended")
        yield f"{name} swap(s)" if metric[-1].isdigit() else name, figure
    if record.others and alarms:
        yield FALSE_ALARMS, f"{percent(alarms)} of {record.others.examples:,} examples"
    bands = (f"{band} characters {n} of {size:,}" for band, size, n in alarms_by_length(record))
    yield f"{FALSE_ALARMS} by length", "; ".join(bands)
    yield "Substitutes that the attack left out", f"{removed.value:.1%}" if removed else None
    if detail := record.breakdown:
        classes = list(detail.by_class.items())[:CLASSES_SHOWN]
        by_class = (f"{name} {percent(c.robust_accuracy)} of {c.examples}" for name, c in classes)
        yield "Robust by class", ", ".join(by_class)
        if detail.mean_swap_share is not None:
            yield "Words swapped in a fooled example", f"{detail.mean_swap_share:.1%}"
    for name, field in (("Fooled by", "broken_by"), ("Proven by", "proof")):
        tally = Counter(filter(None, map(attrgetter(field), record.outcomes)))
        against = f", against {threat_title(record)}" if tally and field == "proof" else ""
        yield name, ", ".join(f"{how} {count}" for how, count in tally.most_common()) + against
    if training := model.training:
        epochs = f"epoch {training.best_epoch} of {len(training.validation_scores)} kept"
        took = f"{duration(cost.train_seconds)} on {training.device}"
        yield "Training", f"{training.rows:,} rows, {epochs}, {took}"
    if counts := record.counts:
        yield "Examples", spelt(counts.model_dump(exclude_defaults=True))
        yield "Attack", f"{cost.queries:,} queries, {duration(cost.attack_seconds)}"
    coverage = f"{threat.swappable_share:.0%} of the sample's words have some"
    unit = "a table entry" if threat.is_usual else "a word"
    yield "Substitutes", f"{threat.mean_substitutes:.2f} {unit}; {coverage}"
    yield "Settings", spelt(record.spec.settings())
    common = weak_words(record.outcomes, COMMON_SWAPS)
    yield "Swaps that fooled most", "; ".join(f"{one.swaps} ({one.times})" for one in common)
