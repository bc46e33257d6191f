"""`Keeper` carries a `Memory` from the end of one episode to the start of the next."""

from surehand.controller.listener import Listener
from surehand.controller.results.trace import Result
from surehand.controller.setup import Setup
from surehand.errors import RobotError
from surehand.perception.belief.belief import Belief
from surehand.perception.belief.memory import Memory
from surehand.robot.protocol import Robot


class Keeper:
    def __init__(self) -> None:
        self.memory: Memory | None = None
        self.turn: object = None
        """The episode that may store the next memory."""

    def forget(self) -> None:
        """Drop the memory, and whatever an episode under way would have stored."""
        self.memory = self.turn = None

    def aged(self, robot: Robot) -> Memory | None:
        """Return the memory as it should be trusted now."""
        try:
            return self.memory and self.memory.aged(robot.state().time)
        except RobotError:  # the episode meets the same fault, and reports it
            return None


class Keeping(Listener):
    """Stores one episode's belief in a `Keeper`. An episode that never ends, or ends badly, leaves no memory."""

    def __init__(self, keeper: Keeper, belief: Belief) -> None:
        self._keeper, self._belief = keeper, belief

    def starting(self, instruction: str, setup: Setup) -> None:
        self._keeper.memory, self._keeper.turn = None, self

    def ended(self, result: Result) -> None:
        if self._keeper.turn is not self:
            return
        self._keeper.forget()
        # After a fault, or with an object left in the gripper, a person will come and put things right.
        if result.outcome != "error" and self._belief.held is None:
            self._keeper.memory = self._belief.to_remember(result.clock[1])
