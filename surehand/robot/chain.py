"""Forward and inverse kinematics of revolute joints, compiled by numba: a planner asks for them thousands of times."""

import math

import mujoco
import numpy as np
from numba import njit

from surehand.robot.poses import Array, from_rotation, invert

IK_STEPS = 40
IK_MAX_STEP = 0.6  # radians; keeps the linearisation honest on far targets
WEDGED = 1e-4  # radians; a smaller step means that the limits are in the way
POSITION_TOLERANCE, ANGLE_TOLERANCE = 3e-4, 3e-3
ANGLE_WEIGHT = 0.3  # metres that a radian counts for
DAMPING, DAMPING_PER_ERROR = 1e-5, 0.03  # Levenberg-Marquardt: the second is times the squared error


class Chain:
    """A joint's frame has the joint's axis as z, and turns with it. Joint -1 is the base."""

    def __init__(self, model: mujoco.MjModel, joints: list[str], limits: Array) -> None:
        """`limits` (n, 2) bound the answers of `solve`. Joints that are not named stay at zero."""
        self._model, self._limits = model, np.ascontiguousarray(limits)
        self._data = data = mujoco.MjData(model)
        mujoco.mj_kinematics(model, data)
        ids = [model.joint(name).id for name in joints]
        self._bodies = model.jnt_bodyid[ids].tolist()
        self._at_zero = [*(_along(data.xaxis[joint], data.xanchor[joint]) for joint in ids), np.eye(4)]
        parents = np.array([self._carrier(model.body_parentid[body]) for body in self._bodies])
        offsets = np.array([invert(self._at_zero[parent]) @ self._at_zero[n] for n, parent in enumerate(parents)])
        self._tree = np.argsort(ids), parents, offsets  # MuJoCo numbers parents first

    def mounts(self, bodies: list[int], T_body_frame: list[Array]) -> tuple[Array, Array]:
        """For frames fixed to bodies: the joint that carries each, and its pose (F, 4, 4) in that joint's frame."""
        carriers, data = [self._carrier(body) for body in bodies], self._data
        return np.array(carriers), np.array(
            [
                invert(self._at_zero[joint]) @ from_rotation(data.xmat[body].reshape(3, 3), data.xpos[body]) @ T
                for joint, body, T in zip(carriers, bodies, T_body_frame, strict=True)
            ]
        )

    def poses(self, mounts: tuple[Array, Array], path: Array) -> Array:
        """(F, K, 4, 4) the mounted frames in the base frame, at each of the joints (K, n)."""
        poses = np.empty((len(mounts[0]), len(path), 4, 4))
        _trace(*self._tree, *mounts, self._checked(path), poses)
        return poses

    def solve(self, mount: tuple[Array, Array], T_target: Array, seed: Array, free_roll: bool) -> Array | None:
        """Joints near `seed` that put one mounted frame at the pose; with `free_roll`, at any turn about its z."""
        joints, target = self._checked(seed).clip(*self._limits.T), np.array(T_target, float, order="C").reshape(4, 4)
        found = _descend(*self._tree, mount[0][0], mount[1][0], self._limits, target, free_roll, joints)
        return joints if found else None

    def _checked(self, joints: Array) -> Array:
        """Compiled code checks no bounds."""
        joints = np.array(joints, float, order="C")
        if joints.shape[-1:] != (len(self._bodies),):
            raise ValueError(f"The arm has {len(self._bodies)} joints, and these have the shape {joints.shape}.")
        return joints

    def _carrier(self, body: int) -> int:
        while body and body not in self._bodies:
            body = self._model.body_parentid[body]
        return self._bodies.index(body) if body else -1


def _along(axis: Array, origin: Array) -> Array:
    across = np.cross(axis, np.eye(3)[np.abs(axis).argmin()])
    across /= np.linalg.norm(across)
    return from_rotation(np.column_stack([across, np.cross(axis, across), axis]), origin)


@njit(cache=True)
def _compose(A: Array, B: Array, out: Array) -> None:
    for row in range(4):
        for k in range(4):
            out[row, k] = A[row, 0] * B[0, k] + A[row, 1] * B[1, k] + A[row, 2] * B[2, k] + A[row, 3] * B[3, k]


@njit(cache=True)
def _forward(order: Array, parents: Array, offsets: Array, joints: Array, frames: Array) -> None:
    """Fill `frames` (n + 1, 4, 4) with each joint's pose, and last the base's."""
    for row in range(4):
        for k in range(4):
            frames[-1, row, k] = row == k
    for n in order:
        T, c, s = frames[n], math.cos(joints[n]), math.sin(joints[n])
        _compose(frames[parents[n]], offsets[n], T)
        for row in range(3):
            T[row, 0], T[row, 1] = c * T[row, 0] + s * T[row, 1], c * T[row, 1] - s * T[row, 0]


