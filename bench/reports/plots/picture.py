"""What all pictures share: their look, their names and their files."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.backends.backend_mixed import MixedModeRenderer
from matplotlib.backends.backend_svg import RendererSVG
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from bench.core.progress import printable

# Okabe and Ito's colours, and then some of Paul Tol's, which stay apart for colour-blind readers.
COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"),
    *("#882255", "#999933", "#BBBBBB", "#332288"),
)
DPI, POINTS = 150, 72
TITLE_WIDTH, NAME_WIDTH = 76, 40
#: In inches: a line and a letter of text, a legend's mark, the axes, and their ticks and label.
LINE, LETTER, MARK, HEIGHT, LABELS = 0.2, 0.08, 0.6, 3.8, 0.7


class Picture:
    """It lays itself out, since matplotlib's own layout would take as long again as drawing."""

    def __init__(self, name: Sequence[str], lines: Sequence[str], width: float = 7.2) -> None:
        self.name = "-".join(re.sub(r"[^A-Za-z0-9_-]+", "_", part)[:40] for part in name if part)
        self.caption, self.figure = "; ".join(lines), Figure((width, HEIGHT))
        self._title = "\n".join(fill(printable(line), TITLE_WIDTH) for line in lines)
        self.axes = self.figure.subplots()
        self.axes.spines[["top", "right"]].set_visible(False)
        self.axes.locator_params(nbins=6)
        self.axes.set_title("", y=1)  # Otherwise its place is worked out.

    def finished(self, left: int = 0, below: int = 0) -> "Picture":
        """With its title and legend. `left` and `below` are the letters of long tick labels."""
        width, above = self.figure.get_figwidth(), LINE * (self._title.count("\n") + 2)
        bottom = LABELS + LETTER * below + self._add_legend()
        self.figure.set_figheight(height := bottom + HEIGHT + above)
        self.figure.suptitle(self._title, fontsize=10, y=1 - LINE / 2 / height)
        margin = min(0.5, (LABELS + LETTER * left) / width)
        self.figure.subplots_adjust(margin, bottom / height, 1 - LINE / width, 1 - above / height)
        return self

    def _add_legend(self) -> float:
        """In as many columns as its names leave room for. Gives its height."""
        marks, names = self.axes.get_legend_handles_labels()
        names = [fill(printable(name), NAME_WIDTH, subsequent_indent=" ") for name in names]
        for count in range(min(3, len(names)), 0, -1):
            columns = ["\n".join(own).split("\n") for own in np.array_split(names, count)]
            width = sum(MARK + max(map(_inches, lines)) for lines in columns)
            if count == 1 or width <= self.figure.get_figwidth():
                self.figure.legend(
                    marks, names, loc="lower center", ncols=count, frameon=False, fontsize=9
                )
                return LINE * max(map(len, columns))
        return 0

    def rendered(self, kind: str) -> bytes:
        with style():
            if kind == "svg":
                return self._svg().encode()
            self.figure.savefig(content := io.BytesIO(), format=kind, dpi=DPI)
        return content.getvalue()

    def _svg(self) -> str:
        """What `savefig` writes, but without a date, so that a board always gives the same file."""
        figure, content = self.figure, io.StringIO()
        width, height = figure.get_size_inches()
        usual = figure.get_dpi()
        figure.set_dpi(POINTS)
        plain: Any = _Svg  # matplotlib gives its renderers no types.
        mixed: Any = MixedModeRenderer
        svg = plain(POINTS * width, POINTS * height, content, None, DPI, metadata={"Date": None})
        figure.draw(mixed(figure, width, height, DPI, svg))
        svg.finalize()
        figure.set_dpi(usual)
        return content.getvalue()


class _Svg(RendererSVG):
    """Measuring a text is slow, and most are in many pictures."""

    def get_text_width_height_descent(self, s: str, prop: FontProperties, ismath: Any) -> Any:
        return _measured(s, prop.copy())


@cache
def _measured(line: str, font: FontProperties) -> tuple[float, float, float]:
    return text_to_path.get_text_width_height_descent(line, font, False)


def _inches(line: str) -> float:
    """A size larger than the legend has it, since a hinted or a substituted font is wider."""
    return _measured(line, FontProperties(size=10))[0] / POINTS


@contextmanager
def style() -> Iterator[None]:
    """Hold this while drawing. A user's `$` is then no formula."""
    look = rc_context({"text.parse_math": False, "svg.hashsalt": "bench", "svg.fonttype": "none"})
    with look, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield
