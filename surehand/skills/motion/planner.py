"""Plans joint paths that keep the arm, hand, camera and payload out of all space that is or may be occupied."""

import itertools
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np

from surehand.forking import SharedOnFork
from surehand.perception.belief.clearance import MAX_CLEARANCE, Clearance
from surehand.perception.belief.sphere_tree import SphereTree, tree_of
from surehand.perception.geometry.cloud import Cloud
from surehand.robot.arm import LIMIT_MARGIN, Arm
from surehand.robot.poses import UP, Array, invert, shifted, transform, yawed
from surehand.robot.protocol import Robot
from surehand.robot.skin import spheres
from surehand.robot.trajectory import PEAK_TO_MEAN, Trajectory, curve, time_scaled
from surehand.robot.values import CACHED_ARMS
from surehand.skills.motion import rrt
from surehand.skills.motion.postures import MIN_SAVING, move_seconds

TRANSIT_MARGIN = 0.008  # metres of clearance at full speed, beyond the collision spheres
CLEARANCE_TOLERANCE = 0.002  # metres by which a leg's clearance may fall below the clearance at its ends
RANGE_MARGIN = 0.005  # radians that a leg keeps from the end of each joint's range
JOINT_STEP = 0.025  # radians between collision checks
REFERENCE_SPAN = 1.1  # metres; for an arm with a longer span, `JOINT_STEP` shrinks in proportion
LINE_STEP = 0.025  # metres between the inverse-kinematics solutions along a straight line
MAX_JOINT_JUMP = 0.5  # radians; a larger step between those solutions means that the arm flipped
PAYLOAD_RADIUS = 0.008  # metres; the radius of the spheres around a held object
SEARCH_MARGIN = 0.012  # metres of clearance on a searched polyline, which leaves room for smoothing it
MARGIN_PER_RADIAN = 0.02  # metres by which the clearance must grow with each radian from an end that has less
WAYPOINT_SPACINGS = (0.2, 0.08)  # radians between the waypoints of a searched path; the smoother choice is first
# A searched path skims obstacles, so its final check uses this share of `JOINT_STEP`.
FINE_STEP_SHARE = 0.25
ARCH_RISES = (0.05, 0.1, 0.16)  # metres by which an arch rises above the direct path
# The shares of that rise at evenly spaced points: an arch may rise early, fall late, or do both.
ARCH_SHAPES = ((0.9, 1.0, 0.8, 0.45), (0.45, 0.8, 1.0, 0.9), (0.9, 1.0, 1.0, 0.9))
SEARCH_ATTEMPTS = 3  # searches made if smoothing spoils the path; each checks more finely than the last


@dataclass(frozen=True, eq=False)
class Leg(SharedOnFork):
    """One motion from rest to rest."""

    waypoints: Array
    """Joint positions (M, n), which `curve` joins smoothly."""
    careful: bool = False
    """Whether to move at the profile's approach speed, as is needed near objects."""

    @property
    def end(self) -> Array:
        return self.waypoints[-1]

    def reversed(self) -> "Leg":
        return Leg(self.waypoints[::-1], self.careful)

    def timed(self, arm: Arm, pace: float = 1.0) -> Trajectory:
        """Return the leg as a trajectory, at the share `pace` of the allowed tool speed."""
        return _timed(self, arm, pace)

    def seconds(self, arm: Arm) -> float:
        return self.timed(arm).duration


@lru_cache(maxsize=32)
def _timed(leg: Leg, arm: Arm, pace: float) -> Trajectory:
    """A leg is timed when it is chosen, when its option is priced and when it is run, so the result is cached."""
    motion, steps = arm.profile.motion, max(12, 2 * (len(leg.waypoints) - 1))
    tool = arm.tool_positions(curve(leg.waypoints, np.linspace(0, 1, steps + 1)))
    fastest = PEAK_TO_MEAN * steps * np.linalg.norm(np.diff(tool, axis=0), axis=1).max()
    speed = motion.approach_speed if leg.careful else motion.tool_speed
    return time_scaled(leg.waypoints, arm.profile, fastest / pace / speed)


