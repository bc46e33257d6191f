"""`SimTeam`: the simulated robots at one table."""

from collections.abc import Iterator, Sequence
from typing import overload

from surehand.robot.poses import Array
from surehand.robot.profile import Profile
from surehand.robot.protocol import RobotState
from surehand.sim_envs.judging.history import History
from surehand.sim_envs.scenes.scene import Scene
from surehand.sim_envs.team.member import SimMember
from surehand.sim_envs.team.scene import TeamScene
from surehand.sim_envs.truth import Truth


class SimTeam(Sequence[SimMember]):
    """The robots, with the first arm first. Between runs, a deep copy forks the whole table.

    The other members serve scoring, training and reports. They are in the table's frame, which is the first arm's.
    """

    def __init__(self, members: Sequence[SimMember]) -> None:
        self._members = tuple(members)

    @overload
    def __getitem__(self, index: int) -> SimMember: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[SimMember]: ...
    def __getitem__(self, index: int | slice) -> SimMember | Sequence[SimMember]:
        return self._members[index]

    def __len__(self) -> int:
        return len(self._members)

    @property
    def layout(self) -> TeamScene:
        return self[0].table.layout

    @property
    def case(self) -> str:
        return self.layout.case

    @property
    def scene(self) -> Scene:
        return self[0].scene

    @property
    def engine(self) -> str:
        return self[0].engine

    @property
    def profile(self) -> Profile:
        """The first arm's profile."""
        return self[0].profile

    @property
    def history(self) -> History:
        return self[0].history

    @property
    def contacts(self) -> int:
        """The number of ticks in which two arms, or what they held, touched."""
        return self[0].table.contacts

    def state(self) -> RobotState:
        """Return the first arm's state, whose time is that of all arms."""
        return self[0].state()

    def truth(self) -> Truth:
        return self[0].truth()

    def settle(self) -> None:
        self[0].settle()

    def orders(self) -> Iterator[str]:
        return self[0].orders()

    def film(self, most: int, since: float = 0.0) -> Iterator[tuple[float, Array]]:
        return self[0].film(most, since)
