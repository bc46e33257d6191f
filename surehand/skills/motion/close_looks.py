"""Views aimed at objects whose identity is in doubt, and how much of that doubt any view would settle."""

import itertools
from collections.abc import Sequence

import numpy as np

from surehand.perception.analysis.matching import Match
from surehand.perception.analysis.viewpoints import Viewpoint, reach_view
from surehand.perception.belief.occupancy import Space
from surehand.perception.belief.visibility import nearest_depth
from surehand.perception.geometry.cloud import Cloud
from surehand.perception.grounding.portrait import SHARP_SIDE, worth
from surehand.perception.view import View
from surehand.robot.arm import Arm
from surehand.robot.poses import UP, Array, lengths, unit
from surehand.skills.motion.planner import Leg, Planner

MOST_DOUBTFUL = 3  # objects that get views of their own
ELEVATIONS, AZIMUTHS = np.radians([35, 60]), np.arange(6) * np.pi / 3
FILL = 0.6  # share of the picture's height that an object should span
HAND_ROOM = 0.05  # metres between the fingertips and the object
PRISM_FILL = 0.6  # share of its upright prism's outline that an object covers
SAMPLES = 16  # points of an object whose lines of sight are tested
SAME_SIDE = np.cos(np.radians(45))  # a view this near to an earlier direction shows no new side
# A view helps only if it would be this share of all that is then known of the object. Two or three close ones use
# that up, and the robot then asks or hands over in place of looking on.
LEAST_HELP = 0.3


def close_views(arm: Arm, doubtful: Sequence[Cloud]) -> list[Viewpoint]:
    """Reachable poses round the most doubtful objects, as near as the camera and the hand allow."""
    camera, views = arm.profile.camera, []
    for cloud in doubtful[:MOST_DOUBTFUL]:
        radius = float(lengths(np.ptp(cloud.points, axis=0))) / 2
        nearest = radius + max(nearest_depth(camera), arm.finger_depth + HAND_ROOM)
        distance = max(nearest, 2 * radius * camera.focal_px / (FILL * camera.height))
        for rise, turn in itertools.product(ELEVATIONS, AZIMUTHS):
            direction = np.array([np.cos(turn) * np.cos(rise), np.sin(turn) * np.cos(rise), np.sin(rise)])
            views.append(reach_view(arm, (cloud.center + distance * direction).round(3), cloud.center.round(3)))
    return [view for view in views if view is not None]


def back_to_depth_range(planner: Planner, joints: Array, points: Array) -> Leg | None:
    """Plan a straight retreat from `joints` after which points (N, 3) lie beyond the camera's near limit.

    Return None if the points already do, or if no retreat is clear. A retreat that the arm cannot make in full is
    shortened, since the further part of the points may still be measured.
    """
    T = planner.arm.camera_pose(joints)
    shortfall = nearest_depth(planner.arm.profile.camera) - float(((points - T[:3, 3]) @ T[:3, 2]).min())
    if shortfall <= 0:
        return None
    offsets = (share * shortfall * direction for share in (1.0, 0.75, 0.5) for direction in (-T[:3, 2], UP))
    return next(filter(None, (planner.line(joints, offset, careful=False) for offset in offsets)), None)


def settled_share(space: Space, doubts: dict[Match, float], taken: Sequence[View], poses: Array) -> Array:
    """(V,) the share of the objects' `doubts` that a camera at each of `poses` (V, 4, 4) is expected to settle."""
    earlier = np.reshape([view.frame.T_base_camera for view in taken], (-1, 4, 4))
    settled = sum(
        (doubt * _help(space, match, earlier, poses) for match, doubt in doubts.items()), np.zeros(len(poses))
    )
    return settled / max(sum(doubts.values()), 1e-9)


def _help(space: Space, match: Match, earlier: Array, poses: Array) -> Array:
    """The views that help most are close, face a broad side, where print is, and come from a new direction.

    An earlier view counts for what it should have shown. If it showed less, the next one would do no better.
    """
    center, known = match.track.cloud.center, _expected_worth(space, match, earlier)
    repeated = (unit(poses[:, :3, 3] - center) @ unit(earlier[:, :3, 3] - center).T > SAME_SIDE) @ known
    expected = _expected_worth(space, match, poses)
    help_ = expected / (expected + max(known.sum(), sum(map(worth, match.track.sightings))) + repeated)
    return np.where(help_ < LEAST_HELP, 0.0, help_)


def _expected_worth(space: Space, match: Match, poses: Array) -> Array:
    """(V,) as `worth`: the object's pixels, less for what would be hidden or out of the picture."""
    cloud, focal = match.track.cloud, space.profile.camera.focal_px
    samples = cloud.points[np.linspace(0, len(cloud.points) - 1, SAMPLES).astype(int)]
    shown, offsets = (space.sight.depths(samples, poses) > 0).mean(axis=1), poses[:, :3, 3] - cloud.center
    pixels = PRISM_FILL * _areas(space, match, offsets) * np.square(focal / lengths(offsets))
    return np.minimum(pixels, SHARP_SIDE**2) * shown**3


def _areas(space: Space, match: Match, offsets: Array) -> Array:
    """(V,) square metres that the object's upright prism shows along each of the directions (V, 3)."""
    shape, (x, y, z) = space.shapes[match.track.id], unit(offsets).T
    height, corners = shape.top - space.base_of(match.track), shape.footprint
    across = np.ptp(corners @ np.array([-y, x]), axis=0)
    return np.maximum(across * height + shape.diameter * shape.breadth * np.abs(z), 1e-6)
