"""The `bench` command. Commands import their work when they run, so that --help is quick."""

import io
import os
import sys
from importlib.metadata import version

import typer

from bench.cli.augmenting import augment
from bench.cli.boards import leaderboard, plot
from bench.cli.cache import cache
from bench.cli.judging import check, verify
from bench.cli.listing import listing
from bench.cli.options import Command, flag
from bench.cli.records import export, report, show
from bench.cli.running import prepare, run
from bench.cli.scanning import scan
from bench.core.deadline import in_a_command
from bench.core.errors import BenchError, describe, users_line
from bench.core.progress import notice

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_WITH_RECORDS = scan, run, report, leaderboard, show, plot, check, verify, export
for command in (*_WITH_RECORDS, augment, listing, prepare, cache):
    app.command("list" if command is listing else command.__name__, cls=Command)(command)


def _version(wanted: bool) -> None:
    if wanted:
        print(version("robust-text-bench"))
        raise typer.Exit


@app.callback()
def _bench(
    _: bool = flag(None, "Show the version.", False, "--version", callback=_version),
) -> None:
    """Measure how robust a text model is to synonyms, typos, disguises and added text.

    Start with: bench scan --dataset reviews.csv --model py:model.py:predict
    """


def main(arguments: list[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        try:
            with in_a_command():
                app(arguments, prog_name="bench")
        finally:
            sys.stdout.flush()
    except BenchError as error:
        notice(f"Error: {error}")
        sys.exit(error.exit_status)
    except Exception as error:
        if users_line(error):
            notice(f"Error: {describe(error)}")
            sys.exit(1)
        if not isinstance(error, OSError):
            raise
        if not isinstance(error, BrokenPipeError):
            notice(f"Error: {error}")
        # Python flushes once more as it exits, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
