"""The models, examples and limits that both sides of a comparison get."""

import tempfile
from dataclasses import dataclass, replace
from typing import Any

from bench.data.dataset import Split
from bench.data.splits import evaluation_sample
from bench.evaluation.trial import Trial
from bench.runner.api import plan
from bench.runner.job import Job
from bench.runner.measure import trial_of
from bench.text.tokens import Tokens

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
        Case("mr", DISTILBERT, "pwws", 30),
        Case("mr", DISTILBERT, "ga", 4),
    )
}


def job_for(dataset: str, model: str, **flags: Any) -> Job:
    usual = {"synonyms": "counter-fitted", "device": "cpu", "board": tempfile.gettempdir()}
    flags = usual | flags
    return plan(dataset=dataset, model=model, **flags).jobs[0]


def trial_for(dataset: str, model: str, examples: int, defense: str = "orig") -> Trial:
    """The trained model, on the start of the evaluation sample. Nothing of it is cached."""
    job = job_for(
        dataset, model, defense=defense, set={"train.epochs": 2} if dataset == "imdb" else {}
    )
    trial = trial_of(job, job.subject.prepare(0))
    sample = trial.split.take(evaluation_sample(trial.split, examples))
    texts = [text[: Tokens(text)[:TOKENS][-1].end] for text in sample.texts]
    return replace(trial, split=Split(texts, sample.classes), fingerprint=None)


def prepare(name: str) -> dict[str, Any]:
    trial_for(CASES[name].dataset, CASES[name].model, 1)
    return {}
