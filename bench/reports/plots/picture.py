"""What all pictures share: their look, their names and their files."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from textwrap import fill

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from bench.core.progress import printable

# Okabe and Ito's colours, and then some of Paul Tol's, which stay apart for colour-blind readers.
COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#882255", "#000000"),
    *("#999933", "#332288", "#44AA99", "#663300", "#AA4499", "#117733", "#CC6677", "#DDCC77"),
)
DPI = 150
TITLE_WIDTH, NAME_WIDTH = 70, 40
#: In inches: a line and a letter of text, a legend's mark, and the axes with their labels.
LINE, LETTER, MARK, HEIGHT = 0.2, 0.08, 0.6, 4.2


class Picture:
    def __init__(self, name: Sequence[str], lines: Sequence[str]) -> None:
        self.name = "-".join(re.sub(r"[^A-Za-z0-9_-]+", "_", part)[:40] for part in name if part)
        self.caption, self.figure = "; ".join(lines), Figure((6.4, HEIGHT), layout="constrained")
        title = "\n".join(fill(printable(line), TITLE_WIDTH) for line in lines)
        self.figure.suptitle(title, fontsize=10)
        self._grow(len(title.splitlines()))
        self.axes = self.figure.subplots()
        self.axes.spines[["top", "right"]].set_visible(False)
        self.axes.locator_params(nbins=6)

    def finished(self) -> "Picture":
        """With its legend, in as many columns as its names leave room for."""
        marks, names = self.axes.get_legend_handles_labels()
        if names := [fill(printable(name), NAME_WIDTH, subsequent_indent=" ") for name in names]:
            longest = max(len(line) for name in names for line in name.splitlines())
            count = max(1, int(self.figure.get_figwidth() / (MARK + LETTER * longest)))
            self.figure.legend(
                marks, names, loc="outside lower center", ncols=count, frameon=False, fontsize=9
            )
            self._grow(max("\n".join(own).count("\n") + 1 for own in np.array_split(names, count)))
        return self

    def _grow(self, lines: int) -> None:
        self.figure.set_figheight(self.figure.get_figheight() + LINE * lines)

    def rendered(self, kind: str) -> bytes:
        """Without a date, so that a board always gives the same file."""
        with style():
            self.figure.savefig(file := io.BytesIO(), format=kind, dpi=DPI, metadata={"Date": None})
        return file.getvalue()


@contextmanager
def style() -> Iterator[None]:
    """Hold this while drawing. A user's `$` is then no formula."""
    look = rc_context({"text.parse_math": False, "svg.hashsalt": "bench", "svg.fonttype": "none"})
    with look, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield
