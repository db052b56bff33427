"""The models, examples and limits that both sides of a comparison get."""

import tempfile
from dataclasses import dataclass, replace
from typing import Any

from bench.data.dataset import Split
from bench.data.splits import evaluation_sample
from bench.runner.opening import open_system
from bench.runner.plan import plan
from bench.runner.training import Training
from bench.search.evaluator import Evaluator
from bench.spec.flags import Flags
from bench.threats.text.tokens import Tokens

DISTILBERT = "hf:distilbert/distilbert-base-uncased-finetuned-sst-2-english"
#: What the word models read. Both sides get texts cut to it, so neither tries unread words.
TOKENS = 300


@dataclass(frozen=True)
class Case:
    dataset: str
    model: str
    attack: str
    #: Attacked by both sides: as many as TextAttack does in a minute or two.
    examples: int

    @property
    def name(self) -> str:
        model = "distilbert" if self.model == DISTILBERT else self.model
        return f"{self.dataset}-{model}-{self.attack}"


CASES = {
    case.name: case
    for case in (
        Case("imdb", "bow", "pwws", 60),
        Case("imdb", "cnn", "pwws", 50),
        Case("imdb", "bow", "ga", 8),
        Case("imdb", "cnn", "ga", 8),
        Case("mr", "lstm", "pwws", 400),
        Case("mr", "lstm", "ga", 40),
        Case("mr", DISTILBERT, "pwws", 100),
        Case("mr", DISTILBERT, "ga", 4),
    )
}


def training_for(dataset: str, model: str, **flags: Any) -> Training:
    usual: dict[str, Any] = {
        "synonyms": "counter-fitted",
        "device": "cpu",
        "board": tempfile.gettempdir(),
    }
    return Training(plan(Flags(dataset=dataset, model=model, **usual | flags))[0][0])


def on_the_whole_split(dataset: str, model: str, **flags: Any) -> Evaluator:
    cell = training_for(dataset, model, **flags).cell
    return open_system(cell).evaluator(cell)


def evaluator_for(dataset: str, model: str, examples: int, defense: str = "orig") -> Evaluator:
    """The trained model, on the start of the evaluation sample. Nothing of it is cached."""
    settings = {"train.epochs": 2} if dataset == "imdb" else {}
    evaluator = on_the_whole_split(dataset, model, defense=defense, set=settings)
    sample = evaluator.split.take(evaluation_sample(evaluator.split, examples))
    texts = [text[: Tokens(text)[:TOKENS][-1].end] for text in sample.texts]
    return replace(evaluator, split=Split(texts, sample.classes), fingerprint=None)


def prepare(name: str) -> dict[str, Any]:
    evaluator_for(CASES[name].dataset, CASES[name].model, 1)
    return {}