@njit(cache=True)
def _trace(
    order: Array, parents: Array, offsets: Array, carriers: Array, mounts: Array, path: Array, poses: Array
) -> None:
    frames = np.empty((len(order) + 1, 4, 4))
    for k in range(len(path)):
        _forward(order, parents, offsets, path[k], frames)
        for f in range(len(carriers)):
            _compose(frames[carriers[f]], mounts[f], poses[f, k])


@njit(cache=True, error_model="numpy")
def _descend(
    order: Array,
    parents: Array,
    offsets: Array,
    carrier: int,
    mount: Array,
    limits: Array,
    target: Array,
    free_roll: bool,
    joints: Array,
) -> bool:
    """Move `joints` by damped least squares until the mounted frame is at `target`, and say whether it got there."""
    count = len(joints)
    frames, T = np.empty((count + 1, 4, 4)), np.zeros((4, 4))
    error, step = np.zeros(6), np.zeros(count)
    jacobian = np.zeros((count, 6))  # a joint a row: its linear, then its angular effect
    for _ in range(IK_STEPS):
        _forward(order, parents, offsets, joints, frames)
        _compose(frames[carrier], mount, T)
        distance, angle = _error(T, target, free_roll, error)
        if distance < POSITION_TOLERANCE and angle < ANGLE_TOLERANCE:
            return True
        n = carrier
        while n >= 0:
            F = frames[n]
            for i in range(3):
                j, k = (i + 1) % 3, (i + 2) % 3
                jacobian[n, i] = F[j, 2] * (T[k, 3] - F[k, 3]) - F[k, 2] * (T[j, 3] - F[j, 3])
                jacobian[n, 3 + i] = ANGLE_WEIGHT * F[i, 2]
            n = parents[n]
        damping = DAMPING + DAMPING_PER_ERROR * (distance**2 + (ANGLE_WEIGHT * angle) ** 2)
        size = _bounded_step(jacobian, error, damping, joints, limits, step)
        if not size > WEDGED:
            return False
        for n in range(count):
            joints[n] = min(max(joints[n] + step[n] * min(1.0, IK_MAX_STEP / size), limits[n, 0]), limits[n, 1])
    return False


@njit(cache=True, error_model="numpy")
def _error(T: Array, target: Array, free_roll: bool, error: Array) -> tuple[float, float]:
    """Fill `error` (6,) with the shift and the weighted turn from `T` to `target`; return their sizes."""
    first = 2 if free_roll else 0  # of the axes to line up
    distance = sine = alike = 0.0
    for i in range(3):
        j, k = (i + 1) % 3, (i + 2) % 3
        error[i], error[3 + i] = target[i, 3] - T[i, 3], 0.0
        for axis in range(first, 3):
            error[3 + i] += T[j, axis] * target[k, axis] - T[k, axis] * target[j, axis]
            alike += T[i, axis] * target[i, axis]
        distance, sine = distance + error[i] ** 2, sine + error[3 + i] ** 2
    sine = math.sqrt(sine)
    angle = math.atan2(sine, alike if free_roll else alike - 1)
    for i in range(3):  # half a turn away there is no best axis: x will do
        error[3 + i] = ANGLE_WEIGHT * angle * (error[3 + i] / sine if sine > 1e-12 else T[i, 0])
    return math.sqrt(distance), angle


@njit(cache=True, error_model="numpy")
def _bounded_step(jacobian: Array, error: Array, damping: float, joints: Array, limits: Array, step: Array) -> float:
    """Fill `step` with the damped solution, and return its largest part.

    The joint that would pass its limit soonest stops there, and the others are solved for again.
    """
    count = len(joints)
    system, stopped = np.zeros((count, count + 1)), np.zeros(count)
    while True:
        for a in range(count):
            for b in range(count + 1):
                total = damping * (a == b)
                for i in range(6):
                    total += jacobian[a, i] * (jacobian[b, i] if b < count else error[i])
                system[a, b] = total if not stopped[a] else step[a] if b == count else 1.0 * (a == b)
        for a in range(count):  # Gauss-Jordan; a positive definite matrix needs no pivoting
            for other in range(count):
                factor = system[other, a] / system[a, a] * (other != a)
                for b in range(a, count + 1):
                    system[other, b] -= factor * system[a, b]
        size, soonest, least, allowed = 0.0, -1, 1.0, 0.0
        for a in range(count):
            step[a] = system[a, count] / system[a, a]
            size, room = max(size, abs(step[a])), limits[a, 1 if step[a] > 0 else 0] - joints[a]
            if not stopped[a] and abs(room) < least * abs(step[a]):
                soonest, least, allowed = a, room / step[a], room
        if soonest < 0:
            return size
        stopped[soonest], step[soonest] = 1.0, allowed
