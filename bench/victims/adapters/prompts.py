"""--prompt files, and the words in which a language model answers."""

import re
from collections.abc import Sequence
from pathlib import Path

from bench.core.errors import InputError
from bench.core.files import users_path
from bench.data.dataset import Example, sentences_of
from bench.data.files.decoding import read_users_file
from bench.data.labelled import MAX_CHARACTERS, is_number, label_key

_NAMES = r"\s*(text|hypothesis|premise)\s*"
_PLACE = re.compile(rf"\{{\{{{_NAMES}\}}\}}|\{{{_NAMES}\}}", re.IGNORECASE)


def read_prompt(given: str | Path) -> str:
    path = users_path(given)
    content = read_users_file(path, "--prompt file")
    # An editor ends a file with blank lines that its author does not see.
    seen = content.rstrip()
    prompt = seen + content[len(seen) :].partition("\n")[0]
    if len(prompt) > MAX_CHARACTERS:
        raise InputError(f"{path} has over {MAX_CHARACTERS:,} characters, the limit of a prompt.")
    if not _places(prompt) - {"premise"}:
        raise InputError(f"{path} has no {{text}}. Put it where the text to classify belongs.")
    return prompt


def require_fitting(prompt: str, pairs: bool) -> None:
    if pairs and "premise" not in _places(prompt):
        raise InputError(
            "The data has pairs of texts, and the prompt has no {premise}. Add it, or read the "
            "texts alone with --premise-column none."
        )
    if not pairs and "premise" in _places(prompt):
        raise InputError("The prompt has a {premise}, and the data has single texts. Remove it.")


def filled(prompt: str, example: Example) -> str:
    """In one pass, so that braces in a text stay text."""
    sentences = sentences_of(example)
    return _PLACE.sub(lambda place: sentences[0 if _name(place) == "premise" else -1], prompt)


def labels_and_words(
    labels: Sequence[str], given: Sequence[str] | None
) -> tuple[list[str], list[str]]:
    """The label of each class, and the word that answers it. `given` is --labels."""
    keys, numbers = set(map(label_key, labels)), list(map(str, range(len(given or ()))))
    if not given:
        names = words = list(labels)
    elif keys <= set(map(label_key, given)):
        names = words = list(given)
    elif any("=" in one for one in given):
        each = [one.partition("=") for one in given]
        names = [name.strip() for name, _, _ in each]
        words = [word.strip() or name.strip() for name, _, word in each]
    elif keys <= set(numbers) and not any(map(is_number, given)):
        names, words = numbers, list(given)
    else:
        raise InputError(
            f"--labels must say which answer stands for each of the data's labels, as in "
            f"--labels {','.join(f'{label}=WORD' for label in labels[:4])}."
        )
    if len(set(map(label_key, words))) < max(2, len(words)):
        raise InputError(
            f"A prompted model needs two or more different answers, and has {', '.join(words)}. "
            "Name them all with --labels, as in --labels negative,positive."
        )
    return names, words


def _name(place: re.Match[str]) -> str:
    return (place[1] or place[2]).lower()


def _places(prompt: str) -> set[str]:
    return set(map(_name, _PLACE.finditer(prompt)))
