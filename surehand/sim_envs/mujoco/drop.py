"""Drops objects on the table in MuJoCo, and returns their resting poses, from which any engine can start."""

import itertools
import math
from collections.abc import Sequence

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from surehand.robot.poses import UP, Array, from_rotation, quaternion_of, transform, yawed
from surehand.robot.profile import Bin, Box
from surehand.sim_envs.mujoco.model import NO_FRICTION, add_object, set_options
from surehand.sim_envs.scenes.scene import Placed, SceneObject, stand

MAX_FALL_SPEED = 0.3  # m/s, as if released just above the heap; a faster object would scatter the heap
FACE_DOWN_SHARE = 0.6  # the share of objects that are released with a face down; the others have a random orientation
FENCE_TIME = 0.5  # seconds for which a fence around the area stays after the last object has landed
MAX_SETTLE_TIME = 4.0  # seconds after the fence is removed; an object that still moves then is taken away
MAX_PENETRATION = 0.001  # metres by which a heavy object may sink into a light one
CHECK_PERIOD = 0.2  # seconds between checks for movement
MAX_RESTING_MOTION = (3e-4, 0.01)  # the most that a resting object moves between checks, in metres and radians


def drop(
    objects: Sequence[SceneObject], spots: Array, area: Box, rng: np.random.Generator, container: Bin | None = None
) -> list[SceneObject]:
    """Drop each object over its spot (N, 2) in a random orientation, and return those that rest wholly in `area`.

    An object that rolls out, never stops or sinks into another is taken away, and the others settle without it.
    With a `container`, the objects fall into that, and one that tumbles out of it is taken away too.
    """
    spec, fenced = mujoco.MjSpec(), container or area
    set_options(spec)
    spec.option.enableflags = 0  # a sleeping object would not notice that its support has gone
    plane = {"type": mujoco.mjtGeom.mjGEOM_PLANE, "size": (0, 0, 1), "friction": NO_FRICTION}
    spec.worldbody.add_geom(**plane)
    for axis, (corner, sign) in itertools.product(np.eye(3)[:2], ((fenced.low, 1), (fenced.high, -1))):
        spec.worldbody.add_geom(pos=corner, zaxis=sign * axis, **plane)
    for wall in container.walls() if container else ():
        spec.worldbody.add_geom(
            type=mujoco.mjtGeom.mjGEOM_BOX, size=wall.size / 2, pos=wall.center, friction=NO_FRICTION
        )
    for number, placed in enumerate(_released(objects, spots, fenced, rng)):
        add_object(spec, str(number), placed)
    model = spec.compile()
    data, left, before = mujoco.MjData(model), dict(enumerate(objects)), None
    velocities, landed = data.qvel.reshape(-1, 6)[:, :3], data.qpos[2::7].max() / MAX_FALL_SPEED
    while data.time < landed + FENCE_TIME:
        velocities.clip(-MAX_FALL_SPEED, MAX_FALL_SPEED, out=velocities)
        mujoco.mj_step(model, data, 2)
    data.time = 0.0
    fence = slice(1, 5)
    model.geom_contype[fence] = model.geom_conaffinity[fence] = 0
    while left:
        mujoco.mj_step(model, data, round(CHECK_PERIOD / model.opt.timestep))
        now = data.qpos.reshape(-1, 7).copy()
        moved = np.full(now.shape, np.inf) if before is None else np.abs(now - before)
        restless = (moved[:, :3].max(axis=1) > MAX_RESTING_MOTION[0]) | (
            2 * moved[:, 3:].max(axis=1) > MAX_RESTING_MOTION[1]
        )
        poses = {number: from_rotation(data.xmat[number + 1].reshape(3, 3), data.xpos[number + 1]) for number in left}
        before, gone = now, [number for number in left if restless[number] and data.time > MAX_SETTLE_TIME]
        if not gone and not restless[list(left)].any():
            resting = {number: _at_pose(item, poses[number]) for number, item in left.items()}
            gone = [number for number, item in resting.items() if not _is_within(stand(item), area, container)]
            squashed = model.geom_bodyid[data.contact.geom[data.contact.dist < -MAX_PENETRATION]].ravel() - 1
            gone += sorted((set(squashed.tolist()) & set(left)) - set(gone), key=lambda n: left[n].kilograms)[:1]
            if not gone:
                return list(resting.values())
        for number in gone:
            del left[number]
            data.qpos[7 * number : 7 * number + 3] = (-10.0 - number, 0.0, 0.2)
            data.time = 0.0
    return []


def _is_within(placed: Placed, area: Box, container: Bin | None) -> bool:
    contained = container is None or container.contains(placed.center * (1, 1, 0))
    return bool(contained and area.contains(placed.outline + 1e-6).all())


def _released(objects: Sequence[SceneObject], spots: Array, area: Box, rng: np.random.Generator) -> list[Placed]:
    """Place each object low over its spot, with its bounding sphere clear of the earlier objects and of the fence."""
    spheres: list[tuple[Array, float]] = []
    released = []
    for item, spot in zip(objects, spots, strict=True):
        middle = UP * item.extents[2] / 2
        radius = float(np.linalg.norm(Placed(item, np.eye(4)).outline - middle, axis=1).max())
        center = np.append(np.clip(spot, np.add(area.low[:2], radius), np.subtract(area.high[:2], radius)), radius)
        while any(math.dist(center, other) < radius + size for other, size in spheres):
            center[2] += 0.01
        spheres.append((center, radius))
        level = Rotation.from_euler("xyz", [*rng.choice([0, np.pi / 2], 2, p=[0.7, 0.3]), rng.uniform(0, 2 * np.pi)])
        rotation = (level if rng.random() < FACE_DOWN_SHARE else Rotation.from_quat(rng.standard_normal(4))).as_matrix()
        released.append(Placed(item, from_rotation(rotation, center - rotation @ middle)))
    return released


def _at_pose(item: SceneObject, T_base_object: Array) -> SceneObject:
    """Return a copy of `item` at this pose. `item` must be unrotated. Its longest horizontal axis gives the yaw."""
    axes = T_base_object[:2, :3] * item.extents
    x, y = axes[:, np.linalg.norm(axes, axis=0).argmax()]
    yaw = math.atan2(y, x)
    orientation = tuple(quaternion_of(yawed((0, 0, 0), -yaw) @ T_base_object).tolist())
    label = item.label and item.label.model_copy(update={"facing": item.label.facing + yaw})
    turned = item.model_copy(update={"orientation": orientation, "yaw": yaw, "label": label})
    # Rotating an object moves its origin. One point of the shape, before and after, gives the new origin.
    old, new = (_reference_point(each) for each in (item, turned))
    x, y, z = (transform(T_base_object, old) - transform(yawed((0, 0, 0), yaw), new)).tolist()
    return turned.model_copy(update={"position": (x, y), "height": max(z, 0.0)})


def _reference_point(item: SceneObject) -> Array:
    part = item.parts()[0]
    return np.add(part.center, part.mesh.vertices[0] if part.mesh else 0.0)
