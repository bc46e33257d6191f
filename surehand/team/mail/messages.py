"""The messages that a team's members exchange. Nothing else carries knowledge from one arm to another.

Places are in the table's frame, in metres. docs/teams.md describes the protocol.
"""

import base64
import zlib
from typing import Annotated, Any, Literal, Self, get_args

import numpy as np
from pydantic import AfterValidator, Field, TypeAdapter

from surehand.robot.poses import Array
from surehand.robot.values import Record

FORMAT: Literal[1] = 1

Job = Literal["look", "weigh", "bring", "finish"]
JOBS: tuple[Job, ...] = get_args(Job)
Number = Annotated[float, AfterValidator(lambda value: round(value, 4))]  # further digits would only cost bytes
Share = Annotated[Number, Field(ge=0, le=1)]


class Area(Record):
    """A mask over the table's grid, compressed."""

    shape: tuple[int, int]
    bits: str

    @classmethod
    def of(cls, mask: Array) -> Self:
        shape: Any = mask.shape
        return cls(shape=shape, bits=base64.b64encode(zlib.compress(np.packbits(mask).tobytes())).decode())

    def mask(self) -> Array:
        packed = np.frombuffer(zlib.decompress(base64.b64decode(self.bits)), np.uint8)
        return np.unpackbits(packed, count=self.shape[0] * self.shape[1]).reshape(self.shape).astype(bool)


class Spot(Record):
    """The upright cylinder around an object."""

    center: tuple[Number, Number]
    radius: Number
    top: Number

    def __str__(self) -> str:
        return f"({self.center[0]:.2f}, {self.center[1]:.2f}) m"


class Reading(Record):
    """The log-odds that an object's label or weight is the one asked for, and the arm that measured it."""

    odds: Number
    origin: str


Trait = Literal["label", "weight"]
Readings = dict[Trait, Reading]


class Candidate(Record):
    """An object that looks like the one in the goal's words."""

    spot: Spot
    score: Share
    """The probability that its appearance fits, from the sender's own pictures."""
    readings: Readings = Field(default_factory=dict)
    fit: Share
    """How well appearance, label and weight fit together."""


class Knowledge(Record):
    """What the sender knows of a goal."""

    p_int: Share
    p_right: Share
    factors: dict[str, Share]
    p_absent: Share
    """The probability that the target is in none of the places that the sender was asked about."""
    candidates: tuple[Candidate, ...]
    p_unlisted: Share
    """If no candidate is open, the probability that one of the other objects that it has seen is the target."""
    cleared: Area
    """Where the sender has seen for itself that the target is not."""
    room: Number
    """How many voxels of the occlusion map are left in the places that it was asked about."""
    gain: Share
    seconds: Number
    """`gain` and `seconds` are those of its best call for finding or identifying the target."""
    carry_seconds: Number | None = None
    """How long it would take to carry its likeliest candidate to the destination, if any object will do."""
    solvability: dict[Job, Share]
    """For each job, the probability with which the sender expects to complete it."""


class Change(Record):
    """An object that a member has moved. It was lifted from `was`, and stands at `now`; either may be None."""

    origin: str
    number: int
    was: Spot | None = None
    now: Spot | None = None
    dropped: bool = False
    """Whether the object that was lifted from `was` has fallen, and may lie anywhere."""


class Message(Record):
    """The mailbox fills in `sender` and `serial`."""

    version: Literal[1] = FORMAT
    type: str
    recipient: str
    sender: str = ""
    serial: int = 0
    """Rises with each new message of the sender, and stays the same when a message is sent again."""
    changes: tuple[Change, ...] = ()
    """All changes that the sender knows of, so that any later message makes up for a lost one."""


class Notice(Message):
    """Carries only `changes`, for an arm that is at work and must know of them now."""

    type: Literal["notice"] = "notice"


class Request(Message):
    """A message that is sent again until a `Report` answers it."""

    number: int
    goal: str
    objects: Area
    """Where an object must stand to be the recipient's business."""
    search: Area
    """Where the sender cannot rule out a hidden target."""
    candidates: tuple[Candidate, ...] = ()
    """The objects whose label or weight the sender knows."""


class Question(Request):
    """Asks what the recipient knows of a goal."""

    type: Literal["consult"] = "consult"


class Order(Request):
    """Hands the recipient a job."""

    type: Literal["delegate"] = "delegate"
    job: Job
    alpha_final: Share
    """The least `p_right` at which the recipient may deliver, or report the target as absent."""
    seen_free: Area | None = None
    """For `bring`, where the sender has seen the table to be bare."""
    alongside: bool = False
    """Whether the sender goes on working meanwhile."""
    lease: Number
    """The seconds after its first sending at which the job lapses."""
    sent_at: Number = 0.0
    """On the team's clock. The mailbox fills it in."""


class Working(Message):
    """Answers a repeated request whose report is not ready yet."""

    type: Literal["working"] = "working"
    request: int


class Report(Message):
    """Ends a request."""

    type: Literal["report"] = "report"
    request: int
    status: Literal["knows", "done", "absent", "failed", "declined", "unsettled"]
    """`unsettled` means that an object is in the sender's gripper, or was released without being seen to arrive."""
    note: str = ""
    delivered: int = 0
    knowledge: Knowledge | None = None


class Update(Message):
    """Says, unasked, what the sender knows now. Only the `broadcast` gate sends these."""

    type: Literal["update"] = "update"
    request: int
    """The last request between the two arms, which says what goal is meant."""
    knowledge: Knowledge


AnyMessage = Annotated[Notice | Question | Order | Working | Report | Update, Field(discriminator="type")]
_ANY: TypeAdapter[AnyMessage] = TypeAdapter(AnyMessage)


def encode(message: Message) -> bytes:
    return message.model_dump_json(exclude_none=True).encode()


def decode(data: bytes) -> Message:
    """Raises pydantic's `ValidationError` for anything but a message of this version."""
    return _ANY.validate_json(data)
