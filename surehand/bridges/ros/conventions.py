"""Applies a profile's `[ros]` table to its robot: joints' names, cameras' topics, gripper's maker and force's axes."""

import re
import threading
from functools import lru_cache
from typing import NamedTuple

import mujoco
import numpy as np

from surehand.errors import InputError, unknown
from surehand.robot.cameras import AnyCamera
from surehand.robot.model import TOOL_SITE, robot_model
from surehand.robot.poses import Array, pose
from surehand.robot.profile import Profile
from surehand.robot.ros_settings import RosCamera, RosGripper, RosSettings
from surehand.robot.values import CACHED_ARMS


def settings_of(profile: Profile) -> RosSettings:
    if profile.ros is None:
        raise InputError(
            f"The profile {profile.name!r} has no [ros] table, so it does not say how to reach the robot. "
            "Start from examples/panda_ros.toml; docs/ros.md explains each key."
        )
    return profile.ros


def joint_names(profile: Profile) -> tuple[str, ...]:
    """Return the driver's names for the joints, in the profile's order."""
    own, given = tuple(joint.name for joint in profile.joints), settings_of(profile).arm.joints
    if given is not None and (len(given) != len(own) or len(set(given)) != len(own)):
        raise InputError(f"ros.arm.joints must have {len(own)} different names, one for each of {', '.join(own)}.")
    return given or own


class WiredCamera(NamedTuple):
    """One of the profile's cameras, with its topics."""

    key: str
    """The camera's table in the profile, and under `ros`: `camera`, or `cameras.NAME`."""
    camera: AnyCamera
    settings: RosCamera


def wired_cameras(profile: Profile) -> dict[str | None, WiredCamera]:
    """Return every camera by name; None is the wrist camera. Raises `InputError` unless each has its own topics."""
    ros, wired, users = settings_of(profile), {}, dict[str, str]()
    listed: list[tuple[str | None, AnyCamera | None]] = [(None, profile.camera), *profile.cameras.items()]
    for name, camera in listed:
        if camera is None:
            continue
        quoted = name if re.fullmatch(r"[\w-]*", name or "", re.ASCII) else f'"{name}"'
        key, settings = ("camera", ros.camera) if name is None else (f"cameras.{quoted}", ros.cameras.get(name))
        if settings is None:
            raise InputError(f"The profile has [{key}] but no [ros.{key}]. Add its color, depth and info topics there.")
        for topic in (settings.color, settings.depth, settings.info):
            if users.setdefault(topic, key) != key:
                raise InputError(
                    f"ros.{users[topic]} and ros.{key} both name {topic}. Give each camera its own topics."
                )
        wired[name] = WiredCamera(key, camera, settings)
    return wired


def franka_node(gripper: RosGripper) -> str | None:
    """Return the name of Franka's gripper node, or None for another maker's gripper.

    A profile may also name the node's `gripper_action`, which is recognised by Franka's name for the finger's joint.
    """
    is_command = (gripper.type, gripper.command) == ("GripperCommand", "joint")
    by_name = is_command and gripper.action.endswith("/gripper_action") and gripper.joint.endswith("_finger_joint1")
    return re.sub("/(gripper_action|move|grasp)$", "", gripper.action) if by_name or gripper.type == "Franka" else None


class ForceAxes:
    """Rotates readings of the force topic into the base frame. Any thread may use it."""

    def __init__(self, profile: Profile) -> None:
        force = settings_of(profile).force
        assert force is not None
        self._model = model = robot_model(profile)
        self._data, self._lock = mujoco.MjData(model), threading.Lock()
        self._joints = [model.joint(joint.name).qposadr[0] for joint in profile.joints]
        links = [model.body(index).name for index in range(1, model.nbody)]
        if force.frame not in ("tool", *links):
            raise InputError(f"ros.force.frame: {unknown('frame', force.frame, ['tool', *links])}")
        self._axes = (self._data.site(TOOL_SITE) if force.frame == "tool" else self._data.body(force.frame)).xmat
        self._mount = force.sign * pose(np.zeros(3), force.quaternion)[:3, :3]

    def at(self, joints: Array) -> Array:
        """Return the orthogonal (3, 3) matrix that turns a reading into the force on the robot in the base frame."""
        with self._lock:
            self._data.qpos[self._joints] = joints
            mujoco.mj_kinematics(self._model, self._data)
            return self._axes.reshape(3, 3) @ self._mount


@lru_cache(maxsize=CACHED_ARMS)
def force_axes(profile: Profile) -> ForceAxes:
    return ForceAxes(profile)
