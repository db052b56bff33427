"""`bench augment`: training rows with edited copies, for a model that the user trains."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING, Any

from bench.core import registry
from bench.core.errors import InputError
from bench.core.files import users_path
from bench.core.progress import notice, track
from bench.core.registry import Choice
from bench.core.streams import derive_seed
from bench.data.dataset import Dataset
from bench.data.files.columns import COPY_COLUMNS, Columns
from bench.data.files.sheet import splits_named_by
from bench.data.files.writing import Cells, require_a_place, starts_like_a_formula, write_table
from bench.data.frames import referred_to
from bench.data.labelled import MAX_CHARACTERS
from bench.data.source import traits_of
from bench.data.training_rows import TrainingRows
from bench.results.goals import spelt_as
from bench.spec.flags import COPIES, File, Names, Table, whole
from bench.spec.lists import Overrides, Sweep, expand, section_of, unions_of
from bench.spec.parts import GoalSpec
from bench.spec.plugins import facts_of
from bench.threats.copies import Copier, Harmless
from bench.threats.padding import FILLER, Padding
from bench.threats.text.synonyms import Synonyms, load_synonyms
from bench.threats.text.tokens import token_texts
from bench.threats.threat import Scene, Threat
from bench.threats.threat_model import Member, ThreatModel, parse_max_swaps, protected_words

if TYPE_CHECKING:
    import pandas as pd

#: In the column `edit`, of a row that is no copy.
ORIGINAL = "original"
MOST_COPIES = 100
#: A short text may have fewer edits than were asked for, so the draws for a copy are limited.
DRAWS_A_COPY = 5


def augment(
    dataset: Any,
    *,
    threat: Names = None,
    copies: int = COPIES,
    seed: int = 0,
    source_label: str | int | None = None,
    set: Overrides | None = None,
    synonyms: Table = None,
    max_swaps: int | str | None = None,
    protect: File | Sequence[str] = None,
    text_column: str | None = None,
    premise_column: str | None = None,
    label_column: str | None = None,
    output: File = None,
    force: bool = False,
) -> "pd.DataFrame":
    """The training rows of `dataset`, each followed by its edited copies.

    `dataset` is a DataFrame, or anything else that `run` takes, and the keywords are the flags of
    `bench augment`. `source_row` says which row each came from, and `edit` by which threat.
    """
    import pandas as pd

    if (count := whole("--copies", copies, 1)) > MOST_COPIES:
        raise InputError(f"--copies {count} is not allowed. Give a number from 1 to {MOST_COPIES}.")
    seed, unions = whole("--seed", seed, 0), unions_of(threat)
    names = dict.fromkeys(chain(*unions))
    words = frozenset[str]() if protect is None else protected_words(protect)
    limits = ThreatModel(Synonyms("", {}), parse_max_swaps(max_swaps), protected=words)
    with referred_to(dataset) as given:
        if len(references := expand("dataset", given)) != 1:
            raise InputError("Give --dataset one file, folder or data set to augment.")
        reference, traits = references[0], traits_of(references[0])
        asked = _settings(set, [*names, *([] if traits is Dataset else [reference])])
        choices = {name: _choice(name, reference, asked[name]) for name in names}
        if output is not None:
            files = (value for own in asked.values() for value in own.values())
            _require_apart(users_path(output), [reference, synonyms, protect, *files])
            require_a_place(users_path(output), force)
        columns = Columns(text_column, premise_column, label_column).given()
        if columns and traits is not Dataset:
            raise InputError("The --...-column flags are for a file of your own, in --dataset.")
        data = TrainingRows.open(reference, asked.get(reference, columns))
    if any(choice.plugin.uses_table for choice in choices.values()):
        table = load_synonyms(traits.synonyms if synonyms is None else _reference(synonyms))
        limits = replace(limits, synonyms=table)
    for warning in (*data.warnings, *limits.synonyms.warnings):
        notice(warning)
    source, made = _class_of(source_label, data), {}
    for union in unions:
        rng = Random(derive_seed("augment", seed, name := "+".join(union)))
        copier = _copier([choices[one] for one in union], limits, data, source, rng)
        made[name] = _copies(name, copier, data, count)
    cells = _table(data, made)
    if output is not None:
        write_table(users_path(output), cells, force)
    try:
        return pd.DataFrame(cells)
    except UnicodeEncodeError:  # Half of a surrogate pair, which pandas' own strings cannot hold.
        return pd.DataFrame(cells, dtype=object)


def _reference(table: Table) -> Any:
    return table if isinstance(table, Mapping) else str(table)


def _settings(overrides: Overrides | None, sections: Sequence[str]) -> dict[str, dict[str, Any]]:
    sweep = Sweep(overrides or {})
    sweep.require_sections(sections, "")
    if sweep.swept:
        raise InputError(f"--set {sweep.swept[0]} has several values. augment takes one.")
    values = next(sweep.assignments(sections)).items()
    return {
        section: {name.rpartition(".")[2]: v for name, v in values if section_of(name) == section}
        for section in sections
    }


def _choice(name: str, dataset: str, asked: Mapping[str, Any]) -> Choice[Threat]:
    usual = registry.load("threat", name, Threat).dataset_defaults.get(dataset, {})
    return Choice.of("threat", Threat, name, {**usual, **asked})


def _require_apart(output: Path, inputs: Sequence[object]) -> None:
    """Even --force replaces no input, and adds no split to a folder of them."""
    real = Path(os.path.realpath(output))
    for path in (users_path(one) for one in inputs if isinstance(one, str | Path)):
        if os.path.isdir(path):  # noqa: PTH112 (Path's methods raise for a name that is too long.)
            is_inside = real.is_relative_to(folder := path.resolve())
            if is_inside and splits_named_by(str(real.relative_to(folder))):
                raise InputError(f"{output} would be a split of {path}. Write it elsewhere.")
        elif all(map(os.path.exists, (path, output))) and path.samefile(output):
            raise InputError(f"--output {output} is an input of this command. Name another file.")


def _class_of(label: str | int | None, data: TrainingRows) -> int | None:
    if label is None:
        return None
    goal = spelt_as(GoalSpec(source_label=str(label).strip()), data.labels)
    return data.labels.index(goal.source_label)


def _copier(
    choices: Sequence[Choice[Threat]],
    limits: ThreatModel,
    data: TrainingRows,
    source: int | None,
    rng: Random,
) -> Copier:
    members, harmless = [], list[Harmless]()
    for choice in choices:
        if choice.plugin is Padding:
            harmless = _harmless(choice.settings, data, source)
        else:
            threat = choice.plugin(choice.settings, limits.synonyms, "cpu")
            members.append(Member(threat, facts_of(choice)))
    scene = partial(_scene, data, source)
    return Copier(replace(limits, members=members).within(scene), harmless, rng)


def _scene(data: TrainingRows, source: int | None) -> Scene:
    """For another package's threat that adds texts of the data."""
    if source is None or data.split.premises is not None:
        return Scene()
    return Scene([text for label, text in _texts_to_add(data) if label != source])


