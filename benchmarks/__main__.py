"""`python -m benchmarks [PART ...]` prints its figures as Markdown. Run it on an idle machine."""

import platform
import sys
from collections.abc import Iterator, Sequence
from importlib.metadata import version

import torch
from scipy.stats import binomtest

from benchmarks import certificates, commands, endpoints, filters, hardening, reviews
from benchmarks.cases import CASES
from benchmarks.commands import COMMANDS
from benchmarks.costly import SUITES
from benchmarks.leaderboard import rows as leaderboard
from benchmarks.limits import LIMITS, MODELS
from benchmarks.measuring import Figures, isolated
from benchmarks.proofs import cells as proof_cells

Row = Sequence[object]
_OF_A_SUITE = ("Held", "Proven", "Seconds")


def attacks(names: Sequence[str]) -> Iterator[Row]:
    yield (
        *("Case", "N", "Examples/s", "TextAttack", "Ratio", "Queries/s", "TextAttack"),
        *("Bare model, texts/s", "Held", "TextAttack", "p", "MB", "TextAttack", "Also"),
    )
    for name in names:
        isolated("cases.prepare", name)  # So that training counts in neither side's memory.
        sides = ours, theirs = [isolated(f"{side}.measure", name) for side in ("ours", "theirs")]
        examples = CASES[name].examples
        yield (
            *(name, examples, *(f"{examples / side['seconds']:.3g}" for side in sides)),
            f"{theirs['seconds'] / ours['seconds']:,.1f}",
            *(f"{side['queries'] / side['seconds']:,.0f}" for side in sides),
            *(f"{ours['ceiling']:,.0f}", *(sum(side["held"]) for side in sides)),
            f"{_chance(ours['held'], theirs['held']):.2f}",
            *(f"{side['megabytes']:,.0f}" for side in sides),
            f"{ours['inside_model']:.1%} in the model"
            if "inside_model" in ours
            else f"{ours['full_rate']:.3g} examples/s on 1,000",
        )


def suites(names: Sequence[str]) -> Iterator[Row]:
    yield "auto on", "N", "Held", "Proven", "Queries", "Seconds"
    for name in names:
        found = isolated("costly.suite", name)
        figures = (f"{found[what]:,.0f}" for what in ("proven", "queries", "seconds"))
        yield name, len(found["held"]), sum(found["held"]), *figures


def limits() -> Iterator[Row]:
    yield "Left by auto / missed", "N", *(f"{limit:,} queries" for limit in LIMITS)
    for dataset, model, examples in MODELS:
        found = isolated("limits.standing", dataset, model, examples)
        for threat, counts in found["by_threat"].items():
            yield f"{dataset}, {model}, {threat}", examples, *(f"{a} / {b}" for a, b in counts)


def training() -> Iterator[Row]:
    yield "Epoch", "Seconds", "Plain loop, undefended", "Ratio", "Validation", "Plain loop"
    for dataset, model, defenses in (("imdb", "bow", ["orig"]), ("mr", "lstm", ["orig", "dne"])):
        plain = isolated("training.plain", dataset, model)
        for defense in defenses:
            ours = isolated("training.ours", dataset, model, defense)
            sides = (ours, plain) if defense == "orig" else ()
            yield (
                f"{dataset}-{model}-{defense}",
                *(f"{side['seconds']:.1f}" for side in (ours, plain)),
                f"{ours['seconds'] / plain['seconds']:.2f}",
                *([f"{side['accuracy']:.1%}" for side in sides] or ["", ""]),
            )


def scaling() -> Iterator[Row]:
    def row(name: str, small: Figures, large: Figures) -> Row:
        times = (f"{side['seconds']:.2f}" for side in (small, large))
        memory = (f"{side['megabytes']:,.0f}" for side in (small, large))
        return name, *times, f"{large['seconds'] / small['seconds']:.1f}", *memory

    yield "On imdb", "Seconds", "At ten times", "Ratio", "MB", "At ten times"
    for model, attack in (("bow", "pwws"), ("cnn", "ga")):
        sizes = (isolated("scaling.by_examples", model, attack, n) for n in (300, 3000))
        yield row(f"300 examples, {attack} on {model}", *sizes)
    sizes = (isolated("training.ours", "imdb", "bow", "orig", rows) for rows in (2250, 22_500))
    yield row("2,250 training rows, bow", *sizes)
    for model in ("bow", "cnn"):
        sizes = (isolated("scaling.by_length", model, tokens) for tokens in (30, 300))
        yield row(f"30 tokens, pwws on {model}", *sizes)
    for model in ("bow", "cnn"):
        sizes = (isolated("proofs.by_length", model, tokens) for tokens in (300, 3000))
        yield row(f"300 tokens, the relaxation of {model}", *sizes)


