"""`Colleague`: what the first arm knows of one peer, all of it from that peer's messages."""

from collections import Counter
from dataclasses import dataclass, field

from surehand.robot.poses import Array
from surehand.team.mail.messages import Candidate, Change, Job, Knowledge, Report, Request
from surehand.team.members.trust import Trust
from surehand.team.space.table import Seat


@dataclass(eq=False)
class Colleague:
    seat: Seat
    trust: Trust
    request: Request | None = None
    """The request that it has yet to report on."""
    last_request: int = 0
    last_report: Report | None = None
    """The report on its last request, or None if that timed out."""
    promised: int = 0
    """How many objects it is to deliver in the job under way."""
    stated: float = 0.0
    """The solvability that it stated for the job under way."""
    drops: int = 0
    """How many objects it has reported dropping."""
    silent: bool = False
    """Whether a request has timed out. It is then asked nothing more in this run."""
    # The remaining fields are about the current goal.
    knowledge: Knowledge | None = None
    serial: int = 0
    """That of the message which brought `knowledge`. An older message does not replace it."""
    changes: tuple[Change, ...] = ()
    """The changes of the table that it knew of then."""
    changes_asked: int = 0
    """How many changes the first arm knew of when it last put a question."""
    searched: Array | None = None
    """The mask that it was last asked to search."""
    tried: Counter[Job | None] = field(default_factory=Counter)
    """How often it was given each job, or a question, since an object was last delivered."""
    spent: set[Job] = field(default_factory=set)
    """The jobs that are not worth giving it again."""
    checked: set[object] = field(default_factory=set)
    """Its claims that have entered its record."""
    refuted: list[Candidate] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.seat.name

    @property
    def is_free(self) -> bool:
        return self.request is None and not self.silent

    def forget_goal(self) -> None:
        self.knowledge, self.searched, self.refuted = None, None, []
        self.tried, self.spent, self.checked = Counter(), set(), set()
