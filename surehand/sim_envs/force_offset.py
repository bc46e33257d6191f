"""The error of a force that is estimated from joint torques: an offset that changes with pose and with motion."""

import numpy as np

from surehand.robot.poses import Array

# Shares of the offset's variance. They are plausible values, and were not measured on an arm.
POSE_SHARE, FRICTION_SHARE, RANDOM_SHARE = 0.5, 0.3, 0.2
SINUSOID_COUNT = 16  # sinusoids of the joint angles that make up the pose's part
POSE_SCALE = 0.5  # radians of joint motion over which the pose's part changes by about its own size
FRICTION_REVERSAL_ANGLE = 0.002  # radians after which a joint's friction has changed sides
RANDOM_SCALE = 0.02  # radians of travel after which the random part has little to do with its earlier value


class ForceOffset:
    """The sum of three parts, with a root mean square of `size` newtons on each axis.

    A smooth function of the pose stands for errors in the gravity model. Each joint's friction adds a part that depends
    on the direction in which the joint last moved. A random part changes with all travel, and never repeats.
    """

    def __init__(self, size: float, joints: Array, rng: np.random.Generator) -> None:
        count, self._rng, self._joints = len(joints), rng, joints
        self._frequencies = rng.normal(0, 1 / POSE_SCALE, (3, SINUSOID_COUNT, count))
        self._phases = rng.uniform(0, 2 * np.pi, (3, SINUSOID_COUNT))
        self._amplitude = size * np.sqrt(2 * POSE_SHARE / SINUSOID_COUNT)
        self._per_joint = rng.normal(0, size * np.sqrt(FRICTION_SHARE / count), (3, count))
        self._friction = rng.choice([-1.0, 1.0], count)
        self._random_size = size * np.sqrt(RANDOM_SHARE)
        self._random = rng.normal(0, self._random_size, 3)

    def move(self, joints: Array) -> None:
        step, self._joints = joints - self._joints, joints
        self._friction = np.clip(self._friction + 2 * step / FRICTION_REVERSAL_ANGLE, -1, 1)
        kept = np.exp(-np.linalg.norm(step) / RANDOM_SCALE)
        self._random = kept * self._random + self._rng.normal(0, self._random_size * np.sqrt(1 - kept**2), 3)

    @property
    def value(self) -> Array:
        """(3,) newtons."""
        by_pose = self._amplitude * np.sin(self._frequencies @ self._joints + self._phases).sum(axis=1)
        return by_pose + self._per_joint @ self._friction + self._random