def _texts_to_add(data: TrainingRows) -> list[tuple[int, str]]:
    each = zip(data.split.classes, data.split.texts, strict=True)
    return [(label, text) for label, text in each if text.strip() and not data.is_held_out(text)]


def _harmless(settings: Padding.Settings, data: TrainingRows, source: int | None) -> list[Harmless]:
    """What each class is padded with. Were only the flagged one, length would give it away."""
    classes = range(len(data.labels))
    if own := Padding.users_texts(settings):
        if not (kept := [text for text in own if not data.is_held_out(text)]):
            raise InputError("Each text of padding.file is a test or validation text. Give others.")
        if left_out := len(own) - len(kept):
            notice(f"Left out: {left_out:,} text(s) of padding.file, for being test texts too.")
        return [Harmless(kept, settings.words)] * len(classes)
    if source is None or data.split.premises is not None:
        if data.split.premises is None:
            notice("Padding with neutral lines. For a filter, give --source-label, such as spam.")
        return [Harmless(FILLER, settings.words)] * len(classes)
    texts: list[list[str]] = [[] for _ in classes]
    for label, text in _texts_to_add(data):
        if label != source:
            texts[label].append(text)
    if not any(texts):
        raise InputError(
            f"Under --source-label, padding adds training texts of the other labels, and "
            f"{data.name} has none. Add some, or name a file of them: --set padding.file=FILE."
        )
    # A text of a third label might change what a harmless row is.
    of_any = Harmless([*chain(*texts)], settings.words)
    return [Harmless(own, settings.words) if own else of_any for own in texts]


