"""The textbook training loop: shuffled padded batches, a dense embedding table, fused Adam."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from bench.training.settings import TrainSettings

HIDDEN, DROPOUT = 100, 0.3
Rows = list[tuple[Tensor, int]]


class Classifier(nn.Module):
    """The same function as bench's `bow` or `lstm`."""

    def __init__(self, vectors: Tensor, classes: int, recurrent: bool) -> None:
        super().__init__()
        width = vectors.shape[1]
        self.embedding = nn.Embedding(len(vectors), width, padding_idx=0, _weight=vectors)
        self.dropout = nn.Dropout(DROPOUT)
        self.lstm = nn.LSTM(width, HIDDEN, 2, batch_first=True) if recurrent else None
        self.head = nn.Sequential(
            nn.Linear(HIDDEN if recurrent else width, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, classes)
        )

    def forward(self, ids: Tensor) -> Tensor:
        states, mask = self.dropout(self.embedding(ids)), (ids != 0)[..., None]
        if self.lstm is not None:
            states = self.lstm(states)[0]
        logits: Tensor = self.head((states * mask).sum(1) / mask.sum(1).clamp(min=1))
        return logits


def train(model: Classifier, training: Rows, validation: Rows, settings: TrainSettings) -> float:
    """Gives the last epoch's validation accuracy."""
    layers = [p for name, p in model.named_parameters() if not name.startswith("embedding")]
    groups: list[dict[str, Any]] = [
        {"params": layers, "weight_decay": settings.weight_decay},
        {"params": [model.embedding.weight]},
    ]
    optimiser = torch.optim.Adam(groups, settings.learning_rate, fused=True)
    for _ in range(settings.epochs):
        model.train()
        for rows in torch.split(torch.randperm(len(training)), settings.batch_size):
            ids, labels = _batch([training[row] for row in rows.tolist()])
            optimiser.zero_grad()
            torch.autograd.backward(cross_entropy(model(ids), labels))
            optimiser.step()
        model.eval()
        with torch.no_grad():
            starts = range(0, len(validation), settings.batch_size)
            batches = (_batch(validation[s : s + settings.batch_size]) for s in starts)
            right = sum(int((model(ids).argmax(1) == labels).sum()) for ids, labels in batches)
    return right / len(validation)


def _batch(rows: Rows) -> tuple[Tensor, Tensor]:
    ids, labels = zip(*rows, strict=True)
    return pad_sequence(list(ids), batch_first=True), torch.tensor(labels)
