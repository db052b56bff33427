"""What a plan checks, so that bad input shows before any training or any cost."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

from bench.core import registry
from bench.core.errors import InputError
from bench.core.files import require_writable
from bench.core.plugin import Plugin
from bench.core.progress import notice
from bench.core.registry import Choice
from bench.core.storage import cache
from bench.models.model import Model
from bench.results.goals import spelt_as
from bench.runner.cell import Cell
from bench.runner.drafts import Draft
from bench.runner.flagging import with_flagged_labels
from bench.runner.opening import adapter_for, open_system
from bench.runner.training import Training
from bench.search.probe import Probe
from bench.search.strong_words import WORDS_RANKED_SPARINGLY
from bench.spec.flags import Flags
from bench.spec.parts import External
from bench.spec.spec import Spec
from bench.threats.text.named import ANY_THREAT
from bench.threats.text.tokens import Tokens
from bench.threats.threat_model import ThreatModel
from bench.victims.adapters.hub import FromTheHub
from bench.victims.adapters.kinds import adapter_of
from bench.victims.adapters.users_model import REMOTE_CHECKS, UsersModel
from bench.victims.wrapping import WrappingDefense

#: A wrapper that ever makes several passes does so for this many characters.
LONG_TEXT = 10**7


def is_probe(attack: str) -> bool:
    return issubclass(registry.load("attack", attack, Plugin), Probe)


def require_a_use_for_each_flag(flags: Flags, drafts: Sequence[Draft]) -> None:
    given, sources = flags.given().keys(), [draft.spec.system.source for draft in drafts]
    adapters = [adapter_of(one.place) for one in sources if isinstance(one, External)]
    if "prompt" in given and not any(adapter.takes_prompt for adapter in adapters):
        raise InputError("--prompt is for --model prompt:OWNER/NAME or chat:URL.")
    if "scores" in given and all(adapter.takes_prompt for adapter in adapters):
        raise InputError(
            "--scores is for a function, a classifier or a server of your own that gives "
            "numbers, such as --model py:model.py:predict."
        )
    if given & {"batch_size", "rate"} and all(issubclass(one, FromTheHub) for one in adapters):
        raise InputError(
            "--batch-size and --rate are for a function or an endpoint. The batches of "
            "training are --set train.batch_size."
        )
    attacks = {name for draft in drafts for name in draft.attacks}
    has_probe = any(map(is_probe, attacks))
    if "max_time" in given and (has_probe or not attacks):
        raise InputError("--max-time limits attacks on texts. Give one, as --attack auto.")
    if "max_time" in given and (flags.workers or flags.scheduler):
        raise InputError("--max-time does not work on a cluster. Leave one of them out.")
    if drafts[0].spec.goal and has_probe:
        raise InputError("A probe has no goal. Leave out --threshold and the --...-label flags.")


def require_fitting_settings(spec: Spec) -> None:
    names = [ref.name for _, ref in spec.refs() if ref.settings]
    if shared := [name for name in names if names.count(name) > 1]:
        raise InputError(
            f"Two plugins of this run are named {shared[0]}, so their settings cannot be told "
            "apart. Rename one."
        )
    if not isinstance(source := spec.system.source, External):
        precision, model = source.train.settings["precision"], source.model.name
        if precision != "float32" and not registry.load("model", model, Model).gains_from_bfloat16:
            raise InputError(
                f"train.precision={precision} is for transformers. {model} is too small "
                "to gain from it, and bounds need float32. Leave the setting out."
            )
    elif spec.threat.min_count:
        raise InputError(f"threat.min_count counts training words, and {source.name} has none.")
    elif spec.protocol.settings["randomised"] == "published":
        raise InputError(
            "Under protocol.randomised=published the referee repeats the attack's draw, which "
            f"it cannot do with {source.name}. Leave that setting out."
        )


def state_the_budgets(cells: Sequence[Cell]) -> None:
    """Before the first call to any endpoint."""
    remote = [before_any_call(cell) for cell in cells if cell.is_on_a_server]
    for name in dict.fromkeys(cell.spec.system.source.name for cell in remote):
        own, most = [c for c in remote if c.spec.system.source.name == name], REMOTE_CHECKS
        most += sum(map(_most_texts, own))
        said = f"Budget: {name} gets up to about {most:,} texts."
        if own[0].spec.attack:
            examples = max(len(cell.sample()) for cell in own)
            said += (
                f" That is {own[0].spec.threat.max_queries:,} queries in each attack on each of "
                f"{examples:,} examples, and some checks. --max-queries and --examples change it."
            )
        if any(_passes(cell, LONG_TEXT) > 1 for cell in own):
            said += " Its defense sends several texts for each, and more for a longer one."
        notice(said)


def _most_texts(cell: Cell) -> int:
    spec, texts, passes = cell.spec, cell.split.texts, partial(_passes, cell)
    queries = (spec.threat.max_queries or 0) if spec.attack else 0
    # Each text that may be added is ranked once.
    once = [*(texts[row] for row in cell.others(is_costly=True))]
    once += cell.texts_to_add if spec.attack else ()
    lengths = longest = [len(texts[row]) for row in cell.sample()]
    most = sum(passes(len(text)) for text in once)
    most += WORDS_RANKED_SPARINGLY if spec.threat.name == ANY_THREAT else 0
    if passes(LONG_TEXT) > 1:
        threat = cell.threat_without_a_model(
            spec.threat.members, cell.attack_table or cell.synonyms
        )
        longest = (
            [_longest(threat, texts[row]) for row in cell.sample()] if spec.attack else lengths
        )
        for one in _wrappers(cell) if threat.adds_any_text else ():
            most += sum(one.plugin.passes_of_a_proof(one.settings, length) for length in lengths)
    # The referee asks about each original text, and about each success.
    return most + sum(map(passes, lengths)) + (2 + queries) * sum(map(passes, longest))


def _wrappers(cell: Cell) -> list[Choice[WrappingDefense]]:
    return [
        cell.inputs.choice("defense", WrappingDefense, one) for one in cell.spec.system.wrappers
    ]


def _passes(cell: Cell, length: int) -> int:
    return prod(one.plugin.passes(one.settings, length) for one in _wrappers(cell))


def _longest(threat: ThreatModel, text: str) -> int:
    """No edit of the text has more characters."""
    slots = threat.slots_in(Tokens(text), only_fitting=False)
    return len(text) + sum(max(0, max(map(len, own)) - (end - start)) for start, end, own in slots)


def before_any_call(cell: Cell) -> Cell:
    """Without its goal, if that names a label which only the endpoint could know."""
    goal = None
    with suppress(InputError):
        goal = cell.spec.goal and spelt_as(cell.spec.goal, cell.labels)
    return replace(cell, spec=cell.spec.but(goal=goal))


def checked(cell: Cell, may_call: bool = True) -> Cell:
    """Loads all that it needs. Gives it with the labels of its goal in the data's spelling."""
    spec, inputs, attack, source = cell.spec, cell.inputs, cell.attack, cell.spec.system.source
    choices: list[Any] = [inputs.choice("defense", Plugin, one) for one in spec.system.wrappers]
    choices += [attack, *(inputs.choice("threat", Plugin, one) for one in spec.threat.members)]
    _ = cell.data, cell.attack_table
    if spec.trains:
        inputs.once("folders", _require_folders)
        cell.corpus.require_trainable()
        blueprint = Training(cell).blueprint
        blueprint.defense.plugin.check(blueprint.defense.settings, blueprint.labels)
        choices += [blueprint.model, blueprint.defense]
    _ = cell.split
    names: Sequence[str] = spec.system.labels or cell.labels
    own = names
    if isinstance(source, External) and cell.is_on_a_server and not may_call:
        adapter_for(cell, source)
        if spec.goal and not (cell := before_any_call(cell)).spec.goal:
            notice("The goal's labels are not all the data's. Only a real run can check them.")
    elif isinstance(source, External):
        # Its wrappers may need a label, which only the model can spell.
        model = open_system(replace(cell, spec=spec.but(system=spec.system.but(wrappers=())))).model
        assert isinstance(model, UsersModel)
        names, own = model.labels, model.own_labels
    if cell.spec.goal:
        cell = replace(cell, spec=spec.but(goal=(goal := spelt_as(cell.spec.goal, names, own))))
        if may_call and not cell.rows(of_any_threat=True):
            flags = " ".join(f"--{flag} {value}" for flag, value in goal.flags().items())
            raise InputError(f"{cell.data.name} has no example to attack under {flags}.")
    _ = [choice.resources for choice in choices if choice]
    if may_call or not cell.is_on_a_server:
        _require_something_to_try(cell := with_flagged_labels(cell, names))
    if attack and issubclass(attack.plugin, Probe) and attack.plugin.reads_hard(attack.settings):
        _ = spec.data.split == "test" and cell.data.hard
    return cell


def _require_something_to_try(cell: Cell) -> None:
    spec = cell.spec
    if not cell.sample():
        raise InputError(
            f"The threat {spec.threat.name} has no edit of any text that is to be attacked in "
            f"{cell.data.name} ({spec.data.split}). Its file must have the very texts of the data."
        )
    _ = cell.texts_to_add


def _require_folders() -> None:
    require_writable(cache.root(), "cache", "Name another folder in BENCH_CACHE.")
    require_writable(cache.weights_root(), "weights to", "Name a folder in BENCH_WEIGHTS.")
