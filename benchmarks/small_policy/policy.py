"""`SmallPolicy`: from a DROID observation to a chunk of DROID actions. It keeps nothing from one call to the next.

Learnt, in networks.py: which object the words mean, where and how high to grasp it, the fingers' closing direction,
the shape and pace of the reach, and when to shut the fingers.

Fixed: the Panda's kinematics, its camera's geometry and the table's height. The grasp is from straight above, and
the hand keeps to the vertical plane through it.
"""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from surehand.errors import InputError
from surehand.robot.arm import arm_for
from surehand.robot.poses import Array, from_rotation, from_rotations, grasp_rotation
from surehand.skills.policy.layout import PolicyLayout

from .eye import PROFILE, WIDTH, Gaze, picture_in, thumbnails
from .networks import HORIZON, TURN_RADIUS, WEIGHTS, YAWS, Networks, log_match

DROID = PolicyLayout()
PROPOSALS, FINALISTS = 4, 2  # the peaks of the heat map that are inspected, and those that get a second look
HEAT_WEIGHT = 1.0  # of the heat map's opinion, beside that of each of the inspector's two looks


def gap_between(T_base_tool: Array, T_base_grasp: Array) -> tuple[Array, Array]:
    """Return the gaps (..., 3) that `Reacher` takes, and the rotation vectors from the grasp to the tool poses."""
    offset = T_base_tool[..., :3, 3] - T_base_grasp[:3, 3]
    turn = Rotation.from_matrix(T_base_tool[..., :3, :3] @ T_base_grasp[:3, :3].T).as_rotvec()
    across, angle = np.linalg.norm(offset[..., :2], axis=-1), np.linalg.norm(turn, axis=-1)
    return np.stack([across, offset[..., 2], TURN_RADIUS * angle], -1), turn


class SmallPolicy:
    def __init__(self, weights: Path = WEIGHTS) -> None:
        self._networks, self._arm = Networks.load(weights), arm_for(PROFILE)
        self.digest = hashlib.sha256(weights.read_bytes()).hexdigest()
        # The first call compiles the kinematics, which would outlast a client's patience.
        self({DROID.wrist_image: np.zeros((WIDTH, WIDTH, 3), np.uint8), DROID.joints: PROFILE.home, DROID.prompt: ""})

    @torch.inference_mode()
    def __call__(self, observation: Mapping[str, Any]) -> Array:
        """Return (15, 8) actions. Only the wrist image, the joints and the prompt are read."""
        picture, joints, prompt = _read(observation)
        return self._reach(joints, self.grasp(picture, joints, prompt))

    @torch.inference_mode()
    def grasp(self, picture: Array, joints: Array, prompt: str) -> Array:
        """Return the `T_base_tool` that the policy is making for."""
        networks = self._networks
        T_base_camera, words = torch.tensor(self._arm.camera_pose(joints)[None]).float(), networks.encode([prompt])

        def inspect(points: Tensor, mirrored: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
            T = T_base_camera.expand(len(points), 4, 4)
            gaze = Gaze.at(T, networks.within_heights(T[:, :3, 3], points), mirrored)
            naming, correction, yaws = networks.inspector(gaze.glimpses([picture] * len(points)), gaze, words)
            return log_match(naming, words), networks.within_heights(gaze.eye, gaze.corrected(correction)), yaws

        points, heat = networks.finder.propose(thumbnails([picture], T_base_camera), words, T_base_camera, PROPOSALS)
        match, points, _ = inspect(points[0])
        scores, best = (match + HEAT_WEIGHT * heat[0]).topk(FINALISTS)
        match, points, _ = inspect(points[best], torch.ones(FINALISTS, dtype=torch.bool))
        # A last look at the winner, both plain and mirrored, averages out some of the inspector's error.
        _, points, yaws = inspect(points[(scores + match).argmax()].expand(2, 3), torch.tensor([False, True]))
        return self._nearer_way_round(joints, points.mean(0).numpy(), float(YAWS[yaws.mean(0).argmax()]))

    def _nearer_way_round(self, joints: Array, point: Array, yaw: float) -> Array:
        """Of the two hand poses that close along `yaw`, return the one that turns less, unless it is out of reach."""
        closing = self._arm.tool_pose(joints)[:3, 1]
        poses = [from_rotation(grasp_rotation(yaw + flip, 0.0), point) for flip in (0.0, np.pi)]
        poses.sort(key=lambda T: -T[:3, 1] @ closing)
        return next((T for T in poses if self._arm.solve(T, joints) is not None), poses[0])

    def _reach(self, joints: Array, T_base_grasp: Array) -> Array:
        T_base_tool = self._arm.tool_pose(joints)
        gap, turn = gap_between(T_base_tool, T_base_grasp)
        gaps, shut = (each[0].numpy() for each in self._networks.reacher(torch.tensor(gap[None]).float()))
        left = gaps / np.maximum(gap, 1e-9)
        offsets = np.column_stack([left[:, :1] * (T_base_tool - T_base_grasp)[:2, 3], gaps[:, 1]])
        rotations = Rotation.from_rotvec(left[:, 2:] * turn).as_matrix() @ T_base_grasp[:3, :3]
        actions = np.zeros((HORIZON, len(joints) + 1))
        for action, T in zip(actions, from_rotations(rotations, T_base_grasp[:3, 3] + offsets), strict=True):
            if (solved := self._arm.solve(T, joints)) is not None:
                step = (solved - joints) / DROID.step
                action[:-1] = step / max(1.0, np.abs(step).max())
                joints = joints + DROID.step * action[:-1]
        actions[:, -1] = shut > 0
        return actions


def _read(observation: Mapping[str, Any]) -> tuple[Array, Array, str]:
    """Return the picture, the joints and the prompt, or raise an `InputError` that says what is amiss."""
    if missing := [key for key in (DROID.wrist_image, DROID.joints, DROID.prompt) if key not in observation]:
        raise InputError(f"The observation lacks {', '.join(missing)}. The small policy takes openpi's DROID keys.")
    image, joints = np.asarray(observation[DROID.wrist_image]), np.array(observation[DROID.joints], float)
    if image.shape != (WIDTH, WIDTH, 3) or image.dtype != np.uint8:
        raise InputError(f"{DROID.wrist_image} must be uint8 ({WIDTH}, {WIDTH}, 3), not {image.dtype} {image.shape}.")
    if joints.shape != PROFILE.home.shape or not np.isfinite(joints).all():
        raise InputError(f"{DROID.joints} must be the Panda's {len(PROFILE.home)} joint angles, not {joints}.")
    return picture_in(image), joints, str(observation[DROID.prompt])
