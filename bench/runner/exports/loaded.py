"""`bench.load`: a record's model, to predict with and to prove its answers."""

import secrets
from collections.abc import Iterable, Sequence
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bench.core.arrays import Floats, Ints
from bench.core.devices import choose_device
from bench.core.errors import BenchError, InputError
from bench.core.streams import derive_seed
from bench.data.dataset import Example, Split, checked_examples, sentences_of
from bench.results.board import Folders
from bench.results.goals import goal_of
from bench.results.record import Record
from bench.runner.cell import Cell
from bench.runner.exports.proving import asked_threat, in_words, threat_to_prove
from bench.runner.exports.users import (
    from_a_function,
    from_the_hub,
    table_of_the_wrappers,
    without_data,
)
from bench.runner.inputs import Inputs
from bench.runner.opening import OpenSystem, open_system, warn_of_changes, wrappers_of
from bench.runner.stored import locate, with_weights
from bench.search.attack import Attack
from bench.search.attack_run import attack_outcomes
from bench.search.evaluator import Evaluator
from bench.search.votes import certificate, not_covered
from bench.spec.lists import Overrides
from bench.spec.parts import External, Ref
from bench.spec.plugins import facts_of
from bench.threats.goal import NO_LABEL
from bench.threats.target import Target
from bench.threats.threat_model import ProtocolSettings, ThreatModel
from bench.victims.batching import Batcher
from bench.victims.purifier import Purifier, purified
from bench.victims.textattack_bridge import model_wrapper
from bench.victims.vote import Vote

#: The bounds that `auto` tries, and then enumeration.
PROVER = Ref(name="exact", values={"splits": 64})
#: Under `any`, or a threat with tricks, enumeration would find no counterexample.
PROVER_THAT_SEARCHES = Ref(name="auto", values={})


class _Fields(NamedTuple):
    label: str
    probability: float
    #: Whether no edit that the threat allows can change the label.
    proven: bool
    #: An allowed edit of the text that does change it, if one was found.
    counterexample: str | None


class Answer(_Fields):
    """It unpacks to its four fields, and also has `threat` and `edits_proven`."""

    #: What `proven` holds for, with its table, settings and limits.
    threat: str = ""
    #: Under `any`, of a model that has such proofs: so many edits cannot change the label.
    edits_proven: int | None = None

    def under(self, threat: str, edits_proven: int | None = None) -> "Answer":
        self.threat, self.edits_proven = threat, edits_proven
        return self

    def __repr__(self) -> str:
        edits = "" if self.edits_proven is None else f", edits_proven={self.edits_proven}"
        return f"{super().__repr__()[:-1]}, threat={self.threat!r}{edits})"


class Voted(NamedTuple):
    label: str
    #: So many edits cannot change the vote of all possible copies. None if it abstains.
    edits: int | None
    #: Whether that covers all that the threat allows of this text.
    certified: bool
    #: The chance, at least, that this certificate is not false.
    confidence: float
    #: Whose edits those are.
    threat: str


