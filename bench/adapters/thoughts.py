"""The marks between which a language model thinks before it answers."""

import re

_NAMES = ("think", "thinking", "thought", "reasoning", "seed:think")
#: From the mark that opens a thought to the one after which the answer comes.
_MARKS = {f"<{name}>": f"</{name}>" for name in _NAMES} | {
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|inner_prefix|>": "<|inner_suffix|>",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis<|message|>": "<|end|><|start|>assistant<|channel|>final<|message|>",
}
_OPENING = re.compile("|".join(map(re.escape, _MARKS)))
_CLOSING = re.compile("|".join(map(re.escape, [*_MARKS.values(), "<|channel|>final<|message|>"])))
_HINT = re.compile(r"(?<!no)(?<!no_)think|thought|reason|analy[sz]", re.IGNORECASE)


def end_of_thoughts(text: str) -> int:
    """Where the answer starts. A template may have opened the thought, so its end is enough."""
    return max((mark.end() for mark in _CLOSING.finditer(text)), default=0)


def open_thought(text: str) -> str | None:
    """The mark of a thought that the text begins and does not end."""
    mark = _OPENING.search(text, end_of_thoughts(text))
    return mark and mark[0]


def closing(text: str) -> str:
    """What ends the text's open thought, spaced as chat templates write an empty one."""
    if (mark := open_thought(text)) is None:
        return ""
    return f"\n{_MARKS[mark]}\n\n" if text.endswith("\n") else _MARKS[mark]


def empty_thought(piece: str) -> str:
    """What leads to the answer, for a model whose first piece this is."""
    if piece == "<|channel|>":
        return "<|channel|>final<|message|>"
    return f"{piece}\n\n{_MARKS[piece]}\n\n" if piece in _MARKS else ""


def may_be_thinking(text: str) -> bool:
    """Whether it ends in what looks like a thought, whatever its marks."""
    return bool(_HINT.search(text, end_of_thoughts(text)))