def _copies(name: str, copier: Copier, data: TrainingRows, count: int) -> list[list[str]]:
    """Those of each row."""
    split, made, repeats = data.split, list[list[str]](), 0
    # A word's options take kilobytes, so they go after the last row that has it.
    last_row = {token: row for row, text in enumerate(split.texts) for token in token_texts(text)}
    with track(f"Copying with {name}", len(split)) as advance:
        for row, text in enumerate(split.texts):
            repeats += (is_repeat := data.is_held_out(split.example(row)))
            draws = 0 if is_repeat or not text.strip() else DRAWS_A_COPY * count
            drawn = islice(copier.copies(text, split.classes[row]), draws)
            made.append(list(islice(_usable(drawn, data, row), count)))
            copier.threat.forget(one for one in token_texts(text) if last_row[one] == row)
            advance(1)
    if not any(made):
        raise InputError(f"The threat {name} has no edit of any training text of {data.name}.")
    if repeats:
        notice(f"{repeats:,} training row(s) repeat a test or validation text, and get no copies.")
    _report_the_balance(name, data, made, count)
    return made


def _usable(drawn: Iterator[str], data: TrainingRows, row: int) -> Iterator[str]:
    seen, is_formula = {text := data.split.texts[row]}, starts_like_a_formula(text)
    for copy in drawn:
        is_safe = is_formula or not starts_like_a_formula(copy)
        is_new = copy not in seen and not data.is_held_out(data.split.example(row, copy))
        if is_safe and is_new and copy.strip() and len(copy) <= MAX_CHARACTERS:
            seen.add(copy)
            yield copy


def _report_the_balance(
    name: str, data: TrainingRows, made: Sequence[Sequence[str]], count: int
) -> None:
    if short := sum(len(own) < count for own in made):
        notice(f"Under {name}, {short:,} of {len(made):,} rows have fewer than {count} copies.")
    rows, copies = Counter(data.split.classes), Counter[int]()
    for label, own in zip(data.split.classes, made, strict=True):
        copies[label] += len(own)
    (least, rare), *_, (most, common) = sorted([(copies[n] / rows[n], n) for n in rows] * 2)
    if least < most / 2:
        notice(
            f"Under {name}, a row of {data.labels[common]!r} has {most:.2g} copies on average, and "
            f"one of {data.labels[rare]!r} {least:.2g}. A model may take the edits for a sign of "
            f"{data.labels[common]!r}."
        )


def _table(data: TrainingRows, made: Mapping[str, Sequence[Sequence[str]]]) -> Cells:
    split, each = data.split, list[tuple[int, str, str]]()
    for row, text in enumerate(split.texts):
        each.append((row, text, ORIGINAL))
        each += ((row, copy, name) for name, own in made.items() for copy in own[row])
    rows, texts, edits = map(list, zip(*each, strict=True))
    premises = [] if split.premises is None else [[split.premises[row] for row in rows]]
    labels, positions = ([own[row] for row in rows] for own in (data.spellings, data.positions))
    columns = [*premises, texts, labels, positions, edits]
    return dict(zip([*data.header, *COPY_COLUMNS], columns, strict=True))
