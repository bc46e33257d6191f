"""The format of a team's record: a short log for the team, and a record like a single arm's for each member."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, PositiveFloat, TypeAdapter

from surehand.controller.recording.record_file import LOG, RESTORE_HINT, Ended, read_entries
from surehand.errors import InputError
from surehand.team.members.trust import Trust
from surehand.team.space.table import MAX_ARMS


class TeamStart(BaseModel):
    """The first line of the team's log."""

    type: Literal["start"]
    version: int
    surehand: str
    instruction: str
    arms: int = Field(ge=2, le=MAX_ARMS)
    gate: str
    gate_kind: Literal["built-in", "stored", "own"]
    rule: str | None
    """For a built-in gate, its usual name. `gate` may be that of its certificate."""
    broadcasts: bool
    timeout: PositiveFloat
    trust: dict[str, Trust]
    """The peers' records at the start of the run."""


_ENTRY: TypeAdapter[TeamStart | Ended] = TypeAdapter(Annotated[TeamStart | Ended, Field(discriminator="type")])


def folder_of(record: Path, number: int) -> Path:
    """Return the folder of a member's own record. The first arm has the number 1."""
    return record / f"arm-{number}"


def read_log(record: Path) -> tuple[TeamStart, Ended | None]:
    """Return how the team's run began and, unless it was killed, how it ended."""
    start, *rest = read_entries(record, _ENTRY)
    assert isinstance(start, TeamStart)
    for number in range(1, start.arms + 1):
        if not (log := folder_of(record, number) / LOG).is_file():
            raise InputError(f"The record of the team lacks {log}. {RESTORE_HINT}")
    return start, next((entry for entry in rest if isinstance(entry, Ended)), None)
