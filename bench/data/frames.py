"""Tables that a caller gives as `bench.run(dataset=...)`: a DataFrame, and its like."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from bench.core.held import held, holding
from bench.data.files.columns import Columns
from bench.data.files.json_tables import of_values
from bench.data.files.layout import Parts, of_sheets

NAME = "frame"


@contextmanager
def referred_to(given: Any) -> Iterator[Any]:
    """`dataset`, with a name in the place of each table, since flags and cells hold only names."""
    with ExitStack() as names:

        def name_of(one: Any) -> Any:
            return names.enter_context(holding(one)) if _is_table(one) else one

        is_list = isinstance(given, list | tuple) and not _is_table(given)
        yield list(map(name_of, given)) if is_list else name_of(given)


def read_frame(reference: str, columns: Columns) -> Parts | None:
    """None, if that is no table's name."""
    if (table := held(reference)) is None:
        return None
    sheets = of_values(path := Path(NAME), _plain(table), columns)
    for key, sheet in sheets.items():
        # As `iloc` counts. A frame's own index may be private, or repeat.
        sheets[key] = sheet._replace(rows=((n - 1, row) for n, row in sheet.rows), unit="position")
    return of_sheets(path, sheets, columns, [])


def _is_frame(given: object) -> bool:
    return hasattr(given, "to_pandas") or hasattr(given, "iloc")


def _is_table(given: object) -> bool:
    if isinstance(given, list | tuple) and given:
        return isinstance(given[0], Mapping | list | tuple)
    return isinstance(given, Mapping) or _is_frame(given)


def _plain(given: Any) -> Any:
    """As JSON would give it. `to_pandas` is that of `datasets`, Polars and Arrow."""
    if isinstance(given, str | int | float):
        return given
    if _is_frame(given):
        frame = given.to_pandas() if hasattr(given, "to_pandas") else given
        cells = _plain(frame.astype(object).where(frame.notna(), None).to_numpy())
        return {"columns": list(frame.columns), "data": cells} if frame.ndim == 2 else cells
    if isinstance(given, Mapping):
        return {str(key): _plain(value) for key, value in given.items()}
    given = given.tolist() if hasattr(given, "tolist") else given
    return list(map(_plain, given)) if isinstance(given, list | tuple) else given