@dataclass(frozen=True, eq=False)
class Planner(SharedOnFork):
    arm: Arm
    clearance: Clearance
    opening: float
    payload: Array | None = None
    """The held object as spheres (N, 4) in the tool frame."""
    slack: float = 0.0
    """Metres by which the gripper may overlap voxels, for motions that are meant to brush a neighbour."""

    def using(self, **changes: object) -> "Planner":
        return replace(self, **changes)  # type: ignore[arg-type]

    def gaps(self, path: Array, enough: float = MAX_CLEARANCE) -> Array:
        """Return the smallest clearance of the robot and its payload at each configuration (K, n), up to `enough`."""
        links, tool = self.arm.poses_along(path)
        fingers, hand, link_skins = _skins(self.arm, self.opening)
        gaps = self.clearance.of(fingers, tool, enough=enough - self.slack)
        if self.payload is not None:
            gaps = self.clearance.of(self.payload, tool, enough=gaps)
        gaps = self.clearance.of(hand, tool, enough=gaps) + self.slack
        for skin, poses in zip(link_skins, links, strict=True):
            gaps = self.clearance.of(skin, poses, enough=gaps)
        return gaps

    def is_clear(self, leg: Leg, margin: float = 0.0, step_share: float = 1.0) -> bool:
        """Whether the leg stays within the joint ranges, avoids self-collision and keeps `margin` of clearance.

        If an end of the leg has less clearance than `margin`, the leg needs only about as much as that end.
        """
        travel = np.abs(np.diff(leg.waypoints, axis=0)).max(axis=1).max() * (len(leg.waypoints) - 1)
        step = step_share * self._joint_step
        path = curve(leg.waypoints, np.linspace(0, 1, max(4, int(travel / step) + 2)))
        low, high = _ranges(self.arm)
        if ((path < low) | (path > high)).any():
            return False
        gaps = self.gaps(path, enough=margin + 2 * CLEARANCE_TOLERANCE)
        if gaps.min() <= max(0.0, min(margin, gaps[0] - CLEARANCE_TOLERANCE, gaps[-1] - CLEARANCE_TOLERANCE)):
            return False
        return not any(self.arm.touches_itself(joints) for joints in path[::-3])

    def transit(self, start: Array, goal: Array) -> Leg | None:
        """Return a collision-free leg between two configurations, or None. A cheap detour is preferred to a search."""
        return self.detour(start, goal) or self.search(start, goal)

    def transit_to_any(self, start: Array, goals: Sequence[Array]) -> Leg | None:
        """Return the quickest `detour` to one of the `goals`. If there is none, search for a path to the last goal."""
        best: Leg | None = None
        for goal in goals:
            limit = np.inf if best is None else best.seconds(self.arm) - MIN_SAVING
            if best is None or move_seconds(self.arm, start, goal) < limit:
                leg = self.detour(start, goal)
                best = leg if leg and (best is None or leg.seconds(self.arm) < limit) else best
        return best or (self.search(start, goals[-1]) if goals else None)

    def detour(self, start: Array, goal: Array) -> Leg | None:
        """Return the direct leg if it is collision-free, or else a quick one among a fixed list of detours, or None."""
        if self.is_clear(direct := Leg(np.array([start, goal])), TRANSIT_MARGIN):
            return direct
        if self.gaps(direct.waypoints, enough=CLEARANCE_TOLERANCE).min() <= 0:
            return None
        legs = (Leg(np.array([start, *vias, goal])) for vias in self._detours(start, goal))
        if (leg := next((leg for leg in legs if self.is_clear(leg, TRANSIT_MARGIN)), None)) is None:
            return None
        # Waypoints that are unevenly spaced make the spline swing out and slow down, so smooth arches are tried too.
        limit = leg.seconds(self.arm) - MIN_SAVING
        quicker = (arch for arch in self._arches(start, goal) if arch.seconds(self.arm) < limit)
        return next((arch for arch in quicker if self.is_clear(arch, TRANSIT_MARGIN)), leg)

    def search(self, start: Array, goal: Array) -> Leg | None:
        """Return a collision-free leg found by RRT-Connect, or None. Equal arguments give the same leg."""
        ends = np.array([start, goal])
        if self.gaps(ends, enough=CLEARANCE_TOLERANCE).min() <= 0 or any(map(self.arm.touches_itself, ends)):
            return None
        rng = np.random.default_rng(zlib.crc32(np.rint(1000 * ends).astype("<i4").tobytes()))
        for attempt in range(SEARCH_ATTEMPTS):
            is_free = self.edge_check(start, goal, step_share=0.5**attempt)
            if (path := rrt.connect(start, goal, self.joint_limits, is_free, rng)) is None:
                return None
            if leg := self.smoothed(rrt.shortened(path, is_free, rng), is_free):
                return leg
        return None

    def smoothed(self, path: Array, is_free: rrt.IsFree) -> Leg | None:
        """Return a leg along a polyline, or None if the smooth curve that the arm would follow is not clear."""
        path = rrt.rounded(path, is_free)
        legs = (Leg(rrt.resampled(path, spacing)) for spacing in WAYPOINT_SPACINGS)
        return next((leg for leg in legs if self.is_clear(leg, TRANSIT_MARGIN, FINE_STEP_SHARE)), None)

    def edge_check(self, start: Array, goal: Array, step_share: float = 1.0) -> rrt.IsFree:
        """Return a search's collision check. It needs `SEARCH_MARGIN` of clearance, or less near an end with less."""
        ends, step = np.array([start, goal]), step_share * self._joint_step
        at_ends = np.maximum(self.gaps(ends) - CLEARANCE_TOLERANCE / 2, 0)

        def is_free(corners: Array) -> bool:
            path = rrt.resampled(corners, step) if len(corners) > 2 else _between(corners[0], corners[1], step)
            away = np.abs(path[:, None] - ends).max(axis=2)
            needed = np.minimum((at_ends + MARGIN_PER_RADIAN * away).min(axis=1), SEARCH_MARGIN)
            clear = (self.gaps(path, enough=SEARCH_MARGIN + CLEARANCE_TOLERANCE) > needed).all()
            return bool(clear) and not any(self.arm.touches_itself(joints) for joints in path[::-3])

        return is_free

    @property
    def joint_limits(self) -> Array:
        """The joint ranges (n, 2) that a search may use."""
        return self.arm.profile.per_joint("range") + np.array([LIMIT_MARGIN, -LIMIT_MARGIN])

    @property
    def _joint_step(self) -> float:
        return JOINT_STEP * min(1.0, REFERENCE_SPAN / self.arm.span)

    def line(self, start: Array, offset: Array, careful: bool = True) -> Leg | None:
        """Return a collision-free leg that moves the tool straight along `offset` without turning it, or None."""
        T_start, waypoints = self.arm.tool_pose(start), [start]
        steps = max(1, int(np.ceil(np.linalg.norm(offset) / LINE_STEP)))
        for step in range(1, steps + 1):
            joints = self.arm.solve(shifted(T_start, offset * step / steps), waypoints[-1])
            if joints is None or np.abs(joints - waypoints[-1]).max() > MAX_JOINT_JUMP:
                return None
            waypoints.append(joints)
        leg = Leg(np.array(waypoints), careful)
        return leg if self.is_clear(leg) else None

    def _detours(self, start: Array, goal: Array) -> Iterator[list[Array]]:
        """Yield lists of via points to try, if the direct path is blocked."""
        home = self.arm.profile.home
        for rise in (0.08, 0.2):
            middle, first, last = (self._raised(joints, rise) for joints in ((start + goal) / 2, start, goal))
            for vias in ([middle], [first], [last], [first, last], [first, middle, last], [first, home, last]):
                if all(via is not None for via in vias):
                    yield [via for via in vias if via is not None]
        yield [home]
        T_start = self.arm.tool_pose(start)  # from under an overhang, the only way out is backwards
        if (behind := self.arm.solve(shifted(T_start, -0.09 * T_start[:3, 2]), start)) is not None:
            yield from ([behind, via] for via in (self._raised(behind, 0.12), home) if via is not None)

    def _arches(self, start: Array, goal: Array) -> Iterator[Leg]:
        """Yield legs that follow the direct path with the tool raised above it, lowest first."""
        for rise, shares in itertools.product(ARCH_RISES, ARCH_SHAPES):
            direct = np.linspace(start, goal, len(shares) + 2)[1:-1]
            vias = [self._raised(joints, share * rise) for joints, share in zip(direct, shares, strict=True)]
            if all(via is not None for via in vias):
                yield Leg(np.array([start, *vias, goal]))

    def _raised(self, joints: Array, rise: float) -> Array | None:
        return self.arm.solve(shifted(self.arm.tool_pose(joints), rise * UP), joints)


