"""Analyses a resting mesh for the oracle: where the fingers can pinch it, and where it is flat."""

import itertools
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from surehand.robot.gripper import Gripper
from surehand.robot.poses import Array
from surehand.sim_envs.meshes.mesh import spread_directions
from surehand.sim_envs.scenes.mesh_file import MeshFile, mesh_part
from surehand.sim_envs.scenes.scene import SceneObject
from surehand.sim_envs.scenes.shapes import Quaternion, Size

SURFACE_SAMPLES = 4000  # about 3 mm apart on a hand-sized object
CONTACT_DISTANCE = 0.003  # metres; points this close to a plane or a finger touch it
# Between a finger and the face that it presses. A friction coefficient of 0.6 holds up to 31 degrees.
MAX_CONTACT_ANGLE = np.radians(25)
PINCH_DEPTHS = (0.018, 0.028)  # metres below the top at which the pads may close
# Metres from the centre of mass, at right angles to the closing direction.
PINCH_OFFSETS = (0.0, 0.012, -0.012, 0.024, -0.024, 0.036, -0.036)
# Metres beside the pads within which the object must also be narrow; otherwise a ball would be squeezed out.
PAD_SIDE_MARGIN = 0.01
CLOSING_DIRECTIONS = 12  # tried in half a circle
FLATNESS = 0.001  # metres by which the points of a flat face may differ in height
HOLLOW_PROBE_RADIUS = 0.015  # metres from a vessel's axis within which its floor is measured
TIP_CLEARANCE = 0.002  # metres between the fingertips and what the object stands on


@dataclass(frozen=True)
class Pinch:
    """A way to grip a mesh: the midpoint of the pads in the object's frame, and their closing direction as a yaw."""

    position: Size
    yaw: float
    width: float
    lever: float
    """Metres from the closing line to the centre of mass."""


@dataclass(frozen=True, eq=False)
class Surface:
    """Points spread evenly over a mesh, and their unit normals, in the object's frame."""

    points: Array
    normals: Array

    @cached_property
    def center(self) -> Array:
        return self.points.mean(axis=0)

    @cached_property
    def top(self) -> Array:
        return self.points[self.points[:, 2] > self.points[:, 2].max() - CONTACT_DISTANCE]

    @cached_property
    def bottom(self) -> Array:
        return self.points[self.points[:, 2] < self.points[:, 2].min() + CONTACT_DISTANCE]

    def level(self, top: bool) -> Array:
        """The points of a truly flat top or underside. For a round surface they span under two centimetres."""
        heights = self.points[:, 2] * (1 if top else -1)
        return self.points[heights > heights.max() - FLATNESS]

    @cached_property
    def hollow(self) -> tuple[Array, float, float]:
        """The centre of the top's outline, and the depth and the radius of any hollow below it."""
        middle = (self.top.min(axis=0) + self.top.max(axis=0)) / 2
        out, heights = np.linalg.norm(self.points[:, :2] - middle[:2], axis=1), self.points[:, 2]
        rim, floor = heights.max(), heights[out < HOLLOW_PROBE_RADIUS].max(initial=0.0)
        return middle[:2], float(rim - floor), float(out[heights >= (rim + floor) / 2].min())

    @cached_property
    def landmarks(self) -> Array:
        """About 30 points on all sides, just inside the surface. If none is visible, the object is all but hidden."""
        return self.center + 0.95 * (self._outermost(24) - self.center)

    @cached_property
    def sketch(self) -> Array:
        """A sparse outline, a tenth the size of the hull's. Distances from it may be a few millimetres too large."""
        return np.vstack([self._outermost(96), self.points[:100]])

    def _outermost(self, count: int) -> Array:
        directions = spread_directions(count) / np.ptp(self.points, axis=0)
        return self.points[np.argmax(self.points @ directions.T, axis=0)]


def surface_of(item: SceneObject) -> Surface:
    assert item.mesh is not None
    return _surface(item.mesh, item.own_size, item.orientation)


@lru_cache(maxsize=1024)
def _surface(source: MeshFile, size: Size, orientation: Quaternion | None) -> Surface:
    part = mesh_part(source, size, orientation)
    assert part.mesh is not None
    corners = part.mesh.vertices[part.mesh.faces] + part.center
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    areas, rng = np.linalg.norm(normals, axis=1), np.random.default_rng(0)
    faces = rng.choice(len(areas), SURFACE_SAMPLES, p=areas / areas.sum())
    points = np.einsum("nk,nkd->nd", rng.dirichlet(np.ones(3), SURFACE_SAMPLES), corners[faces])
    return Surface(points, normals[faces] / areas[faces, None])


@lru_cache(maxsize=1024)
def pinches(surface: Surface, gripper: Gripper, widest: float) -> tuple[Pinch, ...]:
    """For each closing direction, the pinch nearest to the centre of mass that is at most `widest` wide, if any."""
    found = (_pinch(surface, gripper, widest, turn * np.pi / CLOSING_DIRECTIONS) for turn in range(CLOSING_DIRECTIONS))
    return tuple(pinch for pinch in found if pinch)


def _pinch(surface: Surface, gripper: Gripper, widest: float, yaw: float) -> Pinch | None:
    closing, along = np.array([np.cos(yaw), np.sin(yaw), 0]), np.array([-np.sin(yaw), np.cos(yaw), 0])
    u, v, z = surface.points @ closing, (surface.points - surface.center) @ along, surface.points[:, 2]
    (half_width, half_height), lowest = np.divide(gripper.pad_size, 2), gripper.tip + TIP_CLEARANCE
    for offset, depth in itertools.product(PINCH_OFFSETS, PINCH_DEPTHS):
        strip = np.flatnonzero(np.abs(v - offset) < half_width)
        if not len(strip) or (top := z[strip].max()) < lowest:
            continue
        height = max(lowest, top - depth)
        between = strip[z[strip] > height - half_height]
        near, far = u[between].min(), u[between].max()
        around = (np.abs(v - offset) < half_width + PAD_SIDE_MARGIN) & (z > height - gripper.tip)
        if np.ptp(u[around]) > widest:
            continue
        sides = (between[np.abs(u[between] - end) < CONTACT_DISTANCE] for end in (near, far))
        if all(_square_to(surface.normals[side], closing) for side in sides):
            x, y, _ = (near + far) / 2 * closing + (surface.center @ along + offset) * along
            return Pinch((x, y, height), yaw, far - near, abs(offset))
    return None


def _square_to(normals: Array, closing: Array) -> bool:
    """Whether enough of the surface that a finger touches faces the finger. Either side of a thin wall counts."""
    return bool(np.mean(np.abs(normals @ closing) > np.cos(MAX_CONTACT_ANGLE)) > 0.3)
