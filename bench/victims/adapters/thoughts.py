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
_HINT = re.compile(
    r"(?<!no)(?<!no_)think|thought|reason|analy[sz]|scratch|reflect|思考|(?<![a-z])cot(?![a-z])",
    re.IGNORECASE,
)
_SETTING = re.compile(
    r"(reasoning|thinking)([ _]\w+)?: *(low|medium|high|minimal|none|off)\b", re.IGNORECASE
)
_LAST_TAG = re.compile(r"(<[^<>\s/][^<>\s]*>|\[[A-Z_]+\])\s*$")
#: In the tags with which templates end a turn, or begin the model's.
_TURN = re.compile(
    r"assist|model|bot|gpt|answer|respon|reply|output|final|message|content|role|turn|header|sep"
    r"|inst|reserved|extra_id|end|助手|/|(?<![a-z])(ai|s|bos|eo[a-z]|im_start)(?![a-z])",
    re.IGNORECASE,
)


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
    rest = _SETTING.sub("", text[end_of_thoughts(text) :])
    tag = _LAST_TAG.search(rest)
    return bool(_HINT.search(rest) or (tag and not _TURN.search(tag[1])))


def ends_in_a_thought(prompt: str) -> bool:
    """Whether a plain prompt opens one, and does not just speak of its mark."""
    if (mark := open_thought(prompt)) is None:
        return False
    before, _, after = prompt.rpartition(mark)
    starts_a_line = before.rstrip(" ").endswith(("\n", ":"))
    return not after.strip() or (starts_a_line and "{text}" not in after)


def unknown_thought(prompt: str) -> str | None:
    """The tag at a plain prompt's end, if that seems to open a thought."""
    tag = _LAST_TAG.search(prompt, end_of_thoughts(prompt))
    return tag[1] if tag and _HINT.search(tag[1]) and "/" not in tag[1] else None
