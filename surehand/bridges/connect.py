"""`connect`: opens the real robot that a profile describes, behind a guard."""

from pathlib import Path

from surehand.bridges.ros import require_extra
from surehand.bridges.ros.conventions import wired_cameras
from surehand.robot.profile import Profile, load_profile
from surehand.robot.safety.guard import Guard


def connect(profile: str | Path | Profile, *, dry_run: bool = False) -> Guard:
    """Connect to the robot in the profile's `[ros]` table, and return it disarmed.

    Close the robot, or use it in a `with` block. Raises `InputError` for a bad profile, and `RobotError` if the robot
    does not answer.
    """
    profile = profile if isinstance(profile, Profile) else load_profile(profile)
    wired_cameras(profile)
    require_extra()
    from surehand.bridges.ros.robot import RosRobot

    robot = RosRobot(profile)
    try:
        return Guard(robot, dry_run=dry_run)
    except BaseException:
        robot.close()
        raise
