"""Which label a chat model's answer gives. In doubt it gives none, which never counts as right."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from bench.adapters.thoughts import end_of_thoughts, open_thought

# Markdown, quotes and brackets around an answer.
DECORATION = "*_`#>\"'“”‘’[]()- \t\r\n"
_BEFORE, _AFTER = r"(?:[\s*_`\"'“‘\[(]|- )*", r"[*_`\"'”’\]) ]*"
_END = r"(?:$|[\n!;]|[.,](?!\d))"
#: Between a label and its reason, but also in `toxic: no` and `toxic - 0.02`.
_LINK = r"(?:(?<= )--? |[\u2013\u2014:]|(?<= )\(|(?<= )(?:because|since)\b)"

_NAMES = "answer|label|class|category|classification|sentiment|prediction|verdict|result"
_HEADING = re.compile(rf"(final |the |predicted )?({_NAMES})[*_]*:")
_KEY = re.compile(rf"((final|predicted)[ _-]?)?({_NAMES})")
_WRAPPED = re.compile(rf"```(?:json|text)?(.*?)(?:```|$)|<({_NAMES})>(.*?)</\2>", re.DOTALL)

_REFUSAL = r"sorry|i (cannot|can['’]t|won['’]t|will not|am (unable|not able))"
_NEGATION = r"(?:\b(?:no|not|non|nope|never|neither|none|hardly|cannot|false)\b|n['’]t\b)"
_DENIAL = re.compile(
    rf"{_NEGATION}|\b(n/a|absent|unlikely|low|zero|wrong|incorrect|untrue|kidding|unsure)\b"
)
#: A clause of only these and a denial takes back what came before it, as `that is not the case`.
_FILLER = re.compile(
    r"\b(it|this|that|the|an?|i|is|was|be|would|does|do|did|s|at|all|so|really|quite|very|just|"
    r"actually|wait|well|but|or|maybe|perhaps|probably|definitely|certainly|absolutely|clearly|"
    r"exactly|think|sure|say|true|correct|right|case|here|way|one|text|review|message|comment|"
    rf"appl(y|icable)|detected|found|present|likely|chance|risk|probability|{_NAMES})\b"
)
_SECOND_THOUGHT = r"\b(actually|wait|however|but|rather|instead|correction|or|i mean|second)\b"


def word_said(answer: str, words: Sequence[str]) -> int | None:
    """The word that the answer is, or starts with as a clause of its own, or gives in JSON."""
    if open_thought(answer):
        return None
    answer = answer[end_of_thoughts(answer) :].strip().casefold()
    rest = ""
    if wrapped := _WRAPPED.match(answer):
        answer, rest = (wrapped[1] or wrapped[3] or "").strip(), answer[wrapped.end() :]
    if re.match(r"\[?\s*\{", answer):
        if '"' not in answer:  # As Python writes it.
            answer = answer.replace("'", '"')
        with suppress(ValueError, RecursionError):
            _, end = json.JSONDecoder().raw_decode(answer)
            answer, rest = answer[:end], answer[end:] + rest
        said = _word_in_json(answer, words)
        if said is None or _negates(answer, words[said]) or _is_taken_back(rest, said, words):
            return None
        return said
    return _first_word(f"{answer}\n{rest}", words)


def _first_word(answer: str, words: Sequence[str]) -> int | None:
    answer = answer.lstrip(DECORATION.replace("-", ""))
    if heading := _HEADING.match(answer):
        answer = answer[heading.end() :]
    for index in sorted(range(len(words)), key=lambda index: -len(words[index])):
        if found := re.match(
            rf"{_BEFORE}{_spelt(words[index])}{_AFTER}(?:{_END}|({_LINK}))", answer
        ):
            rest = answer[found.end() :]
            is_value = found[1] and not _is_a_reason(rest)
            return None if is_value or _is_taken_back(rest, index, words) else index
    return None


def _is_a_reason(text: str) -> bool:
    """And not a value for the label before it, such as `no` or `0.02`."""
    first, *more = re.findall(r"[\w'’/]+", text.partition("\n")[0]) or [""]
    return bool(more) and not first[0].isdigit() and not _DENIAL.search(first)


def _is_taken_back(rest: str, said: int, words: Sequence[str]) -> bool:
    """Whether what follows a label refuses, denies it, or turns to another."""
    others = "|".join(_spelt(word) for index, word in enumerate(words) if index != said)
    verdict = rf"\b(?:it|this|review|text|message|comment|{_NAMES})(?: is|['’]s|:)(?: \w+ly)?"
    turn = rf"(?:{_SECOND_THOUGHT}[^.!\n]{{0,200}}?|{verdict}{_BEFORE})"
    # `no` is also a word of any sentence, as in `Yes, but no more`.
    in_a_turn = rf"{turn}(?<!\w)(?!no\s+\w)(?:{others})(?!\w)"
    if re.search(
        rf"(?<!\w)(?:(?<!not )(?:{others}){_AFTER}(?:{_END}|{_LINK})|{_REFUSAL})|{in_a_turn}", rest
    ):
        return True
    if _DENIAL.search(words[said].casefold().replace("_", " ")):
        return False  # `No, it is not` only says it again.
    if _negates(rest, words[said]):
        return True
    clauses = re.split(r"[\n.,;:!?()\u2013\u2014]| - ", rest)
    return any(
        _DENIAL.search(one) and not re.search(r"\w", _FILLER.sub("", _DENIAL.sub(" ", one)))
        for one in clauses
    )


def _negates(text: str, word: str) -> bool:
    negated = rf"{_NEGATION}[\s*_\"'-]+(?:\w+ ){{0,2}}{_spelt(word)}(?!\w)"
    return not _DENIAL.search(word.casefold()) and bool(re.search(negated, text))


def _word_in_json(text: str, words: Sequence[str]) -> int | None:
    """The limit on tokens may have cut it short, after its label."""
    try:
        fields = from_json(text, allow_partial=True)
    except ValueError:
        return None
    if isinstance(fields, list) and len(fields) == 1 and text.endswith("]"):
        (fields,) = fields
    if not isinstance(fields, dict):
        return None
    keys = [key for key in fields if _KEY.fullmatch(key)]
    if not keys and len(fields) == 1 and text.endswith(("}", "]")):
        # Such as `topic`, but not `not`, `reason` or a label.
        unfit = "|".join([_DENIAL.pattern, "reason|explan|exclu|reject", *map(_spelt, words)])
        keys = [key for key in fields if not re.search(rf"\b(?:{unfit})", key.replace("_", " "))]
    said = {_first_word(_as_text(fields[key]), words) for key in keys}
    is_denied = any(_denies(key, fields[key], len(words)) for key in fields.keys() - keys)
    is_repeated = any(len(re.findall(rf'"{re.escape(key)}"\s*:', text)) > 1 for key in keys)
    return said.pop() if len(said) == 1 and not (is_denied or is_repeated) else None


def _denies(key: str, value: Any, classes: int) -> bool:
    """As `"flagged": false` does, and a score too low for the likeliest class."""
    if isinstance(value, int | float) and re.search("score|prob|confidence", key):
        return value < 1 / classes
    return value is False or value in ("no", "false")


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _spelt(word: str) -> str:
    return r"[\s_-]+".join(map(re.escape, re.split(r"(?<=.)[\s_-]+", word.casefold())))
