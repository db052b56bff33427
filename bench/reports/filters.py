"""The board for filters: what each catches under each threat, beside its false alarms."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from math import inf
from typing import Any

from bench.core.digests import digest
from bench.reports.builder import Builder
from bench.reports.doubts import FALSE_ALARMS, MEANINGS, unfit_note, warnings_of
from bench.reports.entries import flagged_label
from bench.reports.standings import Figure, Standing, standings, value_of
from bench.reports.table import LOWER, Shown, Table
from bench.results import names
from bench.results.names import grouped, is_standard, of_plugins, picked, spelt, within_threat
from bench.results.record import Record
from bench.threats.text.named import USUAL_THREAT

#: What those who want to get past a filter try first.
FIRST_TRIED = {"padding": "added text", "disguise": "disguised spellings"}
UNTOUCHED, WORST, TRAINED_ON = "Untouched", "Worst shared", "Trained on"
NOT_RUN, TRAINED = "not run", "*"
LEGEND = (
    "Percent of N examples of the flagged label that are caught; over several seeds, the mean. "
    "Under each threat: caught under the standard attack, auto / certified, which is proven "
    "against that threat and no other. The truth lies between them. -: nothing is proven. Not run: "
    "unknown, and not safe. Open: counted as caught, but a limit cut the search off. "
    f"{FALSE_ALARMS}: {MEANINGS[FALSE_ALARMS]}"
)
TRAINED_NOTE = (
    f"{TRAINED} The defense trained on that threat, or on a part of it. Its other cells show how "
    "far that carries over."
)
COLUMNS = (
    *("dataset", "split", "label", "model", "defense", "trained_on", "threat", "attack"),
    *("untouched", "false_alarms", "caught", "open_share", "certified", "worst_case"),
    *("worst_shared", "examples", "seeds", "id", "warnings"),
)


class Result:
    """One filter under one threat."""

    def __init__(self, records: Sequence[Record]) -> None:
        self.row = row = max(standings(records), key=_merit)
        self.is_standard = row.standard is not None
        self.caught = row.under(is_standard) or row.worst_case
        self.open = row.under(is_standard, "open") or row.open
        attacks = {record.attack.name: None for record in row.records if record.attack}
        self.attack = "auto" if self.is_standard else " and ".join(attacks)
        #: Open examples count as lost, and so do those that any other attack fooled.
        self.floor = min(
            value_of(self.caught) - value_of(self.open),
            value_of(row.worst_case) - value_of(row.open),
        )

    def cell(self, whole: "Filter") -> Shown:
        row, lead = self.row, self.row.lead
        caught, proven = (one.shown if one else Shown("-") for one in (self.caught, row.certified))
        is_lower = value_of(row.worst_case) < value_of(self.caught)
        more = [f"{self.open.shown} open"] if self.open and self.open.value else []
        if is_lower and row.worst_case:
            more.append(f"{LOWER} {row.worst_case.shown} under further attacks")
        if not self.is_standard:
            more.append(f"by {self.attack}, not auto")
        if lead.examples != whole.plain.lead.examples:
            more.append(f"N={lead.examples}")
        if self.caught and len(self.caught.by_seed) < len(whole.seeds):
            more.append(f"{len(self.caught.by_seed)} of {len(whole.seeds)} seeds")
        is_trained = whole.trained_threats & {*lead.threat.name.split("+")}
        text = f"{caught} / {proven}{TRAINED if is_trained else ''}"
        text += f" ({', '.join(more)})" if more else ""
        return Shown(text, caught.value, caught.interval, lead.id)


class Filter:
    """A row: one model under its defense, over its seeds, under each threat that it has met."""

    def __init__(self, records: Sequence[Record]) -> None:
        attacked = grouped(filter(within_threat, records), _threat_key)
        self.results = {_threat_key(own[0]): Result(own) for own in attacked}
        rows = [result.row for result in self.results.values()]
        rows += standings(record for record in records if record.attack is None)
        self.records = [record for row in rows for record in row.records]
        self.seeds = {seed for row in rows for seed in row.seeds}
        #: Of which its figures with no attack are.
        self.plain = max(rows, key=lambda row: (row.lead.examples, len(row.seeds), _merit(row)))
        self.false_alarms = next(
            (r.false_alarms for r in (self.plain, *rows) if r.false_alarms), None
        )
        # Under a table alone, a record does not say that the defense trained on that table.
        self.lead = max((self.plain.lead, *records), key=lambda r: bool(r.threat.trained_on))
        self.trained_threats = {*self.lead.threat.train_threats}
        self.unfit = self.plain.unfit

    def is_judged_under(self, key: str) -> bool:
        return key in self.results and self.results[key].is_standard


class FilterBoard:
    """The filters of one label on one data set, in order."""

    def __init__(self, records: Sequence[Record]) -> None:
        self.first, rows = records[0], list(map(Filter, _same_filters(records)))
        self.threats = _threat_headers([record for record in records if within_threat(record)])
        judged = [r for r in rows if not r.unfit and any(map(r.is_judged_under, self.threats))]
        self.shared = [
            k for k in self.threats if judged and all(r.is_judged_under(k) for r in judged)
        ]
        self.worst = {
            row: min(row.results[key].floor for key in self.shared) for row in judged if self.shared
        }
        self.names = {row: _names(row, rows) for row in rows}

        def place(row: Filter) -> tuple[object, ...]:
            worst = round(self.worst.get(row, -1), 9)
            alarms = row.false_alarms.value if row.false_alarms else inf
            return (
                row not in judged,
                -worst,
                alarms if self.shared else 0,
                *self.names[row].values(),
            )

        self.rows = sorted(rows, key=place)

    def table(self) -> Table:
        builder = Builder([record for row in self.rows for record in row.records])
        for row in self.rows:
            cells: dict[str, str] = dict.fromkeys(self.threats.values(), Shown(NOT_RUN))
            cells |= {self.threats[key]: result.cell(row) for key, result in row.results.items()}
            worst = self.worst.get(row)
            cells |= self.names[row] | {
                WORST: Shown("?") if worst is None else Shown(f"{100 * worst:.1f}", worst),
                UNTOUCHED: _shown(row.plain.clean),
                FALSE_ALARMS: _shown(row.false_alarms, row.plain.beside()[FALSE_ALARMS]),
            }
            builder.add(row.plain.lead, row.records, cells, *self._doubts(row))
        trained = [TRAINED_ON] if any(row.lead.threat.trained_on for row in self.rows) else []
        seeds = ["Seeds"] if any(len(row.seeds) > 1 for row in self.rows) else []
        headers = ["Model", "Defense", *trained, UNTOUCHED, FALSE_ALARMS]
        headers += [*([WORST] if self.shared else []), *self.threats.values(), "N", *seeds]
        title = f"{names.data_title(self.first)}, filters for {flagged_label(self.first)}"
        table = builder.table(title, headers, *self._notes(), legend=LEGEND)
        table.ranked_by = WORST if self.shared else ""
        return table

    def _notes(self) -> Iterator[str]:
        if self.shared:
            yield (
                f"{WORST}, which sets the order: the lowest catch under the threats that all rows "
                f"have met ({'; '.join(self.threats[key] for key in self.shared)}). Open examples "
                "count as lost. Read it beside the false alarms: flagging more catches more."
            )
        else:
            yield "The rows have met no threat in common under auto, so they are listed by name."
        shared = (r for row in self.rows for r in row.records if _threat_key(r) in self.shared)
        if missing := untried(list(shared)):
            yield (
                f"Do not choose a filter by this order: not all rows have met "
                f"{' or '.join(missing.values())}. Run them with --threat {','.join(missing)}."
            )
        if any(row.trained_threats for row in self.rows):
            yield TRAINED_NOTE

    def _doubts(self, row: Filter) -> Iterator[str]:
        yield unfit_note(row.unfit)
        each = {self.threats[key]: [*warnings_of(r.row.records)] for key, r in row.results.items()}
        for key, result in row.results.items():
            if result.row.unfit and not row.unfit:
                each[self.threats[key]].append(unfit_note(result.row.unfit))
        for text in dict.fromkeys(text for own in each.values() for text in own):
            under = [header for header in self.threats.values() if text in each.get(header, ())]
            yield text if len(under) == len(each) else f"Under {'; '.join(under)}: {text}"

    def flat_rows(self) -> Iterator[dict[str, Any]]:
        """One for each filter and threat, with the keys `COLUMNS`. What was not run is empty."""
        data = self.first.dataset
        for row in self.rows:
            model, defense, trained_on = self.names[row].values()
            known = {"dataset": data.name, "split": data.split, "label": flagged_label(self.first)}
            known |= {"model": model, "defense": defense, "trained_on": trained_on.strip("-")}
            for key, header in (self.threats or {"": ""}).items():
                flat: dict[str, Any] = {"threat": header, "worst_shared": self.worst.get(row)}
                figures = {"untouched": row.plain.clean, "false_alarms": row.false_alarms}
                if result := row.results.get(key):
                    own, lead = result.row, result.row.lead
                    figures |= {"caught": result.caught, "open_share": result.open}
                    figures |= {"certified": own.certified, "worst_case": own.worst_case}
                    flat |= {"attack": result.attack, "examples": lead.examples, "id": lead.id}
                    doubts = [unfit_note(own.unfit), *warnings_of(own.records)]
                    flat |= {"seeds": len(own.seeds), "warnings": " ".join(doubts).strip()}
                flat |= known | {name: one and one.value for name, one in figures.items()}
                yield {name: flat.get(name) for name in COLUMNS}


def of_filters(records: Sequence[Record]) -> list[Record]:
    """Those under a source label, except probes and attacks with rules of their own."""
    return [r for r in records if flagged_label(r) and (r.attack is None or within_threat(r))]


def filter_boards(records: Sequence[Record]) -> list[FilterBoard]:
    by_age = sorted(of_filters(records), key=lambda record: record.created)
    groups = grouped(by_age, lambda record: (record.dataset.checksum, flagged_label(record)))
    groups.sort(key=lambda own: (names.data_title(own[0]), flagged_label(own[0])))
    return list(map(FilterBoard, groups))


def filter_tables(records: Sequence[Record]) -> list[Table]:
    tables = [board.table() for board in filter_boards(records)]
    titles = Counter(table.title for table in tables)
    for table in (table for table in tables if titles[table.title] > 1):
        table.title += f" (data {table.records[0].dataset.checksum[:6]})"
    return tables


def untried(records: Sequence[Record]) -> dict[str, str]:
    """Those of `FIRST_TRIED` that none of the records is under."""
    met = {part for record in records for part in record.threat.name.split("+")}
    return {name: words for name, words in FIRST_TRIED.items() if name not in met}


def in_parts(table: Table, width: int) -> Iterator[Table]:
    """For a terminal: its columns over several tables, each of which says whose rows they are."""
    naming = [header for header in ("Model", "Defense", TRAINED_ON) if header in table.headers]
    cells = table.cells
    needs = {h: 2 + max(map(len, [*h.split(), *cells[h]])) for h in table.headers}
    room = max(width - sum(map(needs.__getitem__, naming)), width // 2)
    parts: list[list[str]] = [[]]
    for header in table.headers[len(naming) :]:
        if parts[-1] and sum(map(needs.__getitem__, [*parts[-1], header])) > room:
            parts.append([])
        parts[-1].append(header)
    for part in parts:
        title = table.title if part is parts[0] else f"{table.title} (continued)"
        rows = cells[naming + part].to_numpy().tolist()
        yield Table(title, naming + part, rows, table.notes if part is parts[-1] else ())


def _same_filters(by_age: Sequence[Record]) -> list[list[Record]]:
    """The records of each row. Only trainings that differ in nothing but the seed share one."""
    models: list[list[Record]] = []
    for alike in grouped(by_age, lambda r: (names.deployed_key(r), _threshold(r))):
        versions: list[list[Record]] = []
        for record in alike:
            if same := [own for own in versions if names.is_one_model(own[0], record)]:
                same[0].append(record)
            else:
                versions.append([record])
        models += map(names.as_one_run, versions)
    rows: dict[object, list[Record]] = defaultdict(list)
    age = Counter[object]()
    for own in sorted(models, key=lambda own: own[-1].created, reverse=True):
        lead, system = own[0], own[0].spec.system
        training = lead.model.training
        threats = [one.identity for one in system.trains_on if one.name != USUAL_THREAT]
        recipe = digest(
            *(
                lead.spec.recipe(),
                system.versions,
                threats,
                system.table.checksum,
                _threshold(lead),
            ),
            training and (training.checksum, training.vectors, training.vectors_checksum),
        )
        age[place := (recipe, lead.seed if training else None)] += 1
        rows[recipe, age[place]] += own
    return list(rows.values())


def _threshold(record: Record) -> str:
    """It belongs to the filter, and not to the threat."""
    return record.spec.goal_flags().get("threshold", "")


def _threat_key(record: Record) -> str:
    goal = record.goal and record.goal.but(threshold_label=None, threshold=None)
    return record.spec.but(goal=goal).contest_key


def _threat_headers(records: Sequence[Record]) -> dict[str, str]:
    """By key. What attackers of a filter try first comes first."""

    def header(record: Record) -> str:
        target = record.goal and record.goal.target_label
        parts = [names.threat_title(record), f"target label {target}" if target else ""]
        return ", ".join(filter(None, parts))

    def place(record: Record) -> tuple[object, ...]:
        name = record.threat.name
        return "+" in name, [name != first for first in FIRST_TRIED], name, header(record)

    leads = sorted((own[0] for own in grouped(records, _threat_key)), key=place)
    headers = {_threat_key(lead): header(lead) for lead in leads}
    times = Counter(headers.values())
    return {key: one if times[one] == 1 else f"{one} ({key[:6]})" for key, one in headers.items()}


def _names(row: Filter, rows: Sequence[Filter]) -> dict[str, str]:
    """With its unusual settings, and any others that tell it from rows of the same names."""
    lead = row.lead
    twins = [one.lead for one in rows if _title(one.lead) == _title(lead)]
    apart = [name for name in names.varying(twins) if name in lead.spec.recipe()]
    of_the_defense = of_plugins(apart, lead.defense.name)
    own = [*of_plugins(names.unusual(lead), lead.model.name), *apart]
    settings = picked(lead, (name for name in own if name not in of_the_defense))
    settings |= {"threshold": given} if (given := _threshold(lead)) else {}
    chosen = {
        f"{threat.name}.{name}": threat.settings.get(name)
        for threat in lead.spec.system.trains_on
        for name in threat.chosen
    }
    return {
        "Model": f"{names.model_title(lead)} {spelt(settings)}".strip(),
        "Defense": names.defense_with_settings(lead, of_the_defense),
        TRAINED_ON: f"{lead.threat.trained_on or '-'} {spelt(chosen)}".strip(),
    }


def _title(record: Record) -> tuple[object, ...]:
    return names.model_title(record), record.defense.name, record.threat.trained_on


def _merit(row: Standing) -> tuple[object, ...]:
    newest = max(record.created for record in row.records)
    return row.standard is not None, row.lead.examples, len(row.seeds), newest


def _shown(figure: Figure | None, missing: str = "-") -> str:
    return figure.shown if figure else missing
