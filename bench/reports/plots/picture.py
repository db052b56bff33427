"""What all pictures share: their look, their names and their files."""

import io
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from textwrap import fill
from typing import NamedTuple

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.core.digests import digest
from bench.core.files import write_atomically
from bench.core.progress import printable
from bench.records.record import Record

FORMATS = ("png", "svg")
# Okabe and Ito's colours, and then some of Paul Tol's, which stay apart for colour-blind readers.
COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"),
    *("#882255", "#999933", "#BBBBBB", "#332288"),
)
TITLE_WIDTH, NAME_WIDTH = 76, 40


class Picture(NamedTuple):
    name: str
    caption: str
    figure: Figure

    def rendered(self, kind: str) -> bytes:
        content = io.BytesIO()
        with style():
            # Without a date, so that the same board gives the same file.
            metadata = {"Date": None} if kind == "svg" else None
            self.figure.savefig(content, format=kind, dpi=150, metadata=metadata)
        return content.getvalue()


@contextmanager
def style() -> Iterator[None]:
    """Hold this while drawing. A user's `$` is then no formula."""
    with rc_context({"text.parse_math": False, "svg.hashsalt": "bench"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def canvas(lines: Sequence[str], size: tuple[float, float] = (7.2, 4.8)) -> tuple[Figure, Axes]:
    figure = Figure(size, layout="constrained")
    figure.suptitle("\n".join(fill(printable(line), TITLE_WIDTH) for line in lines), fontsize=10)
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def add_legend(figure: Figure) -> None:
    """Under the picture, in as many columns as its names leave room for."""
    marks, names = figure.axes[0].get_legend_handles_labels()
    names = [fill(name, NAME_WIDTH, subsequent_indent=" ") for name in names]
    for columns in (3, 2, 1):
        legend = figure.legend(
            marks, names, loc="outside lower center", ncols=columns, frameon=False, fontsize=9
        )
        extent = legend.get_window_extent()
        if columns == 1 or extent.width <= figure.bbox.width:
            break
        legend.remove()
    # The sizes allow an inch for it. A taller one would squeeze the axes to nothing.
    figure.set_figheight(figure.get_figheight() + max(0, extent.height / figure.dpi - 1))


def file_name(kind: str, record: Record, *more: str) -> str:
    return slug(kind, record.dataset.name, record.model.name, record.defense.name, *more)


def slug(*parts: str) -> str:
    return "-".join(re.sub(r"[^A-Za-z0-9_-]+", "_", part)[:40] for part in parts if part)


def uniquely_named(pictures: Iterable[Picture]) -> list[Picture]:
    listed = list(pictures)
    names = [picture.name for picture in listed]
    marks = (f"-{digest(one.caption)[:6]}" * (names.count(one.name) > 1) for one in listed)
    return [one._replace(name=one.name + mark) for one, mark in zip(listed, marks, strict=True)]


def save(picture: Picture, folder: Path) -> list[Path]:
    paths = {kind: folder / f"{picture.name}.{kind}" for kind in FORMATS}
    for kind, path in paths.items():
        write_atomically(path, picture.rendered(kind))
    return list(paths.values())