def _between(start: Array, end: Array, step: float) -> Array:
    """Return configurations on a straight segment, such that no joint turns more than `step` from one to the next."""
    return curve(np.array([start, end]), np.linspace(0, 1, int(np.abs(end - start).max() / step) + 2))


@lru_cache(maxsize=CACHED_ARMS)
def _ranges(arm: Arm) -> Array:
    """Return the least and the greatest angle (2, n) that a leg may give each joint."""
    return (arm.profile.per_joint("range") + np.array([RANGE_MARGIN, -RANGE_MARGIN])).T


@lru_cache(maxsize=16)
def _skins(arm: Arm, opening: float) -> tuple[SphereTree, SphereTree, list[SphereTree]]:
    """Return the skins, which are sets of collision spheres, of the fingers, the hand and each link."""
    return SphereTree(arm.finger_skin(opening)), tree_of(arm.hand_skin), [tree_of(skin) for skin in arm.link_skins]


def payload_of(cloud: Cloud, base: float, T_base_grasp: Array, shrink: float = 0.0) -> Array:
    """Return spheres, in the tool frame, around the prism that an object is assumed to fill above height `base`.

    With `shrink`, return points of zero radius that far inside the prism, so that the object can slide past neighbours
    that it already touches.
    """
    corners = cloud.footprint
    along = np.linspace(0, 1, 4, endpoint=False)[:, None, None]
    ring = (corners + along * (np.roll(corners, -1, axis=0) - corners)).reshape(-1, 2)
    # Shrink along the object's own axes. Shrinking towards the centre would barely narrow a long object's ends.
    if shrink:
        middle, sides, degrees = cv2.minAreaRect(corners.astype(np.float32))
        axes = yawed((0, 0, 0), np.radians(degrees))[:2, :2]
        kept = np.maximum(1 - 2 * shrink / np.maximum(sides, 1e-6), 0)
        ring = middle + (ring - middle) @ axes * kept @ axes.T
    bottom = min(base + 1.5 * shrink, cloud.top)
    heights = np.linspace(bottom, cloud.top, int((cloud.top - bottom) / 0.015) + 2)
    points = np.column_stack([np.tile(ring, (len(heights), 1)), heights.repeat(len(ring))])
    return spheres(transform(invert(T_base_grasp), points), 0.0 if shrink else PAYLOAD_RADIUS)


def follow(robot: Robot, arm: Arm, legs: Sequence[Leg], max_force: float | None = None, pace: float = 1.0) -> bool:
    """Run the legs in order, at the share `pace` of the tool's speed. Return False if a contact stops any leg."""
    limit = max_force or arm.profile.motion.contact_force
    return all(robot.follow(leg.timed(arm, pace), limit) for leg in legs)


def back_out(robot: Robot, arm: Arm, leg: Leg, careful: bool = True) -> None:
    """Retrace a leg to its start from wherever the arm stopped on it."""
    progress = np.linspace(0, 1, max(40, 8 * len(leg.waypoints)))
    here, path = robot.state().joints, curve(leg.waypoints, progress)
    reached = progress[np.abs(path - here).max(axis=1).argmin()]
    way_back = curve(leg.waypoints, np.linspace(reached, 0, max(6, int(reached * len(leg.waypoints)))))
    way_back[0] = here
    # The force limit is raised, because leaving a contact changes the force as much as making the contact did.
    follow(robot, arm, [Leg(way_back, careful)], 5 * arm.profile.motion.contact_force)


def seconds(arm: Arm, legs: Sequence[Leg]) -> float:
    return sum(leg.seconds(arm) for leg in legs)
