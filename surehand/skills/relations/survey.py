"""Measures the heights at a site: from the belief, and from frames taken for the purpose."""

from dataclasses import replace

import cv2
import numpy as np

from surehand.perception.belief.belief import Belief
from surehand.perception.belief.height_map import CELL, UNBOUNDED, HeightMap
from surehand.perception.belief.tracks import Track
from surehand.perception.belief.voxels import VOXEL
from surehand.perception.geometry.appearance import color_features
from surehand.perception.geometry.cloud import Cloud, quantile
from surehand.perception.geometry.depth import clean, nearest_pixels, pixels_of
from surehand.perception.geometry.foreground import MIN_DETECTABLE_HEIGHT, MIN_FOREGROUND_HEIGHT
from surehand.perception.geometry.outline import depth_inside
from surehand.perception.view import Glance, glance
from surehand.robot.arm import Arm
from surehand.robot.frame import Frame
from surehand.robot.poses import UP, Array, shifted
from surehand.robot.profile import Profile
from surehand.robot.values import Box
from surehand.skills.relations.site import Site

HAND_REACH = 0.2  # metres around a site that its map covers, since the hand may be there
VOXEL_SLACK = 2 * VOXEL  # metres by which the blocked voxels may stand above the seen top of an object
SHAPE_ERROR = 0.05  # metres by which the held object may be wider than it was seen to be
FLOOR_QUANTILE = 0.3  # the share of a container's readings that are taken to lie on or below its floor
MIN_FLOOR_POINTS = 100  # needed to measure the floor's height


def known_heights(belief: Belief, site: Site, without: Track | None = None) -> HeightMap:
    """Return what the belief knows of the heights around a site, as if the object `without` had been lifted."""
    profile = belief.profile
    heights = HeightMap.bare(site.outline.min(axis=0) - HAND_REACH, site.outline.max(axis=0) + HAND_REACH)
    least, most = heights.least.copy(), heights.most.copy()
    for name, box in profile.containers.items():
        cells = heights.under(box)
        if (stored := belief.contents.get(name)) is not None:
            index = stored.cells(heights.centers[cells].reshape(-1, 2))[0]
            least[cells], most[cells] = (
                bound[index].reshape(least[cells].shape) for bound in (stored.least, stored.most)
            )
        elif name == site.container:
            most[cells] = UNBOUNDED
    cells = heights.under(profile.workspace)
    if least[cells].size:
        inside = _in_workspace(belief, heights, without)
        least[cells], most[cells] = inside.least[cells], inside.most[cells]
    return replace(heights, least=least, most=most).with_solids(_solids(profile))


def _in_workspace(belief: Belief, heights: HeightMap, without: Track | None) -> HeightMap:
    """Return the map with the tracks' seen tops as lower bounds, and the blocked voxels as upper bounds."""
    space = belief.space()
    points = [track.cloud.points for track in belief.tracks.values() if track is not without]
    least = np.maximum(heights.tops_of(np.concatenate([np.empty((0, 3)), *points])), 0)
    # A distant surface's points are further apart than the cells.
    least = cv2.morphologyEx(least, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    blocked = space.blocked if without is None else space.blocked & ~space.own(without)
    skyline = (blocked * np.arange(1, blocked.shape[2] + 1, dtype=np.int16)).max(axis=2) * np.float32(VOXEL)
    columns = ((heights.centers - space.grid.origin[:2]) // VOXEL).astype(int)
    most = skyline[tuple(np.moveaxis(np.clip(columns, 0, np.subtract(skyline.shape, 1)), -1, 0))]
    return replace(
        heights, least=least, most=np.where(most < least + np.where(least > 0, VOXEL_SLACK, CELL), least, most)
    )


def _solids(profile: Profile) -> list[Box]:
    """Return the cell's walls, floors and fixtures. What hangs above the workspace is left to the planner."""
    return [*profile.walls, *(box for box in profile.fixtures if box.low[2] < profile.workspace.high[2])]


class Sighted:
    """One frame of a site, levelled, with its reliable readings."""

    def __init__(self, frame: Frame, arm: Arm, site: Site, carried: Array | None = None) -> None:
        """Readings around the points `carried` (N, 3) are left out, since they are the held object."""
        self.frame, self._site, self._profile = frame, site, arm.profile
        levelled = glance(frame, arm).frame
        if site.floor > 0:  # a raised floor can pass for the table, and spoil the levelling
            levelled = replace(levelled, T_base_camera=frame.T_base_camera)
        working = Glance(levelled).working
        surface = clean(working)
        x, y, z = np.moveaxis(surface.points, 2, 0)
        (x0, y0), (x1, y1) = site.outline.min(axis=0) - HAND_REACH, site.outline.max(axis=0) + HAND_REACH
        kept = surface.reliable & (x > x0) & (x < x1) & (y > y0) & (y < y1)
        if carried is not None:
            (x0, y0), (x1, y1) = carried[:, :2].min(axis=0) - SHAPE_ERROR, carried[:, :2].max(axis=0) + SHAPE_ERROR
            kept &= (z < carried[:, 2].min() - SHAPE_ERROR / 2) | (x < x0) | (x > x1) | (y < y0) | (y > y1)
        points, error = pixels_of(surface.points, kept).astype(float), 0.0
        # Measure heights from the floor as this frame shows it, since the camera's pose error can hide a flat object.
        if site.container is not None:
            rises = points[depth_inside(site.outline, points[:, :2]) > 2 * CELL, 2] - site.floor
            rises = rises[np.abs(rises) < MIN_FOREGROUND_HEIGHT]
            error = quantile(rises, FLOOR_QUANTILE) if len(rises) > MIN_FLOOR_POINTS else 0.0
            error = error if site.floor > 0 else min(error, MIN_FOREGROUND_HEIGHT / 2)
        self.glance = Glance(replace(levelled, T_base_camera=shifted(levelled.T_base_camera, -error * UP)))
        self.points, self._rgb = points - error * UP, pixels_of(working.rgb, kept)

    def into(self, heights: HeightMap) -> HeightMap:
        """Return the map, updated with this frame."""
        points = self.points.copy()
        for floor in {0.0, self._site.floor}:
            points[np.abs(points[:, 2] - floor) < MIN_DETECTABLE_HEIGHT, 2] = floor
        return heights.updated(self.glance, points).with_solids(_solids(self._profile))

    def shows(self, points: Array) -> bool:
        """Whether most of the points (N, 3) are in view, with nothing in front of them."""
        frame = self.glance.working
        pixels, depth, shown = nearest_pixels(points, frame)
        return bool(np.mean(shown & (frame.depth.take(pixels) > depth - SHAPE_ERROR)) > 0.5)

    def cloud(self, kept: Array) -> Cloud:
        """Return the readings where the mask `kept` (N,) is true, with their colours."""
        return Cloud(self.points[kept], color_features(self._rgb[kept]))
