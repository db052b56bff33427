"""`bench.scan`, `bench.run` and `bench.evaluate`."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from inspect import Parameter, signature
from itertools import chain
from pathlib import Path
from typing import Any, ParamSpec

from bench.core.devices import choose_device
from bench.core.errors import CellsFailed, InputError
from bench.core.progress import notice
from bench.core.storage.hub_branches import steady_branches
from bench.data.files.columns import Columns
from bench.reports.advice import as_call
from bench.reports.notebook import Results
from bench.reports.scan import ScanResults, report_path, summary_of
from bench.results.board import Board
from bench.results.record import Record
from bench.runner.checks import checked
from bench.runner.handover import handed_over, is_named
from bench.runner.inputs import Inputs
from bench.runner.measuring import Failure, measure
from bench.runner.plan import Planner
from bench.runner.run import carry_out, marking
from bench.runner.scanning import Scanner
from bench.spec.flags import Flags
from bench.spec.lists import labels_of

Keywords = ParamSpec("Keywords")
#: The flags that `evaluate` takes.
_EVALUATES = {"attack", "examples", "attack_seed", "synonyms", "threat", "set", "protect", "device"}
_EVALUATES |= {"max_swaps", "max_queries", "max_time", "threshold", "source_label", "target_label"}
_EVALUATES |= {"scores", "name", "batch_size", "rate", "defense", "board", "split"}
_EVALUATES |= {*Columns._fields}


def _taking(flags_of: Callable[Keywords, Flags]) -> Callable[Keywords, Results]:
    def run(*args: Keywords.args, **keywords: Keywords.kwargs) -> Results:
        """Train, attack, and save a record for each cell. The keywords are `bench run`'s flags.

        `dataset` may also be a DataFrame, or a dict with one for each split. `model` may also be
        what `evaluate` takes, or a `(model, tokenizer)` pair.

        Raises `InputError` for bad input, before any training. If a cell fails, the others go on,
        and then a `BenchError` is raised, whose `records` are theirs.
        """
        with handed_over(flags_of(*args, **keywords)) as flags:
            try:
                return Results(carry_out(flags))
            except CellsFailed as error:
                error.records = Results(error.records)
                raise

    vars(run)["__signature__"] = signature(flags_of).replace(return_annotation=Results)
    return run


run = _taking(Flags)


def scan(
    model: Any, dataset: Any = None, *, output: str | Path | None = None, **keywords: Any
) -> ScanResults:
    """Test one model under the standard threats. The keywords are `bench scan`'s flags.

    It takes any one `model` and `dataset` that `run` takes, and saves and raises as `run` does.
    The results show the scan's table, and their `untested` says why a threat has no record.
    A report is written only with `output`.
    """
    if output is not None:
        report_path(Path(output))
    given = Flags(model=model, dataset=dataset, **keywords)
    with handed_over(given) as flags:
        scanner = Scanner(flags)
        records = scanner.records()
        summary = summary_of(scanner, records, partial(as_call, given=given, named=flags))
    results = ScanResults(records, summary, scanner.untested)
    if output is not None:
        results.report(output)
    if scanner.failed:
        scanner.failed.records = results
        raise scanner.failed
    return results


def evaluate(
    predict: Any,
    texts: Any,
    labels: Iterable[object] | None = None,
    *,
    tokenizer: Any = None,
    classes: Sequence[str | int] | None = None,
    seed: int = 0,
    **keywords: Any,
) -> Record:
    """Attack a function, an estimator, or a `transformers` pipeline or model, as it is now.

    A text may be a (premise, hypothesis) pair, and `labels` are the true labels. Without them,
    `texts` is a DataFrame that has both. `classes` is the label of each output column. All texts
    are used unless `examples` says otherwise. The record is saved only if `board` is given.
    """
    signature(evaluate).bind(predict, texts, labels, **keywords)
    if is_named(predict):
        raise InputError(
            f"`evaluate` takes the model itself, not a {type(predict).__name__}. For one that has "
            "a name or a file, call bench.run(model=..., dataset=...)."
        )
    if texts is None or (labels is None and isinstance(texts, list | tuple)):
        raise InputError("Give texts and their labels, or a DataFrame with a column of each.")
    keywords["labels"] = None if classes is None else labels_of(classes, "`classes`")
    given = Flags(dataset=texts, model=predict, seed=seed, **keywords)
    with handed_over(given, labels, tokenizer) as flags, steady_branches(), ExitStack() as marks:
        if board := None if flags.board is None else Board(flags.board):
            board.require_writable()
            marks.enter_context(marking(board, flags))
        record = _only_record(flags)
        if board:
            notice(f"Saved {board.save(record)}")
        return record


def _only_record(flags: Flags) -> Record:
    planner = Planner(flags, Inputs(choose_device(flags.device)))
    spec, *others = chain(*planner.specs())
    if others or planner.left_out:
        raise InputError(
            "`evaluate` gives one record: it takes one attack, threat, defense and seed, and no "
            "sweep. For several, call bench.run(model=..., dataset=...)."
        )
    if flags.examples is None:
        spec = spec.but(sample=spec.sample.but(examples=len(planner.cell(spec).split)))
    (result,) = measure([[checked(planner.cell(spec))]])
    if isinstance(result, Failure):
        raise result.error
    return result


_own = [p for p in signature(evaluate).parameters.values() if p.kind != Parameter.VAR_KEYWORD]
_shared = [one for name, one in signature(Flags).parameters.items() if name in _EVALUATES]
vars(evaluate)["__signature__"] = signature(evaluate).replace(parameters=[*_own, *_shared])
