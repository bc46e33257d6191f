"""Works out the table, the containers and the fixtures that a team's profiles describe between them."""

import itertools

import numpy as np

from surehand.robot.base_pose import MAX_ERROR
from surehand.robot.poses import Array, look_at, transform, unit
from surehand.robot.profile import Box
from surehand.sim_envs.cell import BIN_COLOR, FIXTURE_COLOR, TABLE, Block, Cell
from surehand.sim_envs.chronicle import FILM_K
from surehand.sim_envs.team.scene import TeamScene

SAME_PLACE = 2 * MAX_ERROR  # metres by which two arms' accounts of one corner can differ
TABLE_MARGIN = 0.15  # metres of table beyond everything that stands on it
ARM_BOUNDS = Box(low=(-0.15, -0.15, 0.0), high=(0.15, 0.15, 0.75))  # roughly, an arm's pedestal and upper arm
FILM_ELEVATION = 0.75  # radians by which the film's camera looks down


def furnish(layout: TeamScene) -> Cell:
    """Return the cell. A container or a fixture that an earlier profile has at the same place is built only once."""
    blocks: list[Block] = []
    built: list[tuple[object, Array]] = []
    for profile, T_table_base in zip(layout.profiles, layout.bases, strict=True):
        earlier = built[:]
        containers = [(box, box.walls(), BIN_COLOR) for box in profile.containers.values()]
        for box, solids, color in (*containers, *((box, [box], FIXTURE_COLOR) for box in profile.fixtures)):
            corners = _corners(box, T_table_base)
            if not any(kind == color and _coincide(corners, other) for kind, other in earlier):
                built.append((color, corners))
                blocks += [Block(solid, color, T_table_base) for solid in solids]
    spots = _landmarks(layout)[:, :2]
    low = np.minimum(spots.min(axis=0) - TABLE_MARGIN, TABLE.low[:2])
    high = np.maximum(spots.max(axis=0) + TABLE_MARGIN, TABLE.high[:2])
    table = Box.model_construct(low=(*low, TABLE.low[2]), high=(*high, TABLE.high[2]))
    return Cell(layout.profiles, layout.bases, table, tuple(blocks))


def film_pose(layout: TeamScene) -> Array:
    """Return the `T_table_camera` that has every arm, workspace and container in view, from a side with no arm."""
    points = _landmarks(layout)
    center = (points.min(axis=0) + points.max(axis=0)) / 2 * (1, 1, 0.5)
    bearings = np.sort([np.arctan2(T[1, 3] - center[1], T[0, 3] - center[0]) for T in layout.bases])
    gaps = np.diff(bearings, append=bearings[0] + 2 * np.pi)
    bearing = bearings[gaps.argmax()] + gaps.max() / 2
    back = unit(np.array([np.cos(bearing), np.sin(bearing), np.tan(FILM_ELEVATION)]))
    seen = (points - center) @ look_at(center + back, center)[:3, :3]
    slopes = FILM_K[:2, 2] / FILM_K.diagonal()[:2]
    return look_at(center + back * (np.abs(seen[:, :2]) / slopes - seen[:, 2:]).max(), center)


def _landmarks(layout: TeamScene) -> Array:
    """Return points (N, 3) that bound the arms and all that stands on the table."""
    points = [np.array([(*item.position, 0.0)]) for item in layout.scene.objects if item.position]
    for profile, T_table_base in zip(layout.profiles, layout.bases, strict=True):
        boxes = (ARM_BOUNDS, profile.workspace, *profile.containers.values(), *profile.fixtures)
        points += [_corners(box, T_table_base) for box in boxes]
    return np.concatenate(points)


def _corners(box: Box, T_table_base: Array) -> Array:
    return transform(T_table_base, np.array(list(itertools.product(*zip(box.low, box.high, strict=True)))))


def _coincide(corners: Array, others: Array) -> bool:
    distances = np.linalg.norm(corners[:, None] - others, axis=2)
    return bool(max(distances.min(axis=0).max(), distances.min(axis=1).max()) < SAME_PLACE)
