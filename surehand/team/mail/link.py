"""`Link` carries a team's messages as bytes, with a delay. `LinkFaults` makes it unreliable, for tests."""

import heapq
import math
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from surehand.errors import InputError
from surehand.robot.timeline import Timeline
from surehand.team.mail.messages import Message, encode

LATENCY = 0.05  # seconds
BYTES_PER_SECOND = 125_000  # one megabit a second


@dataclass(frozen=True)
class LinkFaults:
    """Faults to inject into a team's run. `lost`, `late` and `repeated` are probabilities for each message."""

    lost: float = 0.0
    late: float = 0.0
    repeated: float = 0.0
    delay: float = 15.0
    """The most, in seconds, by which a late message or a repetition is delayed."""
    killed: Mapping[str, float] = field(default_factory=dict)
    """For a peer such as "arm 2", the second of the run at which its controller dies without a word."""
    after_job: bool = False
    """Whether those seconds count from the moment at which the peer gets its first job."""
    pause: float = math.inf
    """The seconds after which a killed peer carries on as if nothing had happened."""
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("lost", "late", "repeated"):
            if not (_is_amount(chance := getattr(self, name)) and chance <= 1):
                raise InputError(f"{name} is a probability from 0 to 1, not {chance!r}.")
        if not isinstance(self.killed, Mapping):
            raise InputError(f'killed gives a second for each peer, such as {{"arm 2": 5.0}}, not {self.killed!r}.')
        if not all(map(_is_amount, (self.delay, self.pause, *self.killed.values()))) or self.delay == math.inf:
            raise InputError("delay, pause and the times in killed are seconds from 0 up, and delay must be finite.")
        if not (isinstance(self.seed, numbers.Integral) and self.seed >= 0):
            raise InputError(f"seed is a whole number from 0 up, not {self.seed!r}.")


def _is_amount(value: object) -> bool:
    return isinstance(value, numbers.Real) and float(value) >= 0


@dataclass(frozen=True)
class Exchange:
    """One sending of a message. Times are seconds from the start of the run."""

    message: Message
    size: int
    """In bytes."""
    sent: float
    arrivals: tuple[float, ...]
    """Empty if the message was lost."""


class Link:
    def __init__(self, timeline: Timeline, faults: LinkFaults) -> None:
        self.log: list[Exchange] = []
        self.on_send: Callable[[Exchange], None] = lambda exchange: None
        self._timeline, self._began, self._faults = timeline, timeline.now, faults
        self._rng = np.random.default_rng(faults.seed)
        self._queues: dict[str, list[tuple[float, int, bytes]]] = {}

    @property
    def now(self) -> float:
        """Seconds from the start of the run."""
        return self._timeline.now - self._began

    def send(self, message: Message) -> None:
        data, faults = encode(message), self._faults
        lost, late, repeated = self._rng.random(3) < (faults.lost, faults.late, faults.repeated)
        first, second = self._rng.uniform(0, faults.delay, 2).tolist()
        due = self.now + LATENCY + len(data) / BYTES_PER_SECOND
        arrivals = () if lost else (due + first * bool(late), *([due + second] if repeated else []))
        self.log.append(Exchange(message, len(data), self.now, arrivals))
        for time in arrivals:
            heapq.heappush(self._queues.setdefault(message.recipient, []), (time, len(self.log), data))
        self.on_send(self.log[-1])

    def next_arrival(self, recipient: str) -> float:
        """Return when the next message arrives, or infinity if none is on its way."""
        queue = self._queues.get(recipient)
        return queue[0][0] if queue else math.inf

    def take(self, recipient: str) -> bytes:
        """Return the message that arrives next. There must be one."""
        return heapq.heappop(self._queues[recipient])[2]
