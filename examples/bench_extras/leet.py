"""A threat."""

from collections.abc import Sequence

import bench

SIGNS = {"a": "4@", "e": "3", "i": "1!", "o": "0", "s": "5$"}


class Leet(bench.Threat):
    """One letter becomes a digit or a sign, or the word is spelt with spaces: `b4d`, `b a d`."""

    edits_first = True

    def substitutes(self, token: str) -> Sequence[str]:
        if not token.isalpha() or not 3 <= len(token) <= 40:
            return []
        signed = [
            token[:index] + sign + token[index + 1 :]
            for index, letter in enumerate(token.lower())
            for sign in SIGNS.get(letter, "")
        ]
        return [*signed, " ".join(token)]
