"""Loading all that a spec needs, so that bad input shows before any training or any cost."""

from collections.abc import Sequence
from contextlib import suppress
from operator import mul
from typing import Any

from bench.core import registry
from bench.core.errors import InputError
from bench.core.files import require_writable
from bench.core.plugin import Plugin
from bench.core.progress import notice
from bench.core.storage import cache
from bench.models.model import Model
from bench.results.goals import spelt_as
from bench.runner.evaluators import attack_of, is_on_a_server, others_of, sample_of
from bench.runner.inputs import Inputs
from bench.runner.opening import adapter_for, open_system
from bench.runner.training import Training
from bench.search.probe import Probe
from bench.spec.spec import External, Spec
from bench.victims.adapters.users_model import REMOTE_CHECKS, UsersModel


def require_fitting_settings(spec: Spec) -> None:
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


def state_the_budgets(specs: Sequence[Spec], inputs: Inputs) -> None:
    """Before the first call to any endpoint."""
    remote = [spec for spec in specs if is_on_a_server(spec)]
    for name in dict.fromkeys(spec.system.source.name for spec in remote):
        own = [_before_any_call(spec, inputs) for spec in remote if spec.system.source.name == name]
        sizes = [len(sample_of(spec, inputs)) for spec in own]
        # The referee asks about each original text, and about each success.
        each = [3 + ((spec.threat.max_queries or 0) if spec.attack else 0) for spec in own]
        others = sum(len(others_of(spec, inputs, is_costly=True)) for spec in own)
        most = REMOTE_CHECKS + others + sum(map(mul, sizes, each))
        said = f"Budget: {name} gets up to about {most:,} texts."
        if own[0].attack:
            said += (
                f" That is {own[0].threat.max_queries:,} queries in each attack on each of "
                f"{max(sizes):,} examples, and some checks. --max-queries and --examples change it."
            )
        notice(said)


def _before_any_call(spec: Spec, inputs: Inputs) -> Spec:
    """Without its goal, if that names a label which only the endpoint could know."""
    with suppress(InputError):
        return spec.but(goal=spec.goal and spelt_as(spec.goal, inputs.data(spec.data).data.labels))
    return spec.but(goal=None)


def checked(spec: Spec, inputs: Inputs, may_call: bool = True) -> Spec:
    """With the labels of its goal in the data's spelling."""
    data, attack, source = inputs.data(spec.data), attack_of(spec, inputs), spec.system.source
    choices: list[Any] = [inputs.choice("defense", Plugin, one) for one in spec.system.wrappers]
    choices += [attack, *(inputs.choice("threat", Plugin, one) for one in spec.threat.members)]
    inputs.attack_table(spec)
    if spec.trains:
        inputs.once("folders", _require_folders)
        inputs.corpus(spec).require_trainable()
        blueprint = Training(spec, inputs).blueprint
        blueprint.defense.plugin.check(blueprint.defense.settings, blueprint.labels)
        choices += [blueprint.model, blueprint.defense]
    data.split(spec.data.split)
    names = own = spec.system.labels or data.data.labels
    if isinstance(source, External) and is_on_a_server(spec) and not may_call:
        adapter_for(spec, source, inputs)
        if spec.goal and not (spec := _before_any_call(spec, inputs)).goal:
            notice("The goal's labels are not all the data's. Only a real run can check them.")
    elif isinstance(source, External):
        model = open_system(spec, inputs).model
        assert isinstance(model, UsersModel)
        names, own = model.labels, model.own_labels
    if spec.goal:
        spec = spec.but(goal=(goal := spelt_as(spec.goal, names, own)))
        if may_call and not sample_of(spec, inputs):
            flags = " ".join(f"--{flag} {value}" for flag, value in goal.flags().items())
            raise InputError(f"{data.name} has no example to attack under {flags}.")
    for choice in filter(None, choices):
        _ = choice.resources
    if attack and issubclass(attack.plugin, Probe) and attack.plugin.reads_hard(attack.settings):
        _ = spec.data.split == "test" and data.hard
    return spec


def _require_folders() -> None:
    require_writable(cache.root(), "cache", "Name another folder in BENCH_CACHE.")
    require_writable(cache.weights_root(), "weights to", "Name a folder in BENCH_WEIGHTS.")


def require_sections_apart(spec: Spec) -> None:
    names = [ref.name for _, ref in spec.refs() if ref.settings]
    if shared := [name for name in names if names.count(name) > 1]:
        raise InputError(
            f"Two plugins of this run are named {shared[0]}, so their settings cannot be told "
            "apart. Rename one."
        )
