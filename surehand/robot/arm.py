"""The robot's own geometry: forward and inverse kinematics, self-collision, and the spheres that cover its surface."""

import json
import threading
from functools import lru_cache

import mujoco
import numpy as np

from surehand.errors import InputError
from surehand.forking import SharedOnFork
from surehand.robot.chain import Chain
from surehand.robot.model import TOOL_SITE, robot_model
from surehand.robot.poses import Array, from_rotation, invert, yawed
from surehand.robot.profile import Profile
from surehand.robot.skin import body_skin, moved
from surehand.robot.values import CACHED_ARMS

# Skin spacing in metres: fine where the robot works close to objects, coarse where it only passes them.
FINGER_SPACING, HAND_SPACING, LINK_SPACING = 0.007, 0.012, 0.03
LIMIT_MARGIN = 0.03  # radians kept from each joint limit, for servo overshoot
MAX_CLOSED_OFFSET = 0.01  # metres from the tool frame to the inner face of a closed fingertip
MIN_PARALLEL_COSINE = 0.99  # two axes count as parallel if their cosine is at least this
_PLACING = threading.Lock()  # an arm has one set of MuJoCo data, and plans are also made in another thread


class Arm(SharedOnFork):
    """Answers geometric queries about a profile's robot. Results depend only on the arguments."""

    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self._model = model = robot_model(profile)
        self._data = mujoco.MjData(model)
        self._arm = np.array([model.joint(joint.name).qposadr[0] for joint in profile.joints])
        self._fingers = np.array([model.joint(name).qposadr[0] for name in profile.gripper.slides])
        self._tool = model.site(TOOL_SITE).id
        limits = profile.per_joint("range") + np.array([LIMIT_MARGIN, -LIMIT_MARGIN])
        self._chain = Chain(model, [joint.name for joint in profile.joints], limits)
        self.T_tool_camera = np.eye(4) if profile.camera is None else profile.camera.T_tool_camera
        """Without a wrist camera this is the identity, and `camera_pose` and `aim` are of no use."""

        hand = [model.body(profile.gripper.link).id]
        fingers = [model.joint(name).bodyid[0] for name in profile.gripper.slides]
        for body in range(model.nbody):  # parents come first
            if model.body_parentid[body] in hand and body not in fingers:
                hand.append(body)
        moving = [b for b in range(model.nbody) if model.body_weldid[b] != 0 and b not in (*hand, *fingers)]
        links, T_hand_tool = [body for body in moving if model.body_geomnum[body]], profile.gripper.T_link_tool
        self._at_tool = self._chain.mounts(hand[:1], [T_hand_tool])
        self._at_camera = self._chain.mounts(hand[:1], [T_hand_tool @ self.T_tool_camera])
        self._at_links_and_tool = self._chain.mounts([*links, hand[0]], [*(np.eye(4) for _ in links), T_hand_tool])
        self.link_skins = [body_skin(model, body, LINK_SPACING) for body in links]
        """(N, 4) spheres of each moving link, in its own frame."""
        self.hand_skin = self._in_tool_frame(hand, HAND_SPACING)
        """(N, 4) spheres of the palm and the camera housing, in the tool frame."""
        finger_skins = [self._in_tool_frame([finger], FINGER_SPACING) for finger in fingers]
        self._closed_fingers = np.concatenate(finger_skins)
        self._finger_sides = np.concatenate([np.full(len(skin), np.sign(skin[:, 1].mean())) for skin in finger_skins])
        seen = moved(invert(self.T_tool_camera), self.finger_skin(profile.gripper.max_width))
        self.finger_depth = float((seen[:, 2] + seen[:, 3]).max())
        """The greatest depth in metres at which a finger can appear in an image."""
        self.span = self._span(hand[0])
        """An upper bound in metres on the distance from the first joint to the tool frame."""
        self._check_fingers(finger_skins)
        self._check_home()

    def tool_pose(self, joints: Array) -> Array:
        """Return `T_base_tool` at the given joint angles."""
        return self._chain.poses(self._at_tool, np.asarray(joints)[None])[0, 0]

    def camera_pose(self, joints: Array) -> Array:
        """Return `T_base_camera` at the given joint angles."""
        return self.tool_pose(joints) @ self.T_tool_camera

    def solve(self, T_base_tool: Array, seed: Array) -> Array | None:
        """Return joint angles near `seed` that put the tool at the pose, or None if IK finds none within the limits."""
        return self._chain.solve(self._at_tool, T_base_tool, seed, free_roll=False)

    def aim(self, T_base_camera: Array, seed: Array) -> Array | None:
        """Return joint angles near `seed` that put the camera at the pose, with any roll about its axis, or None."""
        return self._chain.solve(self._at_camera, T_base_camera, seed, free_roll=True)

    def touches_itself(self, joints: Array) -> bool:
        with _PLACING:
            self._place(joints, self.profile.gripper.max_width)
            mujoco.mj_collision(self._model, self._data)
            return bool(self._data.ncon)

    def finger_skin(self, width: float) -> Array:
        """Return the spheres (N, 4) of both fingers at a gap of `width`, in the tool frame."""
        opened = self._closed_fingers.copy()
        opened[:, 1] += self._finger_sides * width / 2
        return opened

    def gripper_skin(self, width: float) -> Array:
        """Return the spheres (N, 4) of the palm, the camera housing and the fingers, in the tool frame."""
        return np.concatenate([self.hand_skin, self.finger_skin(width)])

    def poses_along(self, path: Array) -> tuple[Array, Array]:
        """Return `T_base_link` (L, K, 4, 4), ordered as `link_skins`, and `T_base_tool` (K, 4, 4) for a path (K, n)."""
        poses = self._chain.poses(self._at_links_and_tool, path)
        return poses[:-1], poses[-1]

    def tool_positions(self, path: Array) -> Array:
        """Return the tool's positions (K, 3) in the base frame for a path (K, n)."""
        return self.poses_along(path)[1][:, :3, 3]

    def sweep(self, path: Array) -> tuple[Array, Array]:
        """Return the links' spheres (K, N, 4) in the base frame and `T_base_tool` (K, 4, 4) for a path (K, n)."""
        links, tool = self.poses_along(path)
        parts = []
        for skin, poses in zip(self.link_skins, links, strict=True):
            part = np.tile(skin, (len(path), 1, 1))
            part[..., :3] = skin[:, :3] @ poses[:, :3, :3].mT + poses[:, None, :3, 3]
            parts.append(part)
        return np.concatenate(parts, axis=1), tool

    def _span(self, hand: int) -> float:
        model, first = self._model, self._model.jnt_bodyid[0]
        length = float(np.linalg.norm(model.site_pos[self._tool]))
        while hand > first:
            length, hand = length + float(np.linalg.norm(model.body_pos[hand])), model.body_parentid[hand]
        return length

    def _check_fingers(self, finger_skins: list[Array]) -> None:
        self._place(self.profile.home)
        closing = self.tool_pose(self.profile.home)[:3, 1]
        along = [self._data.joint(name).xaxis @ closing for name in self.profile.gripper.slides]
        if min(along) > -MIN_PARALLEL_COSINE or max(along) < MIN_PARALLEL_COSINE:
            raise InputError(
                f"The fingers of {self.profile.name} do not open along the tool frame's y axis, one each way. Turn "
                "gripper.tool_quaternion so that they do, or describe them by gripper.finger_boxes."
            )
        for direction, skin in zip(np.sign(along), finger_skins, strict=True):
            near_tip = skin[:, 2] > skin[:, 2].max() - self.profile.gripper.pad_size[1]
            if abs(offset := (direction * skin[near_tip, 1]).min()) > MAX_CLOSED_OFFSET:
                raise InputError(
                    f"With the finger joints of {self.profile.name} at 0, a finger's inner face is {offset:.3f} m from "
                    "the tool frame. The fingers must meet there at 0, and open as the joints increase. Correct the "
                    "joints or gripper.tool_position, or describe the fingers by gripper.finger_boxes."
                )

    def _check_home(self) -> None:
        """Refuse a robot that collides with itself at home. Otherwise every path would fail with no explanation."""
        if self.touches_itself(self.profile.home):
            bodies = np.unique(np.sort(self._model.geom_bodyid[self._data.contact.geom], axis=1), axis=0)
            pairs = json.dumps([[self._model.body(body).name for body in pair] for pair in bodies])
            raise InputError(
                f"At home, these links of {self.profile.name} touch each other: {pairs}. Change the joints' home, "
                "or, if their shapes overlap by construction, add the pairs to never_collide."
            )

    def _place(self, joints: Array, width: float = 0.0) -> None:
        self._data.qpos[self._arm] = joints
        self._data.qpos[self._fingers] = width / 2
        mujoco.mj_kinematics(self._model, self._data)

    def _in_tool_frame(self, bodies: list[int], spacing: float) -> Array:
        self._place(self.profile.home)
        T_tool_base, data = invert(self.tool_pose(self.profile.home)), self._data
        poses = [T_tool_base @ from_rotation(data.xmat[body].reshape(3, 3), data.xpos[body]) for body in bodies]
        skins = [moved(T, body_skin(self._model, body, spacing)) for T, body in zip(poses, bodies, strict=True)]
        return np.concatenate(skins)


def with_roll_of(T_now: Array, T_target: Array) -> Array:
    """Return `T_target`, rotated about its own z axis to the orientation that is nearest to `T_now`."""
    relative = T_target[:3, :3].T @ T_now[:3, :3]
    roll = np.arctan2(relative[1, 0] - relative[0, 1], relative[0, 0] + relative[1, 1])
    return T_target @ yawed((0.0, 0.0, 0.0), roll)


@lru_cache(maxsize=CACHED_ARMS)
def arm_for(profile: Profile) -> Arm:
    return Arm(profile)
