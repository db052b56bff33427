"""What a run leaves on the board when it gives no record, so that an older one cannot pass."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from pydantic import AwareDatetime, BaseModel, ValidationError

from bench.core.digests import digest
from bench.core.files import write_atomically
from bench.results.board import Board
from bench.results.record import Record
from bench.results.verdicts import Verdict

#: Of a run that is still going, or whose process died; and of one that ended in an error.
UNFINISHED, FAILED = ".unfinished", ".failed"


class FailedRun(BaseModel):
    run: str
    started: AwareDatetime
    #: By their names on the board. None stands for any.
    models: list[str] | None
    defenses: list[str] | None

    def outdates(self, record: Record, board: Sequence[Record]) -> bool:
        """Whether it may have been meant to replace the record, and nothing has since."""
        model, defense = record.model.name, record.defense.name
        if model not in (self.models or [model]) or defense not in (self.defenses or [defense]):
            return False
        same = (one for one in board if (one.model.name, one.defense.name) == (model, defense))
        return all(one.created < self.started for one in same)


@contextmanager
def marked(
    board: Board, run: str, models: list[str] | None, defenses: list[str] | None
) -> Iterator[None]:
    """`run` tells the command from others. When it next succeeds, its marks go."""
    run = run.encode(errors="replace").decode()
    stem = board.write_folder / digest(run)[:12]
    unfinished, failed = stem.with_suffix(UNFINISHED), stem.with_suffix(FAILED)
    made = [folder for folder in stem.parents if not folder.exists()]
    mark = FailedRun(run=run, started=datetime.now(UTC), models=models, defenses=defenses)
    write_atomically(unfinished, run.encode())
    try:
        yield
    except BaseException:
        if board.files("*.json"):
            write_atomically(failed, mark.model_dump_json().encode())
        raise
    else:
        failed.unlink(missing_ok=True)
    finally:
        unfinished.unlink(missing_ok=True)
        with suppress(OSError):  # Unless a record has come.
            for folder in made:
                folder.rmdir()


def verdicts_on_marks(
    board: Board, without: Path | None, records: Sequence[Record]
) -> Iterator[Verdict]:
    for mark in (*board.files(f"*{UNFINISHED}", without), *board.files(f"*{FAILED}", without)):
        try:
            failed = FailedRun.model_validate_json(mark.read_bytes())
        except ValidationError:  # The mark of an unfinished run holds only its command.
            said = (
                "A run has not finished, so the board may hold older results: "
                f"{mark.read_text('utf-8', 'replace')[:300]}. Its model may have ended the process."
            )
        else:
            if not (older := [record for record in records if failed.outdates(record, records)]):
                continue
            said = (
                "A run failed, and the board has only older results of its model, such as "
                f"{older[-1].id}: {failed.run[:300]}."
            )
        yield Verdict(str(mark), failures=[f"{said} Run it again, or remove this file."])
