"""Multi-label models, which give each label a probability of its own: one is measured at a time."""

from collections.abc import Sequence
from typing import NamedTuple

from bench.core.errors import InputError
from bench.data.labelled import label_key

_NO_AND_YES = (("0", "1"), ("false", "true"), ("no", "yes"))


class Output(NamedTuple):
    column: int
    name: str

    @property
    def classes(self) -> list[str]:
        return [f"not {self.name}", self.name]

    @property
    def decided_by(self) -> str:
        return f"whether the probability of {self.name} is above 0.5"

    def labels_in(self, labels: Sequence[str]) -> list[str]:
        """What the data calls a text without this label, and one with it."""
        spelt, own = {label_key(label): label for label in labels}, label_key(self.name)
        if own in spelt and len(spelt) <= 2:
            return [
                next((v for key, v in spelt.items() if key != own), self.classes[0]),
                spelt[own],
            ]
        for pair in _NO_AND_YES:
            if spelt.keys() <= {*pair}:
                return [spelt.get(key, key) for key in pair]
        raise InputError(
            f"The model says whether a text is {self.name}, and the data's labels are "
            f"{', '.join(labels[:12])}. The data needs two labels. Name them with --labels: first "
            f"the one for texts that are not {self.name}, then the one for those that are."
        )


def chosen_output(names: Sequence[str], about: Sequence[str]) -> Output:
    """The first of `about` that is one of the model's labels."""
    columns = {label_key(name): column for column, name in enumerate(names)}
    for key in filter(columns.__contains__, map(label_key, about)):
        return Output(columns[key], names[columns[key]])
    raise InputError(
        "This model does not choose one of several classes: each of its labels has a probability "
        f"of its own. They are {', '.join(names[:24])}. Name the one to measure, as in "
        f"--threshold {names[0]}=0.5."
    )
