"""Takes the arm out of the workspace at the end of a run."""

from functools import lru_cache

from surehand.perception.belief.belief import Belief
from surehand.perception.belief.clearance import Clearance
from surehand.robot.poses import Array
from surehand.robot.profile import Profile
from surehand.robot.protocol import Robot
from surehand.robot.values import CACHED_ARMS
from surehand.skills.motion.homing import go_home
from surehand.skills.motion.planner import Planner


def leave_workspace(robot: Robot, planner: Planner, joints: Array) -> None:
    """Go home if the arm reaches into the workspace.

    The way out is known to be clear only now. The next run has not seen the table, so it could not move from there.
    """
    if planner.using(clearance=_unseen(planner.arm.profile)).gaps(joints[None])[0] <= 0:
        go_home(robot, planner, joints)


@lru_cache(maxsize=CACHED_ARMS)
def _unseen(profile: Profile) -> Clearance:
    """Return the clearance of a cell of which nothing has been seen."""
    return Belief(profile).space().clearance
