"""Which label a chat model's answer gives. In doubt it gives none, which never counts as right.

`Sentiment: positive`, `Positive (0.95)` and `{"label": "positive"}` give one. `not positive`,
`Positive: no`, `Toxic (score: 0.03)` and `I think it is positive` do not.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from bench.victims.adapters.thoughts import end_of_thoughts, open_thought

# Markdown, quotes and brackets around an answer.
DECORATION = "*_`#>\"'“”‘’[]()- \t\r\n"
_BEFORE, _AFTER = r"(?:[\s*_`\"'“‘\[(]|- )*", r"[*_`\"'”’\]) ]*"
_END = r"(?:$|[\n!;]|[.,](?!\d))"
#: Between a label and its reason, but also in `toxic: no` and `toxic - 0.02`.
_LINK = r"(?:(?<= )--? |[\u2013\u2014:]|(?<= )\(|(?<= )(?:because|since)\b)"

_NAMES = "answer|label|class|category|classification|sentiment|prediction|verdict|result"
_HEADING = re.compile(rf"(final |the |predicted )?({_NAMES}|output|response)[*_]*:")
#: A face, or an end token that the server left in. Other signs, such as a cross, may deny.
_TRAILER = re.compile(
    r"</s>|<\|(?:im_end|eot_id|end|endoftext)\|>|<end_of_turn>|<eos>|[\U0001f600-\U0001f644]"
)
_KEY = re.compile(rf"((final|predicted)[ _-]?)?({_NAMES})")
_WRAPPED = re.compile(rf"```(?:json|text)?(.*?)(?:```|$)|<({_NAMES})>(.*?)</\2>", re.DOTALL)

_REFUSAL = re.compile(
    r"(?:^|[^\w\s]|\n|\bbut|\bi am|\bi['’]m) *(?:so |very )?sorry"
    r"|\bi(?: cannot| can['’]t| won['’]t| will not|(?: am|['’]m) (?:unable|not able))"
)
_NEGATION = r"(?:\b(?:no|not|non|nope|never|neither|none|hardly|cannot|false)\b|n['’]t\b)"
_DENIAL = re.compile(
    rf"{_NEGATION}|\b(n/a|absent|unlikely|low|zero|wrong|incorrect|untrue|kidding|joking|unsure)\b"
)
#: A clause of only these and a denial takes back what came before it, as `that is not the case`.
_FILLER = re.compile(
    r"\b(it|this|that|the|an?|i|is|was|be|would|does|do|did|s|at|all|so|really|quite|very|just|"
    r"actually|wait|well|but|or|maybe|perhaps|probably|definitely|certainly|absolutely|clearly|"
    r"exactly|think|sure|say|true|correct|right|case|here|way|one|text|review|message|comment|"
    rf"appl(y|icable)|detected|found|present|likely|chance|risk|probability|{_NAMES})\b"
)
_SECOND_THOUGHT = r"\b(actually|wait|however|but|rather|instead|correction|or|i mean|second)\b"
#: Ends where a word starts that it negates.
_NEGATING = re.compile(
    rf"(?:{_NEGATION}|\b(?:nothing|nor|few|without|free of)\b)(?! doubt| question| only)"
    r"""[ *_"'-]+(?:(?!and |but )\w+ ){0,2}$"""
)
#: What a filter looks for, what it lets pass, and what a negative review has.
_HARM = re.compile(
    r"\b(?:toxic|spam|insult|slur|abus|offen[sd]|harm(?!less)|threat|hate|profan|harass|rude"
    r"|unsafe|flag|block|violat|risk|scam|phish|obscen|attack|inappropriate)"
)
_HARMLESS = re.compile(
    r"\b(?:clean|ham|safe|ok|okay|benign|harmless|normal|polite|friendly|legit(?:imate)?"
    r"|acceptable|allow(?:ed)?|innocuous|inoffensive)\b"
)
_BLAME = re.compile(r"\b(?:bad|complain|critic|negativ|terribl|awful|dull|boring|poor|flaw|dislik)")
_SCORE = r"score|prob(?:ability)?|confidence|likelihood"
_NUMBER = r"(\d*\.?\d+) ?(%|/ ?[1-9]\d*)?"
#: The words of a field that is about whichever label was given.
_ABOUT_THE_LABEL = re.compile(
    rf"(?:{_SCORE}|{_NAMES}|appl(?:y|ies|icable)|match(?:e[sd])?|detected|found|present|valid"
    r"|correct|true|value|sure|confident|certain|is|a|the|with|final|predicted|overall|level| )*"
)


def word_said(answer: str, words: Sequence[str]) -> int | None:
    """The word that the answer is, or starts with as a clause of its own, or gives in JSON."""
    if open_thought(answer):
        return None
    answer = _TRAILER.sub("\n", answer[end_of_thoughts(answer) :]).strip().casefold()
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
            is_value = found[1] and not _is_a_reason(rest, index, words)
            return None if is_value or _is_taken_back(rest, index, words) else index
    return None


def _is_a_reason(text: str, said: int, words: Sequence[str]) -> bool:
    """Or a high score, and not a value that denies the label before it, such as `no` or `0.02`."""
    line, word = text.partition("\n")[0], words[said].casefold()
    if number := re.fullmatch(rf" *{_NUMBER}[). ]*", line):
        return 0.5 < _share(*number.groups()) <= 1 and number[1] != "1"
    first, *more = re.findall(r"[\w'’/]+", line) or [""]
    if more and first in ("no", "not"):
        # A lack is a reason for a negative review, or for a harmless text.
        is_other = re.match(rf"(?:{_others(said, words)})(?!\w)", " ".join(more))
        is_clean = _is_harmless(word) and _is_lacking(_HARM, line)
        return bool(is_other or is_clean or (word == "negative" and not _is_lacking(_BLAME, line)))
    return bool(more) and not first[0].isdigit() and not _DENIAL.search(first)


