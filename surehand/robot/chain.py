"""Forward and inverse kinematics of revolute joints. Compiled by numba, since a plan needs thousands of solutions."""

import math

import mujoco
import numpy as np
from numba import njit

from surehand.robot.poses import Array, from_rotation, invert

IK_STEPS = 40
IK_MAX_STEP = 0.6  # radians; keeps the linearisation valid when the target is far away
IK_MIN_STEP = 1e-4  # radians; a smaller step means that the solver is stuck at a joint limit
POSITION_TOLERANCE, ANGLE_TOLERANCE = 3e-4, 3e-3  # metres and radians
ANGLE_WEIGHT = 0.3  # metres of position error that weigh as much as one radian of orientation error
DAMPING, DAMPING_PER_ERROR = 1e-5, 0.03  # Levenberg-Marquardt damping: a constant, and a factor on the squared error


class Chain:
    """A tree of revolute joints. A joint's frame has the axis as z, and turns with it. Joint -1 is the base."""

    def __init__(self, model: mujoco.MjModel, joints: list[str], limits: Array) -> None:
        """`limits` (n, 2) bound the results of `solve`. Joints that are not named stay at zero."""
        self._model, self._limits = model, np.ascontiguousarray(limits)
        self._data = data = mujoco.MjData(model)
        mujoco.mj_kinematics(model, data)
        ids = [model.joint(name).id for name in joints]
        self._bodies = model.jnt_bodyid[ids].tolist()
        self._at_zero = [*(_frame_on_axis(data.xaxis[joint], data.xanchor[joint]) for joint in ids), np.eye(4)]
        parents = np.array([self._joint_carrying(model.body_parentid[body]) for body in self._bodies])
        offsets = np.array([invert(self._at_zero[parent]) @ self._at_zero[n] for n, parent in enumerate(parents)])
        self._tree = np.argsort(ids), parents, offsets  # MuJoCo numbers parents first

    def mounts(self, bodies: list[int], T_body_frame: list[Array]) -> tuple[Array, Array]:
        """Describe F frames that are fixed to bodies, for `poses` and `solve`.

        Returns the joint (F,) that carries each frame, and each frame's pose (F, 4, 4) in the frame of that joint.
        """
        carriers, data = [self._joint_carrying(body) for body in bodies], self._data
        return np.array(carriers), np.array(
            [
                invert(self._at_zero[joint]) @ from_rotation(data.xmat[body].reshape(3, 3), data.xpos[body]) @ T
                for joint, body, T in zip(carriers, bodies, T_body_frame, strict=True)
            ]
        )

    def poses(self, mounts: tuple[Array, Array], path: Array) -> Array:
        """Return the poses (F, K, 4, 4) of the mounted frames in the base frame, along a joint path (K, n)."""
        poses = np.empty((len(mounts[0]), len(path), 4, 4))
        _forward_along_path(*self._tree, *mounts, self._checked(path), poses)
        return poses

    def solve(self, mount: tuple[Array, Array], T_target: Array, seed: Array, free_roll: bool) -> Array | None:
        """Return joint angles near `seed` that put one mounted frame at `T_target`, or None.

        With `free_roll`, the frame may have any rotation about its z axis.
        """
        joints, target = self._checked(seed).clip(*self._limits.T), np.array(T_target, float, order="C").reshape(4, 4)
        found = _solve_ik(*self._tree, mount[0][0], mount[1][0], self._limits, target, free_roll, joints)
        return joints if found else None

    def _checked(self, joints: Array) -> Array:
        """Return `joints` as a contiguous array after checking its shape, since compiled code checks no bounds."""
        joints = np.array(joints, float, order="C")
        if joints.shape[-1:] != (len(self._bodies),):
            raise ValueError(f"The arm has {len(self._bodies)} joints, and these have the shape {joints.shape}.")
        return joints

    def _joint_carrying(self, body: int) -> int:
        while body and body not in self._bodies:
            body = self._model.body_parentid[body]
        return self._bodies.index(body) if body else -1


def _frame_on_axis(axis: Array, origin: Array) -> Array:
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
    """Fill `frames` (n + 1, 4, 4) with each joint's pose, followed by the base's pose."""
    for row in range(4):
        for k in range(4):
            frames[-1, row, k] = row == k
    for n in order:
        T, c, s = frames[n], math.cos(joints[n]), math.sin(joints[n])
        _compose(frames[parents[n]], offsets[n], T)
        for row in range(3):
            T[row, 0], T[row, 1] = c * T[row, 0] + s * T[row, 1], c * T[row, 1] - s * T[row, 0]


@njit(cache=True)
def _forward_along_path(
    order: Array, parents: Array, offsets: Array, carriers: Array, mounts: Array, path: Array, poses: Array
) -> None:
    frames = np.empty((len(order) + 1, 4, 4))
    for k in range(len(path)):
        _forward(order, parents, offsets, path[k], frames)
        for f in range(len(carriers)):
            _compose(frames[carriers[f]], mounts[f], poses[f, k])


@njit(cache=True, error_model="numpy")
def _solve_ik(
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
    """Move `joints` by damped least squares towards `target`. Returns whether the mounted frame reached `target`."""
    count = len(joints)
    frames, T = np.empty((count + 1, 4, 4)), np.zeros((4, 4))
    error, step = np.zeros(6), np.zeros(count)
    jacobian = np.zeros((count, 6))  # one row for each joint: linear velocity, then angular velocity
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
        if not size > IK_MIN_STEP:
            return False
        for n in range(count):
            joints[n] = min(max(joints[n] + step[n] * min(1.0, IK_MAX_STEP / size), limits[n, 0]), limits[n, 1])
    return False


@njit(cache=True, error_model="numpy")
def _error(T: Array, target: Array, free_roll: bool, error: Array) -> tuple[float, float]:
    """Fill `error` (6,) with the translation and weighted rotation from `T` to `target`. Returns distance and angle."""
    first = 2 if free_roll else 0  # the first of the frame's axes that must match the target's
    distance = sine = dot_sum = 0.0
    for i in range(3):
        j, k = (i + 1) % 3, (i + 2) % 3
        error[i], error[3 + i] = target[i, 3] - T[i, 3], 0.0
        for axis in range(first, 3):
            error[3 + i] += T[j, axis] * target[k, axis] - T[k, axis] * target[j, axis]
            dot_sum += T[i, axis] * target[i, axis]
        distance, sine = distance + error[i] ** 2, sine + error[3 + i] ** 2
    sine = math.sqrt(sine)
    angle = math.atan2(sine, dot_sum if free_roll else dot_sum - 1)
    for i in range(3):  # at 180 degrees the rotation axis is undefined, so the frame's x axis is used
        error[3 + i] = ANGLE_WEIGHT * angle * (error[3 + i] / sine if sine > 1e-12 else T[i, 0])
    return math.sqrt(distance), angle


@njit(cache=True, error_model="numpy")
def _bounded_step(jacobian: Array, error: Array, damping: float, joints: Array, limits: Array, step: Array) -> float:
    """Fill `step` with the damped least-squares step, and return the size of its largest component.

    The joint that would pass its limit first is held at that limit, and the step is solved again for the other joints.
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
