"""How well each substitute fits its place, by a causal language model."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch

from bench import InputError, Target, from_pretrained, model_folder

# Bounds that keep the memory the same for any text and any table.
PIECES_A_PASS = 400
OPTIONS_A_TREE = 12
CHARACTERS_A_SIDE = 160
PIECES_A_BRANCH = 64


@dataclass(frozen=True)
class Tree:
    """Windows that share their left side: the pieces of that, and of each option with the rest."""

    trunk: list[int]
    branches: list[list[int]]

    def __len__(self) -> int:
        return len(self.trunk) + sum(map(len, self.branches))


def window(target: Target, position: int, words: int) -> tuple[str, str]:
    """The original text to the left and to the right of a position, `words` words each."""
    (first, last), tokens = target.spans[position], target.tokens[:]
    before = [token for token in tokens if token.end <= first and token.text[0].isalnum()]
    after = [token for token in tokens if token.start >= last and token.text[0].isalnum()]
    start = before[-words].start if len(before) > words else 0
    end = after[words - 1].end if len(after) > words else len(target.text)
    left, right = target.text[start:first], target.text[last:end]
    return left[-CHARACTERS_A_SIDE:], right[:CHARACTERS_A_SIDE]


class LanguageModel:
    def __init__(self, name: str, device: torch.device) -> None:
        folder = model_folder(name)
        self.tokenizer = from_pretrained("Tokenizer", folder)
        self.network = from_pretrained("ModelForCausalLM", folder).to(device).eval()
        self.device = device
        marks = (self.tokenizer.bos_token_id, self.tokenizer.eos_token_id)
        self.start = next((mark for mark in marks if mark is not None), None)
        if self.start is None or not self._shares_correctly():
            raise InputError(
                f"{name} cannot be the language model: it must be causal, have a start or end "
                "token, and accept an attention mask and positions, as GPT-2 does."
            )

    def falls(self, target: Target, positions: Sequence[int], words: int) -> list[list[float]]:
        """For each position, how far each substitute lowers its window's log-probability."""
        trees = chain.from_iterable(self._trees(target, position, words) for position in positions)
        scores = iter(self.log_probabilities(trees))
        falls = []
        for position in positions:
            original, *others = (next(scores) for _ in target.options[position])
            falls.append([original - other for other in others])
        return falls

    def log_probabilities(self, trees: Iterable[Tree]) -> Iterator[float]:
        """Of each branch after its trunk."""
        waiting: list[Tree] = []
        for tree in trees:
            if waiting and sum(map(len, waiting)) + len(tree) > PIECES_A_PASS:
                yield from self._one_pass(waiting)
                waiting = []
            waiting.append(tree)
        if waiting:
            yield from self._one_pass(waiting)

    def _trees(self, target: Target, position: int, words: int) -> Iterator[Tree]:
        left, right = window(target, position, words)
        # A space belongs to the piece after it.
        space = " " if left[-1:].isspace() else ""
        texts = [left.rstrip(), *(space + option + right for option in target.options[position])]
        texts = [text.encode(errors="replace").decode() for text in texts]
        pieces = self.tokenizer(texts, add_special_tokens=False, split_special_tokens=True)
        trunk, *branches = pieces["input_ids"]
        branches = [branch[:PIECES_A_BRANCH] for branch in branches]
        for first in range(0, len(branches), OPTIONS_A_TREE):
            chosen = branches[first : first + OPTIONS_A_TREE]
            yield Tree([self.start, *trunk[-PIECES_A_BRANCH:]], chosen)  # type: ignore[list-item]

    @torch.no_grad()
    def _one_pass(self, trees: Sequence[Tree]) -> list[float]:
        """All trees as one sequence, in which a piece sees only its own trunk and branch."""
        pieces: list[int] = []
        paths = []
        for tree in trees:
            trunk = list(range(len(pieces), len(pieces) + len(tree.trunk)))
            pieces += tree.trunk
            for branch in tree.branches:
                # A branch's last piece predicts nothing, so it is not fed in.
                own = list(range(len(pieces), len(pieces) + len(branch) - 1))
                pieces += branch[:-1]
                paths.append((trunk + own, branch))
        sees = np.zeros((len(pieces), len(pieces)), dtype=bool)
        places = np.zeros(len(pieces), dtype=np.int64)
        for path, _ in paths:
            sees[np.ix_(path, path)] = np.tri(len(path), dtype=bool)
            places[path] = np.arange(len(path))
        mask = np.where(sees, 0, np.finfo(np.float32).min).astype(np.float32)
        logits = self.network(
            input_ids=torch.tensor([pieces], device=self.device),
            attention_mask=torch.from_numpy(mask).to(self.device)[None, None],
            position_ids=torch.from_numpy(places).to(self.device)[None],
            use_cache=False,
        ).logits[0]
        before = [place for path, branch in paths for place in path[len(path) - len(branch) :]]
        branches = [branch for _, branch in paths]
        # One copy to the host: each would wait for a GPU.
        scores = logits.log_softmax(-1)[before, list(chain.from_iterable(branches))].cpu()
        return [float(own.sum()) for own in scores.split(list(map(len, branches)))]

    @torch.no_grad()
    def _shares_correctly(self) -> bool:
        """A model that ignores the mask or the positions would give wrong scores, not an error."""
        try:
            shared = self._one_pass([Tree([1, 2, 3], [[4, 5, 6, 7], [8, 9, 10]])])[1]
            plain = self.network(torch.tensor([[1, 2, 3, 8, 9, 10]], device=self.device)).logits[0]
        except (TypeError, ValueError, RuntimeError):
            return False
        return abs(shared - float(plain.log_softmax(-1)[[2, 3, 4], [8, 9, 10]].sum())) < 1e-2
