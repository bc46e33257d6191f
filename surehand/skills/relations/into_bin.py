"""The bin as a destination: where to release a held object, and whether it arrived."""

import cv2
import numpy as np
from scipy.spatial import KDTree

from surehand.perception.belief.belief import Belief
from surehand.perception.belief.contact import Held
from surehand.perception.geometry.appearance import color_features, share_among
from surehand.perception.geometry.cloud import POINT_SPACING, Cloud, quantile
from surehand.perception.geometry.depth import clean, pixels_of
from surehand.perception.geometry.foreground import MIN_DETECTABLE_HEIGHT, MIN_FOREGROUND_HEIGHT
from surehand.perception.geometry.resolution import thinned
from surehand.robot.frame import Frame
from surehand.robot.poses import UP, Array, from_rotation, grasp_rotation
from surehand.robot.protocol import Robot
from surehand.robot.skin import thin
from surehand.skills.motion.close_looks import back_to_depth_range
from surehand.skills.motion.planner import back_out, follow
from surehand.skills.relations.place_plan import PlacePlan, descent
from surehand.skills.situation import Situation

RELEASE_HEIGHTS = (0.004, 0.025, 0.05, 0.09)  # metres of the payload's lowest point above the table, tried in turn
MIN_TOOL_HEIGHT = 0.02  # metres by which the tool stays above the release height, however flat the object is
MAX_SPOTS = 3  # release spots tried in a bin that already holds something
MIN_DEPTH = 0.12  # metres from the camera; nearer readings may be the fingers
MIN_CONFIRMING_AREA = 1e-4  # square metres of new surface in the object's colours that confirm a delivery
BIN_SPACING = 0.01  # metres between the points that the belief keeps of the bin's contents


def placement(situation: Situation, held: Held) -> PlacePlan | None:
    """Return a clear plan to release the held object in the bin, as low as possible, or None."""
    planner, bin_ = situation.planner.using(opening=held.opening), situation.profile.bin
    arm, payload = planner.arm, planner.payload
    assert payload is not None
    closing = arm.tool_pose(situation.joints)[:3, 1]
    current_yaw = np.arctan2(closing[1], closing[0]) + np.arctan2(*bin_.center[1::-1])
    for spot in _bin_spots(situation):
        for drop in RELEASE_HEIGHTS:
            # Align the hand with the bin's walls, which leaves it most room. Try the smallest wrist turn first.
            for yaw in sorted(np.arange(4) * np.pi / 2, key=lambda yaw: -np.cos(yaw - current_yaw)):
                rotation = grasp_rotation(yaw, 0.0)
                carried = payload[:, :3] @ rotation.T
                lowest = min((carried[:, 2] - payload[:, 3]).min(), -MIN_TOOL_HEIGHT)
                middle = (carried.min(axis=0) + carried.max(axis=0))[:2] / 2
                if plan := descent(situation, planner, from_rotation(rotation, (*(spot - middle), drop - lowest))):
                    return PlacePlan(*plan, np.zeros(3))
    return None


def achieved(robot: Robot, situation: Situation, held: Held, joints: Array) -> bool:
    """Take a frame, and return whether it shows the released object in the bin.

    The arm starts at `joints`, and first backs away if the object would be within the camera's near limit.
    """
    bin_, arm = situation.profile.bin, situation.arm
    contents = np.append(bin_.center[:2], bin_.low[2] + held.shape.top - held.base)[None]
    empty_handed = situation.planner.using(opening=held.opening, payload=None)
    if (rise := back_to_depth_range(empty_handed, joints, contents)) and not follow(robot, arm, [rise]):
        back_out(robot, arm, rise)
    return _shows_in_bin(robot.capture(), held, situation.belief)


def _shows_in_bin(frame: Frame, held: Held, belief: Belief) -> bool:
    """Return whether the bin holds something new that could be the released object, and record its contents.

    The object may stick out above the rim.
    """
    frame, cloud, bin_ = thinned(frame), held.track.cloud, belief.profile.bin
    surface, height = clean(frame), held.shape.top - held.base
    low = np.add(bin_.low, (MIN_FOREGROUND_HEIGHT, MIN_FOREGROUND_HEIGHT, 0))
    high = np.append(np.subtract(bin_.high[:2], MIN_FOREGROUND_HEIGHT), max(bin_.high[2], height + held.shape.diameter))
    inside = surface.reliable & (surface.depth > MIN_DEPTH) & (cv2.inRange(surface.points, low - UP, high) > 0)
    seen = Cloud(pixels_of(surface.points, inside).astype(float), color_features(pixels_of(frame.rgb, inside)))
    if not len(seen.points):
        return False
    # Measure heights from the floor as this frame shows it, since the camera's pose error can hide a flat object.
    floor = min(quantile(seen.points[:, 2], 0.3), bin_.low[2] + MIN_FOREGROUND_HEIGHT / 2)
    seen = seen.only(seen.points[:, 2] > floor + np.clip(0.6 * height, MIN_DETECTABLE_HEIGHT, MIN_FOREGROUND_HEIGHT))
    earlier_contents = belief.in_bin
    belief.saw_in_bin(thin(seen.points, BIN_SPACING))
    if len(earlier_contents) and len(seen.points):
        seen = seen.only(KDTree(earlier_contents).query(seen.points)[0] > BIN_SPACING)
    if not len(seen.points):
        return False
    seen = Cloud.union([seen])
    # A printed object may have landed with an unseen side up, so enough new surface of any colour also confirms it.
    footprint = cv2.contourArea(held.shape.footprint.astype(np.float32))
    matching, total = POINT_SPACING**2 * np.array([share_among(cloud.colors, seen.colors), 1]) * len(seen.points)
    return bool(matching > min(MIN_CONFIRMING_AREA, footprint / 4) or (cloud.printed and total > footprint / 4))


def _bin_spots(situation: Situation) -> list[Array]:
    """Return the (x, y) spots at which to try a release: the bin's centre, or those furthest from its contents."""
    bin_, taken = situation.profile.bin, situation.belief.in_bin[:, :2]
    if not len(taken):
        return [bin_.center[:2]]
    spots = bin_.center[:2] + np.array([(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)]) * bin_.size[:2] / 4
    return sorted(spots, key=lambda spot: -np.linalg.norm(taken - spot, axis=1).min())[:MAX_SPOTS]
