"""Measures how robust a text model is. The public API is what this module names.

Names load on first use, so that importing `bench` does not import torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bench.core.devices import to_device as to_device
    from bench.core.errors import BenchError as BenchError
    from bench.core.errors import InputError as InputError
    from bench.core.noise import random_bits as random_bits
    from bench.core.noise import uniform as uniform
    from bench.core.pretrained import folder_digest as folder_digest
    from bench.core.pretrained import from_pretrained as from_pretrained
    from bench.core.pretrained import model_folder as model_folder
    from bench.core.pretrained import without_folders as without_folders
    from bench.core.settings import Settings as Settings
    from bench.data.dataset import Data as Data
    from bench.data.dataset import Dataset as Dataset
    from bench.data.dataset import Split as Split
    from bench.evaluation.attack import Attack as Attack
    from bench.evaluation.attack import Evaluation as Evaluation
    from bench.evaluation.attack import Search as Search
    from bench.evaluation.probe import Probe as Probe
    from bench.evaluation.probe import Report as Report
    from bench.evaluation.probe import Study as Study
    from bench.evaluation.requests import Decide as Decide
    from bench.evaluation.requests import Fools as Fools
    from bench.evaluation.requests import Gradient as Gradient
    from bench.evaluation.requests import Scores as Scores
    from bench.evaluation.requests import Steps as Steps
    from bench.models.intervals import Interval as Interval
    from bench.models.model import Model as Model
    from bench.models.model import Task as Task
    from bench.models.purifier import Purifier as Purifier
    from bench.models.textattack_bridge import import_textattack as import_textattack
    from bench.models.textattack_bridge import model_wrapper as model_wrapper
    from bench.models.victim import Box as Box
    from bench.models.victim import Query as Query
    from bench.models.victim import Victim as Victim
    from bench.models.word_model import WordModel as WordModel
    from bench.models.word_victim import WordVictim as WordVictim
    from bench.models.words import Words as Words
    from bench.records.outcome import Outcome as Outcome
    from bench.records.record import Indicator as Indicator
    from bench.records.record import Record as Record
    from bench.reports.frame import leaderboard as leaderboard
    from bench.runner.api import evaluate as evaluate
    from bench.runner.api import run as run
    from bench.runner.loading import load as load
    from bench.text.edits import Edits as Edits
    from bench.text.synonyms import Synonyms as Synonyms
    from bench.text.target import Candidates as Candidates
    from bench.text.target import Target as Target
    from bench.text.tokens import Tokens as Tokens
    from bench.text.tokens import folded_tokens as folded_tokens
    from bench.text.vocabulary import Vocabulary as Vocabulary
    from bench.training.batches import Batch as Batch
    from bench.training.defense import Defense as Defense
    from bench.training.learner import Progress as Progress

_HOMES = {
    # For users.
    "run": "runner.api",
    "evaluate": "runner.api",
    "load": "runner.loading",
    "leaderboard": "reports.frame",
    "Record": "records.record",
    "Outcome": "records.outcome",
    "BenchError": "core.errors",
    "InputError": "core.errors",
    # For plugins.
    "Settings": "core.settings",
    "Dataset": "data.dataset",
    "Data": "data.dataset",
    "Split": "data.dataset",
    "Model": "models.model",
    "Task": "models.model",
    "WordModel": "models.word_model",
    "Words": "models.words",
    "Interval": "models.intervals",
    "Progress": "training.learner",
    "model_folder": "core.pretrained",
    "from_pretrained": "core.pretrained",
    "folder_digest": "core.pretrained",
    "without_folders": "core.pretrained",
    "Defense": "training.defense",
    "Batch": "training.batches",
    "Vocabulary": "text.vocabulary",
    "Victim": "models.victim",
    "WordVictim": "models.word_victim",
    "Attack": "evaluation.attack",
    "Evaluation": "evaluation.attack",
    "Search": "evaluation.attack",
    "Target": "text.target",
    "Candidates": "text.target",
    "Scores": "evaluation.requests",
    "Fools": "evaluation.requests",
    "Steps": "evaluation.requests",
    "Probe": "evaluation.probe",
    "Study": "evaluation.probe",
    "Report": "evaluation.probe",
    "Indicator": "records.record",
    "folded_tokens": "text.tokens",
    "random_bits": "core.noise",
    "uniform": "core.noise",
    "to_device": "core.devices",
    "Edits": "text.edits",
    "Query": "models.victim",
    "Box": "models.victim",
    "Gradient": "evaluation.requests",
    "Decide": "evaluation.requests",
    "Purifier": "models.purifier",
    "Synonyms": "text.synonyms",
    "Tokens": "text.tokens",
    "import_textattack": "models.textattack_bridge",
    "model_wrapper": "models.textattack_bridge",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bench' has no attribute {name!r}")
    return getattr(import_module(f"bench.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
