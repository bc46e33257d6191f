"""Opens the real robot that a profile describes, behind a guard, or checks it."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from surehand.bridges.ros.conventions import wired_cameras
from surehand.errors import InputError
from surehand.extras import require_extra
from surehand.robot.profile import Profile, load_profile
from surehand.robot.safety.guard import Guard

if TYPE_CHECKING:
    from surehand.bridges.remote.robot import RemoteRobot
    from surehand.bridges.ros.robot import RosRobot


def connect(profile: str | Path | Profile, *, dry_run: bool = False) -> Guard:
    """Connect to the robot in the profile's `[ros]` or `[remote]` table, and return it disarmed.

    Close the robot, or use it in a `with` block. Raises `InputError` for a bad profile, and `RobotError` if the robot
    does not answer.
    """
    robot = _open(profile if isinstance(profile, Profile) else load_profile(profile))
    try:
        return Guard(robot, dry_run=dry_run)
    except BaseException:
        robot.close()
        raise


def examine(profile: Profile) -> Iterator[tuple[str, bool, str]]:
    """Check the robot without moving it. Yield each check's name, whether it passed, and what it found."""
    require_extra(bridge := _bridge_of(profile))
    if bridge == "remote":
        from surehand.bridges.remote.checkup import examine_robot
    else:
        from surehand.bridges.ros.checkup import examine_robot
    return examine_robot(profile)


def _bridge_of(profile: Profile) -> str:
    """Return "ros" or "remote". Raises `InputError` unless the profile has exactly one of these tables."""
    if profile.ros is None and profile.remote is None:
        raise InputError(
            f"The profile {profile.name!r} has no [ros] table and no [remote] table, so it does not say how to reach "
            "the robot. Start from examples/panda_ros.toml (docs/ros.md) or examples/panda_remote.toml "
            "(docs/remote.md)."
        )
    if profile.ros is not None and profile.remote is not None:
        raise InputError(
            f"The profile {profile.name!r} has both a [ros] table and a [remote] table. Remove one. If it is "
            "inherited, write `ros = false` or `remote = false` above the first table."
        )
    return "ros" if profile.remote is None else "remote"


def _open(profile: Profile) -> "RosRobot | RemoteRobot":
    if _bridge_of(profile) == "remote":
        require_extra("remote")
        from surehand.bridges.remote.robot import RemoteRobot

        return RemoteRobot(profile)
    wired_cameras(profile)
    require_extra("ros")
    from surehand.bridges.ros.robot import RosRobot

    return RosRobot(profile)
