"""`Interlock`: the book of which arm may be where. It does not use the link, so no lost message can endanger an arm.

Each arm always holds a volume: its body at rest, or the whole of the motion under way. No two held volumes come within
`SEPARATION`. One arm at a time also has the turn in a workspace, so that no other moves things there. Only planned
picks that keep out of each other's way share a turn. An arm that dies keeps its volume.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from surehand.errors import InputError, RobotError
from surehand.robot.arm import arm_for
from surehand.robot.poses import Array
from surehand.robot.profile import Profile
from surehand.robot.timeline import Timeline
from surehand.robot.values import CACHED_ARMS, Box
from surehand.team.space.table import Seat, Table
from surehand.team.space.volume import SEPARATION, Volume, swept

# Metres taken off the separation for an arm that already stands within it. An arm never comes to rest exactly where it
# was told to, and without this neither of the two could move again.
ESCAPE_SLACK = 0.005
JOIN_MARGIN = 0.02  # metres of further distance between picks that share a turn, since their carries are only foreseen

View = Callable[[Array], Array]
"""Returns which points (N, 3) of an arm's base frame a picture would show."""


class Obstructed(RobotError):
    """A motion was not started, because another arm is in its way and will not move."""


@dataclass(eq=False)
class Holding:
    """What one arm holds and waits for."""

    seat: Seat
    volume: Volume
    busy_until: float = 0.0
    """When its last motion should end, or else when it last showed that it is alive."""
    ready: bool = False
    """Whether it has gone home, as far as it could, for the run's first frames."""
    has_turn: bool = False
    pick: tuple[Volume, Volume] | None = None
    """If it wants the turn only to fetch a known object: its volume at the object, and that of its way out."""
    leaving: bool = False
    """Whether it has given up the turn on its way out, so that another arm need not wait until it has gone."""
    wants_turn: bool = False
    view: View | None = None
    """The picture that it waits to take."""
    wanted: Volume | None = None
    """The motion that it waits to make."""
    way_back: Volume | None = None
    """While it waits: the motion that would undo its last one, if that can be undone."""
    ahead: tuple[Volume, ...] = ()
    """The motion that it was told to make, and those that it has undone and must repeat first."""
    backed_up: int = 0
    """The `revision` at which it began to undo motions, or else 0. It lets each arm with a lower number pass."""
    immobile: bool = False
    """Whether it was asked to make way, and could not."""
    retired: bool = False
    """Whether it was given up for dead. Its volume is then an obstacle, until it shows a sign of life."""

    @property
    def waits(self) -> bool:
        """Whether it waits for another arm."""
        return self.wants_turn or self.wanted is not None or self.view is not None