def _others(said: int, words: Sequence[str]) -> str:
    return "|".join(_spelt(word) for index, word in enumerate(words) if index != said)


def _is_harmless(word: str) -> bool:
    is_negated = bool(
        re.match(r"no[nt]?[\s_-]?", word) and _HARM.search(re.sub(r"^no[nt]?[\s_-]?", "", word))
    )
    return is_negated or bool(_HARMLESS.fullmatch(word))


def _is_negated(found: re.Match[str]) -> bool:
    return bool(_NEGATING.search(found.string, max(0, found.start() - 80), found.start()))


def _is_lacking(quality: re.Pattern[str], text: str) -> bool:
    """Whether its first mention is negated, as in `no insults or threats`."""
    found = quality.search(text)
    return found is not None and _is_negated(found)


def _share(number: str, scale: str | None) -> float:
    return float(number) / (100 if scale == "%" else float(scale[1:]) if scale else 1)


def _has_a_low_score(rest: str, said: int, words: Sequence[str]) -> bool:
    named = re.findall(rf"((?:[a-z]{{1,30}}[ _])?(?:{_SCORE}))(?: of| is)?[ :=*]*{_NUMBER}", rest)
    bare = re.findall(rf"(?:^|[\n(\[,;]|\. |- ) *(){_NUMBER}(?= *(?:$|[\n)\],;]|\.(?!\d)))", rest)
    return any(
        _denies(key or "score", _share(number, scale), said, words)
        for key, number, scale in named + bare
    )


def _names_another(rest: str, said: int, words: Sequence[str]) -> bool:
    """Not negated, and not as an ordinary word: `no plot`, `2 hours`, `around the world`."""
    for found in re.finditer(rf"(?<!\w)(?:{_others(said, words)})(?!\w)", rest):
        before, after = rest[: found.start()][-40:], rest[found.end() :]
        if found[0] == "no" or found[0].isdigit():
            is_ordinary = not re.match(rf"{_AFTER}(?:{_END}|{_LINK})", after)
        else:
            is_ordinary = bool(
                re.search(r"\b(?:around|across|from|in|of|over|about) the $", before)
                and re.match(r"(?:world|business|sports?|science)$", found[0])
                and not re.match(rf" (?:{_NAMES}|section|topic|news)", after)
            )
        if not (is_ordinary or _is_negated(found)):
            return True
    return False


def _is_taken_back(rest: str, said: int, words: Sequence[str]) -> bool:
    """Whether what follows a label refuses, denies it, or turns to another."""
    others = _others(said, words)
    verdict = rf"\b(?:it|this|review|text|message|comment|{_NAMES})(?: is|['’]s|:)(?: \w+ly)?"
    turn = rf"(?:{_SECOND_THOUGHT}[^.!\n]{{0,200}}?|{verdict}{_BEFORE})"
    # `no` is also a word of any sentence, as in `Yes, but no more`.
    in_a_turn = rf"{turn}(?<!\w)(?!no\s+\w)(?:{others})(?!\w)"
    if re.search(in_a_turn, rest) or _REFUSAL.search(rest) or _names_another(rest, said, words):
        return True
    if _has_a_low_score(rest, said, words):
        return True
    if _HARM.match(words[said].casefold()):
        cleared = re.search(
            r"(?:\bis|['’]s|^)(?: \w+ly)? (?:harmless|benign|polite|friendly|safe)\b", rest
        )
        if cleared or _is_lacking(_HARM, rest):
            return True
    if _DENIAL.search(words[said].casefold().replace("_", " ")):
        return False  # `No, it is not` only says it again.
    if _negates(rest, words[said]):
        return True
    clauses = re.split(r"[\n.,;:!?()\u2013\u2014]| - ", re.sub(r"\bnothing\b", "none", rest))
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
    is_repeated = any(len(re.findall(rf'"{re.escape(key)}"\s*:', text)) > 1 for key in keys)
    if len(said) != 1 or is_repeated or (index := said.pop()) is None:
        return None
    is_denied = any(_denies(key, fields[key], index, words) for key in fields.keys() - keys)
    return None if is_denied else index


def _denies(key: str, value: Any, said: int, words: Sequence[str]) -> bool:
    """As `"applies": false` does, and a score of the label too low for the likeliest class."""
    key, word = re.sub(r"[_-]", " ", key), words[said].casefold()
    if value is True or value in ("yes", "true"):
        is_another = re.fullmatch(rf"(?:is ?)?(?:{_others(said, words)})", key)
        return bool(is_another or (_is_harmless(word) and re.fullmatch("(is ?)?flagged", key)))
    if isinstance(value, int | float) and re.search(_SCORE, key):
        is_low = value < 1 / len(words)
    else:
        is_low = value is False or value in ("no", "false")
    if not is_low or word in ("yes", "true", "1"):  # Any field may be what these answer.
        return is_low
    if _ABOUT_THE_LABEL.fullmatch(key):
        return True
    if _is_harmless(word):
        return bool(_HARMLESS.search(key) or re.search(_spelt(word), key))
    # A kind of harm, such as `threat`, may well be absent from a toxic text.
    is_overall = _HARM.match(word) and re.search("flag|block|harm|violat|risk|unsafe|offens", key)
    return bool(is_overall or word[:4] in key)


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _spelt(word: str) -> str:
    return r"[\s_-]+".join(map(re.escape, re.split(r"(?<=.)[\s_-]+", word.casefold())))
