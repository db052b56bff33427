"""Texts and commands as a page shows them, so that what a reader copies is still what it was."""

import re
import unicodedata
from typing import NamedTuple

from markupsafe import Markup

from bench.core.progress import printable
from bench.reports.swaps import CONTEXT, ends_of, respelt, stretches
from bench.results.outcome import Outcome
from bench.threats.text.twins import revealed

_CODE = re.compile(r"<U\+([0-9A-F]{4,5})>")
_GAP = Markup(' <span class="gap">[…]</span> ')
#: In characters. A line of a command fits a printed page.
LINE = 88
_WORD = re.compile(r"""(?:'[^']*'|"[^"]*"|\S)+""")


class Quoted(NamedTuple):
    original: Markup
    edited: Markup
    #: Each character in them that a reader would miss: as it is marked, and what it is.
    key: list[tuple[Markup, str]]
    #: The edited text, if `edited` is only a part of it.
    whole: Markup | None


def quoted(outcome: Outcome) -> Quoted:
    """It must have its text."""
    odd: dict[str, None] = {}

    def shown(parts: list[str], unmasked: str = "") -> Markup:
        if "<U+" not in unmasked and all(map(str.isprintable, parts)):
            return _GAP.join(parts)
        each = dict.fromkeys("".join(parts))
        odd.update(own := {c: None for c in each if _is_control(c) or _code(c) in unmasked})
        return _GAP.join(Markup().join(_marked(c) if c in own else c for c in p) for p in parts)

    original = edited = Markup()
    for stretch, swap in stretches(outcome):
        same = shown(stretch)
        original, edited = original + same, edited + same
        if swap and swap.old:
            original += Markup("<del>{}</del>").format(shown(ends_of(swap.old, CONTEXT, CONTEXT)))
        if swap and swap.new:
            new = shown(ends_of(swap.new, CONTEXT, CONTEXT), revealed(swap.new, respelt(swap)))
            edited += Markup("<ins>{}</ins>").format(new)
    whole = shown([outcome.adversarial or ""]) if _GAP in edited else None
    return Quoted(original, edited, [(_marked(one), _meaning(one)) for one in odd], whole)


def with_marks(spelt: str) -> Markup:
    """A text from `revealed`, with its characters back in place of their codes."""
    parts = enumerate(_CODE.split(printable(spelt)))
    return Markup().join(_marked(chr(int(part, 16))) if n % 2 else part for n, part in parts)


def _code(character: str) -> str:
    """As `revealed` spells it."""
    return f"<U+{ord(character):04X}>"


def _is_control(character: str) -> bool:
    return printable(character, keep="\t\r\n") != character


def _is_invisible(character: str) -> bool:
    return _is_control(character) or revealed(character, "") != character


def _marked(character: str) -> Markup:
    """`bdi` keeps a change of direction from reaching the text around it."""
    kind = "invisible" if _is_invisible(character) else "foreign"
    # HTML has no way to write these two kinds. The button still copies them.
    held = "" if unicodedata.category(character) in ("Cc", "Cs") else f"&#{ord(character)};"
    return Markup(f'<bdi class="{kind}" title="{_meaning(character)}">{held}</bdi>')


def _meaning(character: str) -> str:
    name = unicodedata.name(character, "control character").capitalize()
    return f"{name} (U+{ord(character):04X}){', invisible' if _is_invisible(character) else ''}"


def lines_of(command: str) -> list[list[str]]:
    """Its flags, each with its value, on lines that a backslash may join."""
    flags: list[str] = []
    for word in _WORD.findall(command):
        if flags and not word.lstrip("'").startswith("--"):
            flags[-1] += f" {word}"
        else:
            flags.append(word)
    lines = [flags[:1]]
    for flag in flags[1:]:
        if len(" ".join([*lines[-1], flag])) > LINE:
            lines.append([])
        lines[-1].append(flag)
    return lines
