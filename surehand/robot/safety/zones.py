"""The zones that a robot must stay out of, and a restricted profile whose plans keep the `[safety]` limits."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from surehand.robot.arm import Arm
from surehand.robot.poses import Array
from surehand.robot.profile import Profile
from surehand.robot.values import CACHED_ARMS, Box

PLANNED_SPEED_SHARE = 0.9  # plans stay below each speed limit, since peak speeds are estimated from few samples
PLANNED_GAP = 0.01  # metres that plans keep from a zone, since the planner checks fewer poses and allows light contact
MAX_PENETRATION = 0.003  # metres by which the robot may overlap a solid, since it works within millimetres of the table
HALF_SPACE_EXTENT = 4.9  # metres; a box that stands for a half-space ends here


@dataclass(frozen=True, eq=False)
class Zone:
    breach: str
    """Describes a robot inside the zone, as a phrase that follows "the arm is"."""
    box: Box
    solid: bool = False
    """The robot may touch a solid. Its bounding spheres must not even reach any other zone."""


def zones_of(profile: Profile) -> list[Zone]:
    table = Box(
        low=(-HALF_SPACE_EXTENT, -HALF_SPACE_EXTENT, -HALF_SPACE_EXTENT),
        high=(HALF_SPACE_EXTENT, HALF_SPACE_EXTENT, 0.0),
    )
    return [
        *_forbidden(profile),
        Zone("below the table top", table, solid=True),
        *(
            Zone(f"in a wall of the {name}", wall, solid=True)
            for name, container in profile.containers.items()
            for wall in container.walls()
        ),
        *(Zone(f"in fixture {number}", box, solid=True) for number, box in enumerate(profile.fixtures, 1)),
        *(Zone(f"in the camera {name!r}", camera.bounds, solid=True) for name, camera in profile.cameras.items()),
    ]


def first_breach(arm: Arm, poses: tuple[Array, Array], width: float, zones: list[Zone]) -> tuple[int, Zone] | None:
    """Return the index of the first pose at which any part is in a zone, and that zone; or None.

    `poses` is the result of `Arm.poses_along`.
    """
    found = []
    lows, highs = np.array([(zone.box.low, zone.box.high) for zone in zones]).reshape(-1, 2, 1, 3).swapaxes(0, 1)
    for skin, T in (*zip(arm.link_skins, poses[0], strict=True), (arm.gripper_skin(width), poses[1])):
        centres, radii, rotations, origins = skin[:, :3], skin[:, 3], T[:, :3, :3], T[:, :3, 3]
        columns = np.ascontiguousarray(centres.T)  # whose extremes are found much faster
        least, most = columns.min(axis=1), columns.max(axis=1)
        middle = rotations @ (most + least) / 2 + origins
        reach = np.abs(rotations) @ (most - least) / 2 + radii.max()
        overlaps = ((middle + reach > lows) & (middle - reach < highs)).all(axis=2)  # (zones, poses)
        for index in np.flatnonzero(overlaps.any(axis=1)):
            zone, near = zones[index], np.flatnonzero(overlaps[index])
            beyond = np.abs(rotations[near] @ centres.T + (origins[near] - zone.box.center)[..., None])
            beyond -= zone.box.size[:, None] / 2  # (poses, 3, spheres), negative inside
            inside = (
                beyond.max(axis=1) < -MAX_PENETRATION if zone.solid else (beyond.clip(0) ** 2).sum(axis=1) < radii**2
            )
            if inside.any():
                found.append((int(near[inside.any(axis=1).argmax()]), zone))
    return min(found, key=lambda breach: breach[0], default=None)


@lru_cache(maxsize=CACHED_ARMS)
def for_planning(profile: Profile) -> Profile:
    """Return the profile with its speeds lowered to its `[safety]` limits, and its zones added to the fixtures."""
    if (limits := profile.safety) is None:
        return profile
    motion, joints = profile.motion, profile.joints
    if limits.tool_speed is not None:
        speeds = {key: getattr(motion, key) for key in ("tool_speed", "approach_speed")}
        motion = motion.model_copy(
            update={key: min(v, PLANNED_SPEED_SHARE * limits.tool_speed) for key, v in speeds.items()}
        )
    if limits.joint_speed is not None:
        fastest = PLANNED_SPEED_SHARE * limits.joint_speed / motion.speed_fraction
        joints = tuple(joint.model_copy(update={"velocity": min(joint.velocity, fastest)}) for joint in joints)
    fixtures = dict.fromkeys([*profile.fixtures, *(_padded(zone.box) for zone in _forbidden(profile))])
    return profile.model_copy(update={"motion": motion, "joints": joints, "fixtures": tuple(fixtures)})


@lru_cache(maxsize=CACHED_ARMS)
def solids_in_workspace(profile: Profile) -> list[Box]:
    """Return the walls and fixtures that stand in the workspace, without the zones that `for_planning` adds."""
    zones = [_padded(zone.box) for zone in _forbidden(profile)]
    return [box for box in profile.solids if box.overlaps_from_above(profile.workspace) and box not in zones]


def _forbidden(profile: Profile) -> Iterator[Zone]:
    if (limits := profile.safety) is None:
        return
    for number, box in enumerate(limits.keep_out, 1):
        yield Zone(f"in keep-out box {number}", box)
    for axis, name in enumerate("xyz" if limits.envelope else ""):
        assert limits.envelope is not None
        low, high = limits.envelope.low[axis], limits.envelope.high[axis]
        for side, span in (
            (f"{name} < {low:g}", (-HALF_SPACE_EXTENT, low)),
            (f"{name} > {high:g}", (high, HALF_SPACE_EXTENT)),
        ):
            if span[0] < span[1] and not (name == "z" and span[1] <= 0):  # the table is a floor already
                corners = np.array([[-HALF_SPACE_EXTENT] * 3, [HALF_SPACE_EXTENT] * 3])
                corners[:, axis] = span
                yield Zone(f"outside the envelope ({side})", Box(low=tuple(corners[0]), high=tuple(corners[1])))


def _padded(box: Box) -> Box:
    low, high = np.clip([np.subtract(box.low, PLANNED_GAP), np.add(box.high, PLANNED_GAP)], -4.999, 4.999)
    return Box(low=tuple(low), high=tuple(high))
