"""One example's search, from its first request to its finding."""

from contextlib import suppress

import numpy as np

from bench.core.arrays import Floats, Ints
from bench.core.streams import stream
from bench.evaluation.inquiry import Inquiry, OutOfQueries
from bench.evaluation.prover import Prover
from bench.evaluation.pruning import pruned
from bench.evaluation.referee import Finding
from bench.evaluation.requests import (
    Decide,
    Fools,
    Gradient,
    Scores,
    SearchFunction,
    checked,
    checked_edits,
)
from bench.evaluation.work import Asking


def conduct(inquiry: Inquiry, search: SearchFunction) -> Asking[Finding]:
    target, prover = inquiry.target, Prover(inquiry)
    if not target.positions:
        return Finding(target, stopped="nothing-to-swap")
    try:
        candidate = yield from _follow(inquiry, prover, search)
        if prover.proof:
            return Finding(target, queries=inquiry.queries, stopped="proven", proof=prover.proof)
        finding = yield from inquiry.conclude(candidate, "finished")
    except OutOfQueries:
        with suppress(OutOfQueries):
            return (yield from inquiry.conclude(inquiry.strongest, "max-queries"))
        return Finding(target, queries=inquiry.queries, stopped="max-queries")
    if finding.text is None:
        if prover.near_tie is not None:
            return finding._replace(text=target.render(prover.near_tie), stopped="succeeded")
        return finding._replace(stopped="undecided") if prover.was_asked else finding
    if finding.claimed and inquiry.repeatable:
        shorter = target.render((yield from pruned(inquiry, candidate)))
        if shorter != finding.text:
            finding = finding._replace(text=shorter, unpruned=finding.text)
    return finding._replace(queries=inquiry.queries)


def _follow(inquiry: Inquiry, prover: Prover, search: SearchFunction) -> Asking[Ints]:
    target = inquiry.target
    steps = search(target, stream(inquiry.seed, "search", target.row))
    answer: Floats | Ints | bool | None = None
    while True:
        try:
            request = steps.send(answer)
        except StopIteration as end:
            return checked(target, end.value)
        if isinstance(request, Scores):
            answer = yield from inquiry.score(checked_edits(target, request.candidates))
        elif isinstance(request, Fools):
            answer = yield from inquiry.fools(checked(target, request.candidate))
        elif isinstance(request, Gradient):
            answer = yield from inquiry.gradient(np.asarray(request.weights))
        elif isinstance(request, Decide):
            answer = yield from prover.decide(request.budget)
        else:
            raise TypeError(
                f"a search yields requests such as Scores, not {type(request).__name__}"
            )
