"""An input purifier, which wraps a model that is already trained."""

from collections import Counter

from numpy.random import Generator
from pydantic import Field

import bench


class Canonical(bench.Purifier):
    """Replaces each word by the one of its cluster of synonyms that the table links to most."""

    class Settings(bench.Settings):
        cluster: int = Field(8, ge=1)
        """Words in a cluster at most."""

    def __init__(self, settings: Settings, synonyms: bench.Synonyms) -> None:
        super().__init__(settings, synonyms)
        links = Counter(word for others in synonyms.entries.values() for word in others)
        self.head_of: dict[str, str] = {}
        for head in sorted(synonyms.entries, key=lambda word: (-links[word], word)):
            if head not in self.head_of:
                for word in [head, *synonyms.substitutes(head)][: settings.cluster]:
                    self.head_of.setdefault(word, head)

    def purify(self, text: str, rng: Generator) -> str:
        tokens = bench.Tokens(text)
        words = [self.head_of.get(word.lower(), word) for word in tokens.texts]
        return "".join(gap + word for gap, word in zip(tokens.gaps, [*words, ""], strict=True))
