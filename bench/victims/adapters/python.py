from pathlib import PureWindowsPath
from typing import Annotated

from bench.core import settings as base
from bench.core.held import held
from bench.core.python_files import PREFIX, file_and_name, import_named
from bench.victims.adapters.adapter import Adapter
from bench.victims.function import Function, as_function


class Python(Adapter):
    """py:FILE:NAME, a function or an estimator in a Python file."""

    class Settings(base.Settings):
        costly: Annotated[bool, base.Added(False)] = False
        """Whether a call is slow or paid for, so that `auto` and `exact` spend few queries."""

    version = 1

    @classmethod
    def board_name(cls, place: str) -> str:
        file, function = file_and_name(place)
        return f"{PREFIX}{PureWindowsPath(file).name}:{function}"

    def open(self) -> Function:
        return function_named(self.request.place)


def function_named(reference: str) -> Function:
    return as_function(held(reference) or import_named(reference), reference)