def extremes() -> Iterator[Row]:
    yield "20 texts that hold, on cnn", "Tokens", "Classes", "Seconds", "MB"
    for attack in ("pwws", "ga"):
        for tokens, classes in ((3000, 2), (300, 1000)):
            found = isolated("scaling.at_the_extreme", "cnn", attack, tokens, classes)
            yield attack, tokens, classes, f"{found['seconds']:.1f}", f"{found['megabytes']:,.0f}"


def proofs() -> Iterator[Row]:
    yield "auto on 200 examples", *_OF_A_SUITE, "MB"
    total = 0.0
    for cell in proof_cells():
        total += (found := isolated("proofs.under_auto", cell))["seconds"]
        yield (
            "-".join(cell[name] for name in ("dataset", "model", "defense")),
            *(f"{found[what.lower()]:.4g}" for what in _OF_A_SUITE),
            f"{found['megabytes']:,.0f}",
        )
    yield "In all", "", "", f"{total:.1f}", ""


def strict() -> Iterator[Row]:
    yield "strict on 100 sentences of mr", "Seconds a sentence", "With three positions or more"
    for table in ("counter-fitted", "wordnet"):
        found = isolated("strict.filtering", table)
        yield table, f"{found['seconds']:.2f}", f"{found['rich']:.0%}"


def ensemble() -> Iterator[Row]:
    yield "100 examples of mr, lstm with dne", "Seconds", "Queries", "Held"
    for attack in ("ga", "auto"):
        found = isolated("ours.on_dne", attack, 100)
        yield attack, f"{found['seconds']:.1f}", f"{found['queries']:,}", found["held"]


def _chance(ours: Sequence[bool], theirs: Sequence[bool]) -> float:
    """Of this many more examples holding against bench, were the attacks equally strong."""
    differing = [one for one, other in zip(ours, theirs, strict=True) if one != other]
    if not differing:
        return 1.0
    return float(binomtest(sum(differing), len(differing), alternative="greater").pvalue)


def main(asked: Sequence[str]) -> None:
    cases = [name for name in CASES if name in asked] or list(CASES)
    parts = {"attacks": attacks(cases), "training": training()}
    parts |= {"scaling": scaling(), "extremes": extremes(), "ensemble": ensemble()}
    parts |= {"reviews": reviews.compared(), "growth": reviews.growth(), "proofs": proofs()}
    parts |= {"strict": strict(), "limits": limits(), "leaderboard": leaderboard()}
    parts |= {"tricks": filters.tricks(), "joined": filters.joined()}
    parts |= {"endpoints": endpoints.rows(), "hardening": hardening.rows()}
    parts["certificates"] = certificates.rows()
    parts["suites"] = suites([name for name in SUITES if name in asked] or list(SUITES))
    parts["commands"] = commands.rows([name for name in COMMANDS if name in asked] or [*COMMANDS])
    own = {"attacks": CASES.keys(), "suites": SUITES.keys(), "commands": COMMANDS.keys()}
    if unknown := set(asked) - {*(known := [*parts, *CASES, *SUITES, *COMMANDS])}:
        sys.exit(f"Unknown part {min(unknown)!r}. Choose from: {', '.join(known)}.")
    software = ", ".join(f"{name} {version(name)}" for name in ("torch", "textattack"))
    print(f"{platform.machine()}, {torch.get_num_threads()} thread(s), {software}")
    for name, rows in parts.items():
        if not asked or name in asked or set(asked) & set(own.get(name, ())):
            headers = next(rows)
            print(f"\n| {' | '.join(map(str, headers))} |\n|{'---|' * len(headers)}")
            for row in rows:
                print(f"| {' | '.join(map(str, row))} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