class LoadedModel:
    def __init__(self, record: Record, cell: Cell) -> None:
        self._record, self._cell, self.labels = record, cell, list(record.dataset.labels)
        self._is_users = isinstance(cell.spec.system.source, External)
        if self._is_users:
            self._wrappers = wrappers_of(cell, table_of_the_wrappers(record, cell))
            warn_of_changes(cell, record.id)
        else:
            self._wrappers = wrappers_of(cell, self._opened.synonyms)

    @cached_property
    def _opened(self) -> OpenSystem:
        """A user's model is fetched only when it is needed."""
        return from_the_hub(self._record, self._cell) if self._is_users else open_system(self._cell)

    def around(
        self, model: object, texts: Iterable[Example] = (), *, batch_size: int | None = None
    ) -> "LoadedModel":
        """The same wrappers around your function or estimator, which is read as the record's was.

        It is tried on a few texts. If those do not show how to read it, give `texts` of your own.
        """
        if not self._is_users:
            raise InputError("This model has its own weights, so use its `predict` as it is.")
        wrapped = copy(self)
        wrapped._opened = from_a_function(self._record, self._cell, model, texts, batch_size)
        return wrapped

    def predict(self, texts: Iterable[Example], seed: int | None = 0) -> Floats:
        """Probabilities, a row for each text and a column for each of `labels`.

        A randomised defense draws from `seed` and the text, so a text always gets the same row.
        Pass `seed=None` for a fresh draw on each call, which is what its robust accuracy assumes.
        """
        return np.exp(self._scores(checked_examples(texts), seed))

    def classify(self, texts: Iterable[Example], seed: int | None = 0) -> list[str | None]:
        """The label of each text, under the record's threshold. None where the model gave none."""
        goal = goal_of(self._cell.spec.goal, self.labels, self._opened.victim.may_give_no_label)
        said = goal.decide(self._scores(checked_examples(texts), seed))
        return [None if one == NO_LABEL else self.labels[one] for one in said]

    def _scores(self, examples: Sequence[Example], seed: int | None) -> Floats:
        pairs = None if self._is_users else self._cell.inputs.checkpoint(self._cell.spec).pairs
        if examples and isinstance(examples[0], str) == pairs:
            takes = "(premise, hypothesis) pairs" if pairs else "single texts"
            raise InputError(f"This model takes {takes}.")
        scores, failures = Batcher(self._opened.victim).predict(examples, _seeds(examples, seed))
        for index, failure in failures.items():
            raise BenchError(f"The model failed on text {index}. {failure}")
        return scores

    def prove(
        self,
        texts: Iterable[Example],
        *,
        threat: str | None = None,
        set: Overrides | None = None,
        max_swaps: int | str | None = None,
    ) -> list[Answer]:
        """For each text: the label, and whether a threat can ever change it.

        By default that is the record's, with its limits. A `threat` that is named has none of them.
        With `linear`, a text of word-for-word options is either proven or has a counterexample.
        Under `any`, its `edits_proven` is the most edits that cannot change the label.
        """
        self._require_provable()
        inputs, examples = self._cell.inputs, checked_examples(texts)
        allowed, words = self._asked(threat, set, max_swaps)
        if not examples:
            return []
        scores = self._scores(examples, 0)
        said = allowed.goal.decide(scores).tolist()
        *premises, sentences = zip(*map(sentences_of, examples), strict=True)
        split = Split(sentences, said, premises[0] if premises else None)
        victim, protocol = self._opened.victim, ProtocolSettings()
        evaluator = Evaluator(
            victim, None, split, self.labels, allowed, protocol, 0, inputs.device, False
        )
        searches = allowed.members_with_tricks or allowed.allows_anything
        choice = inputs.choice("attack", Attack, PROVER_THAT_SEARCHES if searches else PROVER)
        prover, answers = choice.plugin(choice.settings), []
        outcomes = attack_outcomes(evaluator, range(len(split)), prover, facts_of(choice))[0]
        for one in evaluator.with_proofs(outcomes) if allowed.allows_anything else outcomes:
            if one.error:
                raise BenchError(f"The proof of text {one.row} failed. {one.error}")
            # A file of variants that lacks the text says nothing about it.
            applies = [member.threat.applies_to(sentences[one.row]) for member in allowed.members]
            is_proven = one.proof is not None and any(applies or [True])
            probability = float(np.exp(scores[one.row, said[one.row]]))
            edited = evaluator.referee().with_texts(one).adversarial
            answer = Answer(one.label, probability, is_proven, edited)
            answers.append(answer.under(words, one.edits_proven))
        return answers

    def certify(
        self,
        texts: Iterable[Example],
        *,
        threat: str | None = None,
        set: Overrides | None = None,
        max_swaps: int | str | None = None,
        seed: int | None = 0,
    ) -> list[Voted]:
        """For each text: the label, and the edits that a vote such as `mask`'s certifies it for.

        The threat is given as for `prove`, and `seed` as for `predict`.
        """
        vote = None if self._is_users else self._opened.victim
        if not isinstance(vote, Vote) or not vote.settings.copies:
            raise InputError(
                "`certify` is for a defense that votes, such as mask, with no wrapper around it "
                "and with `copies` above 0. For an exact proof, use `prove`."
            )
        examples = checked_examples(texts)
        allowed, words = self._asked(threat, set, max_swaps)
        labels = allowed.goal.decide(self._scores(examples, seed)).tolist()
        found = []
        for example, said, own in zip(examples, labels, _seeds(examples, seed), strict=True):
            *premise, text = sentences_of(example)
            target = Target.under(allowed, 0, text, said, vote.max_tokens, *premise)
            votes = vote.votes(example, derive_seed(int(own), "certificate"))
            found.append(certificate(vote, target, said, int(votes[said])))
        if found and not any(one.covered for one in found):
            raise InputError(not_covered(self._record.defense.name, words, vote, target))
        return [
            Voted(self.labels[said], one.edits, one.whole, vote.settings.confidence, words)
            for said, one in zip(labels, found, strict=True)
        ]

    def _asked(
        self, threat: str | None, set: Overrides | None, max_swaps: int | str | None
    ) -> tuple[ThreatModel, str]:
        """The threat, and the same in words."""
        inputs = without_data(self._cell.inputs, self.labels)
        asked = Cell(asked_threat(self._cell.spec, threat, set, max_swaps), inputs)
        allowed = threat_to_prove(self._opened, asked, self._record.id)
        return allowed, in_words(asked, allowed)

    def _require_provable(self) -> None:
        if self._is_users:
            raise InputError(
                "`prove` is for a model that bench trained. For your own, use `bench.evaluate` "
                'with attack="exact".'
            )
        if isinstance(self._opened.victim, Vote):
            raise InputError("A vote over random copies proves nothing exactly. Use `certify`.")
        if not self._opened.victim.is_provable:
            raise InputError(
                f"{self._cell.spec.system.defense_name} draws at random when it predicts, so "
                "nothing can be proven. Use minimax, or run the model again with "
                "--set dne.predict=mean."
            )

    def purify(self, texts: Iterable[Example], seed: int | None = 0) -> list[Example]:
        """The texts as a defense such as `normalise` hands them to the model."""
        if not self._wrappers:
            raise InputError("This model's defense does not change texts. Use `predict`.")
        purifiers = []
        for ref, wrapper in zip(self._cell.spec.system.wrappers, self._wrappers, strict=True):
            if not isinstance(wrapper, Purifier):
                remedy = "`around(your_model).predict`" if self._is_users else "`predict`"
                raise InputError(
                    f"{ref.name} does more than change a text, so `purify` would leave it out. "
                    f"Use {remedy}."
                )
            purifiers.append(wrapper)
        listed = checked_examples(texts)
        return purified(purifiers, listed, _seeds(listed, seed))

    def for_textattack(self) -> Any:
        """As a TextAttack `ModelWrapper`. Needs the `textattack` extra."""
        return model_wrapper(self._opened.victim)


def _seeds(examples: Sequence[Example], seed: int | None) -> Ints:
    seed = secrets.randbits(63) if seed is None else seed
    return np.array([derive_seed(seed, *sentences_of(one)) for one in examples], np.int64)


def load(id: str | Path, *, board: Folders = None, device: str = "auto") -> LoadedModel:
    """A model with its defense: from a record's id, or from the folder of `bench export`."""
    record, folder = locate(id, board)
    return LoadedModel(record, Cell(with_weights(record, folder), Inputs(choose_device(device))))
