"""The four uncertainty maps: voxel grids in [0, 1] that show where knowledge is missing."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from surehand.forking import SharedOnFork
from surehand.perception.analysis.grasp_ranking import Candidate, affordance
from surehand.perception.analysis.matching import Match
from surehand.perception.belief.occupancy import Space
from surehand.perception.belief.tracks import Track
from surehand.perception.belief.voxels import OCCUPIED, VOXEL, Grid, Voxels
from surehand.perception.view import View
from surehand.robot.poses import Array, lengths

NAMES = ("occlusion", "identity", "depth", "grasp")
HOLE_RELEVANCE = 0.02  # low, because depth holes fill hundreds of voxels and a target's surface a few dozen
_NO_SIDES = (np.empty((0, 3)), np.empty((0, 3)), np.empty(0))
HAND_ROOM = 0.11  # metres from an object's top within which unseen space can obstruct the hand


@dataclass(frozen=True, eq=False)
class Maps(SharedOnFork):
    """The uncertainty maps and related grids. Each has the shape (X, Y, Z) of `grid`."""

    grid: Grid
    occlusion: Array
    """Unseen places that could hold the target."""
    identity: Array
    """Surfaces of objects that may or may not fit the words."""
    depth: Array
    """Surfaces with unreliable depth, and space whose rays returned no depth."""
    grasp: Array
    """The likely target's surface where it has no good grasp, and unseen space that the hand or the delivery needs."""
    affordance: Array
    """The quality of the best grasp near each point of the likely target. This is not an uncertainty map."""
    relevance: Array
    """How much each voxel's depth matters to the instruction."""
    unseen_sides: tuple[Array, Array, Array]
    """The points where a label could be, with their normals and weights. Only a view that faces them shows them."""

    def images(self, view: View) -> dict[str, Array]:
        """Return the four maps and the affordance as (H, W) images in [0, 1], aligned with the view's frame."""
        images = {}
        cells = self.grid.cells(view.surface.points[view.foreground])
        for name in (*NAMES, "affordance"):
            images[name] = np.zeros(view.labels.shape, np.float32)
            images[name][view.foreground] = getattr(self, name).take(cells)
        images["depth"][~view.surface.reliable] = 1
        images["occlusion"] = self._splat(self.occlusion, view)
        images["grasp"] = np.maximum(images["grasp"], self._splat(self.grasp, view))
        return images

    def _splat(self, values: Array, view: View) -> Array:
        """Return the largest value along each pixel's ray, ignoring occlusion."""
        image: Array = np.zeros(view.labels.shape, np.float32)
        pixels, depth = view.frame.project(self.grid.centers[values > 0])
        columns, rows = np.rint(pixels).astype(int).T
        shown = (depth > 0) & (columns >= 0) & (columns < image.shape[1]) & (rows >= 0) & (rows < image.shape[0])
        if not shown.any():
            return image
        np.maximum.at(image, (rows[shown], columns[shown]), values[values > 0][shown])
        side = int(1.3 * VOXEL * view.frame.K[0, 0] / np.median(depth[shown])) | 1
        return cv2.dilate(image, np.ones((side, side), np.uint8))


def uncertainty_maps(
    space: Space,
    voxels: Voxels,
    matches: Sequence[Match],
    target: Track | None,
    found: Sequence[Candidate],
    hiding: Array,
) -> Maps:
    """Build the maps. `found` holds the ranked grasps on `target`, the most likely object.

    `hiding` becomes the occlusion map.
    """
    grid, centers = space.grid, space.grid.centers.reshape(-1, 3)
    identity, depth, grasp, afford, relevance = (np.zeros(grid.shape, np.float32) for _ in range(5))
    surface, holes = np.flatnonzero(space.state == OCCUPIED), np.flatnonzero(space.holes)
    owners = space.owner.take(surface)
    for match in matches:
        own = surface[owners == match.track.id]
        identity.put(own, max(match.doubt, match.score * match.unseen_share))
        relevance.put(own, max(match.fit, 1e-6))
        if match.track is target:
            afford.put(own, affordance(centers[own], found))
            grasp.put(own, match.fit * (1 - afford.take(own)))
            near = np.flatnonzero(space.unknown & (grid.axes[2] > target.cloud.top - 0.04))
            top = np.append(target.cloud.center[:2], target.cloud.top)
            needed = np.maximum(1 - lengths(centers.take(near, axis=0) - top) / HAND_ROOM, 0)
            grasp.put(near, match.fit * needed * (1 - (found[0].quality if found else 0)))
    sides = [(*m.unseen_sides, np.full(len(m.unseen_sides[0]), m.score)) for m in matches if not m.eliminated]
    points, normals, weights = (np.concatenate(part) for part in zip(*sides, _NO_SIDES, strict=True))
    relevance.put(holes, HOLE_RELEVANCE)
    depth.put(holes, 1)
    depth.put(surface, voxels.depth_doubt.take(surface))
    return Maps(grid, hiding, identity, depth, grasp, afford, relevance, (points, normals, weights))