class Interlock:
    def __init__(self, table: Table, timeline: Timeline) -> None:
        self._table, self._timeline, self.distance = table, timeline, SEPARATION + table.error
        self._homes = {name: _home(seat.profile) for name, seat in table.seats.items()}
        self.arms = {name: Holding(seat, self._homes[name], timeline.now) for name, seat in table.seats.items()}
        self.revision = 0
        """Rises whenever an arm's holding changes, so that those who wait need to look only then."""
        self.begun = False
        """Whether the arms have been given the turn for their first frames."""
        self.halted: str | None = None
        """Why no arm may be given another command."""
        self._facts: dict[tuple[Volume, Volume], bool] = {}

    def check(self) -> None:
        """Raise `RobotError` if the team has been stopped."""
        if self.halted is not None:
            raise RobotError(self.halted)

    def changed(self, arm: Holding, **values: object) -> None:
        vars(arm).update(values)
        self.revision += 1

    def lives(self, arm: Holding) -> None:
        """Record a sign of life."""
        arm.busy_until = self._timeline.now
        if arm.retired:
            self.changed(arm, retired=False)

    def retire(self, arm: Holding) -> None:
        self.changed(arm, retired=True, has_turn=False)

    def holds(self, arm: Holding, volume: Volume, seconds: float = 0.0) -> None:
        """Record the volume of a granted motion that takes `seconds`, or of an arm that has come to rest."""
        self._facts = {key: fact for key, fact in self._facts.items() if arm.volume not in key}
        self.changed(arm, volume=volume, busy_until=self._timeline.now + seconds, immobile=False)

    def in_way_of_turn(self, arm: Holding) -> list[Holding]:
        """Return the arms that keep this one from having the turn in its workspace."""
        workspaces = self._table.workspaces
        return [
            other
            for other in self._others(arm)
            if not (other.retired or self._may_join(arm, other))
            and (
                (other.has_turn and (workspaces[arm.seat.name] & workspaces[other.seat.name]).any())
                or (not (other.immobile or other.leaving) and other.volume.hovers(arm.seat))
            )
        ]

    def in_way_of_view(self, arm: Holding) -> list[Holding]:
        """Return the arms that would show in this one's picture of its workspace, and that can be expected to leave."""
        return [
            other
            for other in self._others(arm)
            if not (other.retired or other.immobile or other.wanted or other.view) and _shows(other.volume, arm)
        ]

    def in_way_of(self, arm: Holding, motion: Volume) -> list[Holding]:
        """Return the arms that keep this one from making a motion."""
        return [other for other in self._others(arm) if self._blocks(other, arm, motion)]

    def is_in_the_way(self, arm: Holding) -> bool:
        """Whether another arm waits for this one to move."""
        return any(
            (other.wanted is not None and self._endangers(other, other.wanted, arm))
            or (other.wants_turn and arm.volume.hovers(other.seat))
            or _shows(arm.volume, other)
            for other in self._others(arm)
            if not other.retired
        )

    def circle(self, arm: Holding) -> list[Holding]:
        """Return the arms that wait for each other's space in a circle with this one, in the team's order."""
        return [other for other in self._awaited(arm) if arm in self._awaited(other)]

    def is_free(self, arm: Holding, volume: Volume | None) -> bool:
        """Whether there is a volume, and the arm could hold it without coming near another."""
        return volume is not None and not any(self._endangers(arm, volume, other) for other in self._others(arm))

    def obstacles(self, arm: Holding, all_bodies: bool = False) -> tuple[Box, ...]:
        """Return boxes around the others' homes, and around those that will not move or, on request, all of them."""
        others = self._others(arm)
        volumes = [self._homes[other.seat.name] for other in others if not other.retired]
        volumes += [other.volume for other in others if all_bodies or other.retired or other.immobile]
        return tuple(dict.fromkeys(box for volume in volumes for box in _boxes(volume, arm.seat, self.distance)))

    def _may_join(self, arm: Holding, other: Holding) -> bool:
        """Whether an arm's pick leaves the arm that has the turn free to finish its own and to leave."""
        if arm.pick is None or other.pick is None or not other.has_turn:
            return False
        return not any(self._nears(arm.pick[0], volume, JOIN_MARGIN) for volume in other.pick)

    def _awaited(self, arm: Holding) -> list[Holding]:
        """Return the arms for which this one waits, directly or through others."""
        found, frontier = set[Holding](), [arm]
        while frontier:
            if (waiter := frontier.pop()).wanted is not None and not waiter.retired:
                frontier += (new := set(self.in_way_of(waiter, waiter.wanted)) - found)
                found |= new
        return [other for other in self.arms.values() if other in found]

    def _blocks(self, other: Holding, arm: Holding, motion: Volume) -> bool:
        if self._endangers(arm, motion, other):
            return True
        if other.retired:
            return False
        if arm.backed_up > other.backed_up and any(self._nears(motion, each) for each in other.ahead):
            return True
        # Its turn does not count while it waits, or the two could wait for each other.
        if not other.has_turn or other.waits:
            return False
        if other.pick and self._nears(motion, other.pick[0]) and not self._nears(arm.volume, other.pick[0]):
            return True  # with its fingers closed on the object, it could neither lift nor back up
        return not arm.has_turn and motion.hovers(other.seat) and not arm.volume.hovers(other.seat)

    def _endangers(self, arm: Holding, motion: Volume, other: Holding) -> bool:
        if not self._nears(motion, other.volume):
            return False
        return not self._nears(arm.volume, other.volume) or motion.nears(other.volume, self.distance - ESCAPE_SLACK)

    def _others(self, arm: Holding) -> list[Holding]:
        return [other for other in self.arms.values() if other is not arm]

    def _nears(self, a: Volume, b: Volume, margin: float = 0.0) -> bool:
        """A pair of volumes is always tested with the same `margin`."""
        if (a, b) not in self._facts:
            self._facts[a, b] = a.nears(b, self.distance + margin)
        return self._facts[a, b]


def _shows(volume: Volume, viewer: Holding) -> bool:
    return viewer.view is not None and bool(viewer.view(volume.inside(viewer.seat)).any())


def check_homes(table: Table) -> None:
    """Raise `InputError` unless an arm at home is out of everyone's way, since going home is how an arm makes way."""
    for seat, other in itertools.permutations(table.seats.values(), 2):
        if _home(seat.profile).nears(_home(other.profile), distance := SEPARATION + table.error):
            problem = f"comes within {100 * distance:.0f} cm of {other.name} at its home"
        elif _home(seat.profile).hovers(other) or len(_home(seat.profile).inside(other)):
            problem = f"is in or over the workspace of {other.name}"
        else:
            continue
        raise InputError(f"At home, {seat.name} {problem}. Correct its [base], its joints' home or the workspace.")


_boxes = lru_cache(maxsize=16)(Volume.boxes)  # those around the homes are asked for at every turn


@lru_cache(maxsize=CACHED_ARMS)
def _home(profile: Profile) -> Volume:
    return swept(Seat("", profile), arm_for(profile), profile.home[None])
