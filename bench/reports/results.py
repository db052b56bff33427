"""What a run found: its figures, and adversarial examples with their swaps marked."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from bench.core.progress import duration
from bench.records.identity import settings_of
from bench.records.outcome import Outcome
from bench.records.record import Record
from bench.reports.doubts.beside import FALSE_ALARMS, OPEN, cell_beside, headers_beside
from bench.reports.entries import departures
from bench.reports.groups import arena, grouped, seeds, spelt, within_threat
from bench.reports.rows import SAMPLE_METRICS
from bench.reports.standings import Figure, Run, model_of
from bench.reports.table import percent
from bench.reports.terminal import plain, print_board
from bench.text.tokens import Swap
from bench.text.twins import revealed

EXAMPLES_AFTER_RUN = 3
COMMON_SWAPS = 10
SUBSTITUTES_SHOWN = 3
CLASSES_SHOWN = 20
#: In one report.
MOST_MODELS = 2
# Characters kept on each side of a swap in a long text.
CONTEXT = 100


def print_run(console: Console, records: Sequence[Record], board_flags: str = "") -> None:
    console.print()
    print_board(console, records)
    for attacked in grouped(filter(within_threat, records), _victim):
        if len(attacked) > 1:
            console.print(plain(_worst_case(Run(attacked, attacked))))
    for record in records:
        if fooled := [outcome for outcome in record.outcomes if outcome.swaps]:
            console.print("", plain(_name(record), "bold"), sep="\n")
            fooled.sort(key=lambda outcome: len(outcome.swaps))
            for outcome in fooled[: max(1, EXAMPLES_AFTER_RUN // len(records))]:
                _print_example(console, record, outcome)
    if len(records) == 1 or all(record.indicators for record in records):
        more = f"More: bench show {records[-1].id}{board_flags}"
        console.print("", plain(more, "dim"), sep="\n", soft_wrap=True)
    models = grouped(filter(within_threat, records), model_of)
    if 0 < len(models) <= MOST_MODELS:
        ids = " ".join(own[-1].id for own in models)
        report = f"A page to send: bench report {ids}{board_flags} --output report.html"
        console.print(plain(report, "dim"), soft_wrap=True)


def _worst_case(run: Run) -> str:
    one = run.records[0]
    cell = f"{one.model.name} with {one.defense.name} on {one.dataset.name}, seed {seeds(one)}"
    said: list[str] = [percent(Figure([run.held_within(sys.maxsize)]).estimate)]
    each = {OPEN: run.open(), FALSE_ALARMS: run.false_alarms()}
    for header in headers_beside(run.records):
        figure = Figure([marks]).estimate if (marks := each[header]) else None
        said.append(f"{header.lower()} {cell_beside(header, figure)}")
    return f"Held against every attack, {cell}: {', '.join(said)}"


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
            _print_example(console, record, outcome)


def pieces(outcome: Outcome) -> Iterator[tuple[str, Swap | None]]:
    """Each stretch of the text, shortened if it is long, and the swap that follows it."""
    text, done = outcome.text or "", 0
    for swap in outcome.swaps:
        yield (
            _shortened(text[done : swap.start], CONTEXT if done else 0, CONTEXT)
            or " " * (not text),
            swap._replace(new=revealed(swap.new, swap.old)),
        )
        done = swap.end
    yield _shortened(text[done:], CONTEXT, 0), None


def highlighted(outcome: Outcome) -> Text:
    """The text with each swap as `[old -> new]`, which also reads without colour."""
    marked = Text()
    for text, swap in pieces(outcome):
        marked += plain(text)
        if swap:
            old, new = plain(swap.old, "red"), plain(swap.new, "bold green")
            marked += Text.assemble("[", old, " -> ", new, "]")
    return marked


def _shortened(text: str, head: int, tail: int) -> str:
    if len(text) <= head + tail + CONTEXT // 2:
        return text
    return f"{text[:head]} ... {text[len(text) - tail :]}"


def _print_example(console: Console, record: Record, outcome: Outcome) -> None:
    result = outcome.error or f"now {outcome.adversarial_prediction or 'no label'}"
    console.print(plain(f"  {record.where(outcome.row)}, {outcome.label}, {result}", "cyan"))
    if outcome.premise is not None:
        console.print(Padding.indent(plain(f"premise: {outcome.premise}", "dim"), 4))
    console.print(Padding.indent(highlighted(outcome), 4))


def _victim(record: Record) -> tuple[object, ...]:
    model, defense = record.model, record.defense
    plugins = (
        model.name,
        model.weights,
        defense.name,
        spelt(defense.settings),
        record.threat.trained_on,
        *record.dataset.labels,
    )
    return record.dataset.name, arena(record), plugins, seeds(record), record.examples


class WeakWord(NamedTuple):
    #: The original word, and its most used substitutes.
    swaps: str
    #: The examples that a swap of it helped to fool, and those that it fooled by itself.
    times: int
    alone: int


def weak_words(outcomes: Iterable[Outcome]) -> list[WeakWord]:
    """One for each original word, whatever it was swapped for. The most used comes first."""
    substitutes: dict[str, Counter[str]] = defaultdict(Counter)
    times, alone = Counter[str](), Counter[str]()
    for outcome in outcomes:
        for swap in outcome.swaps:
            word = swap.old.lower()
            substitutes[word][_lower(revealed(swap.new, word))] += 1
        words = {swap.old.lower() for swap in outcome.swaps}
        times.update(words)
        alone.update(words if len(outcome.swaps) == 1 else ())
    found = []
    for word, own in substitutes.items():
        listed = ", ".join(new for new, _ in own.most_common(SUBSTITUTES_SHOWN))
        if len(own) > SUBSTITUTES_SHOWN:
            listed += f" and {len(own) - SUBSTITUTES_SHOWN} more"
        found.append(WeakWord(f"{word} -> {listed}", times[word], alone[word]))
    return sorted(found, key=lambda one: (-one.times, -one.alone, one.swaps))


def _lower(shown: str) -> str:
    return shown if "<U+" in shown else shown.lower()


def _name(record: Record) -> str:
    attack = record.attack.name if record.attack else "no attack"
    return f"{attack} against {record.model.name} with {record.defense.name} ({record.id})"


def facts_of(record: Record) -> list[tuple[str, str]]:
    facts: list[tuple[str, str]] = []
    threat, cost = record.threat, record.cost
    why = "; ".join(departures(record)[: None if record.dataset.source == "plugin" else 1])
    facts.append(("On the board", f"an experiment: {why}" if why else "an entry"))
    if understood := record.model.understood:
        facts.append(("The model", understood))
    if revision := record.model.revision:
        facts.append(("Revision", revision))
    if prompt := record.model.prompt:
        facts.append(("Prompt", prompt))
    if whole := record.metrics.get("test_accuracy"):
        facts.append((f"Accuracy on all {record.dataset.rows:,} examples", percent(whole)))
    for metric, estimate in record.metrics.items():
        if metric not in {"test_accuracy", "substitutes_removed", "false_alarms", *SAMPLE_METRICS}:
            name = metric.replace("_", " ").capitalize() + " swap(s)" * metric[-1].isdigit()
            facts.append((name, percent(estimate)))
    if record.others and (alarms := record.metrics.get("false_alarms")):
        facts.append((FALSE_ALARMS, f"{percent(alarms)} of {record.others.examples:,} examples"))
    if removed := record.metrics.get("substitutes_removed"):
        facts.append(("Substitutes that the attack left out", f"{removed.value:.1%}"))
    if detail := record.breakdown:
        classes = list(detail.by_class.items())[:CLASSES_SHOWN]
        by_class = (f"{name} {percent(c.robust_accuracy)} of {c.examples}" for name, c in classes)
        facts.append(("Robust by class", ", ".join(by_class)))
        if detail.mean_swap_share is not None:
            facts.append(("Words swapped in a fooled example", f"{detail.mean_swap_share:.1%}"))
    for name, field in (("Fooled by", "broken_by"), ("Proven by", "proof")):
        tally = Counter(filter(None, (getattr(outcome, field) for outcome in record.outcomes)))
        if tally:
            facts.append((name, ", ".join(f"{how} {count}" for how, count in tally.most_common())))
    if training := record.model.training:
        epochs = f"epoch {training.best_epoch} of {len(training.validation_scores)} kept"
        took = f"{duration(cost.train_seconds)} on {training.device}"
        facts.append(("Training", f"{training.rows:,} rows, {epochs}, {took}"))
    if counts := record.counts:
        facts.append(("Examples", spelt(counts.model_dump(exclude_defaults=True))))
        facts.append(("Attack", f"{cost.queries:,} queries, {duration(cost.attack_seconds)}"))
    coverage = f"{threat.swappable_share:.0%} of the sample's words have some"
    unit = "a table entry" if threat.is_usual else "a word"
    facts.append(("Substitutes", f"{threat.mean_substitutes:.2f} {unit}; {coverage}"))
    facts.append(("Settings", spelt(settings_of(record))))
    if words := weak_words(record.outcomes):
        common = "; ".join(f"{one.swaps} ({one.times})" for one in words[:COMMON_SWAPS])
        facts.append(("Swaps that fooled most", common))
    return facts
