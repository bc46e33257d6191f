"""The ROS names under which `serve ros` serves each built-in arm. They match the profiles in examples/."""

import re
from typing import Any

from surehand.bridges.ros.conventions import wired_cameras
from surehand.robot.profile import Profile
from surehand.robot.ros_settings import RosSettings

REALSENSE = {  # its driver puts the camera's name in each topic
    "color": "/camera/{}/color/image_raw",
    "depth": "/camera/{}/aligned_depth_to_color/image_raw",
    "info": "/camera/{}/color/camera_info",
}
FRANKA_FORCE = {"topic": "/franka_robot_state_broadcaster/external_wrench_in_base_frame", "sign": -1}
DRIVERS: dict[str, dict[str, Any]] = {
    "panda": {
        "arm": {"action": "/panda_arm_controller/follow_joint_trajectory", "states": "/franka/joint_states"},
        "gripper": {
            "action": "/panda_gripper/gripper_action",
            "states": "/panda_gripper/joint_states",
            "joint": "panda_finger_joint1",
            "closed": 0.0,
            "open": 0.04,
        },
        "force": FRANKA_FORCE | {"frame": "panda_link0"},
    },
    "fr3": {
        "arm": {"action": "/fr3_arm_controller/follow_joint_trajectory", "states": "/franka/joint_states"},
        "gripper": {
            "type": "Franka",
            "action": "/franka_gripper",
            "states": "/franka_gripper/joint_states",
            "joint": "fr3_finger_joint1",
            "closed": 0.0,
            "open": 0.04,
        },
        "force": FRANKA_FORCE | {"frame": "fr3_link0"},
    },
    "ur5e": {
        "arm": {"action": "/joint_trajectory_controller/follow_joint_trajectory"},
        "gripper": {
            "type": "ParallelGripperCommand",
            "action": "/robotiq_gripper_controller/gripper_cmd",
            "joint": "robotiq_85_left_knuckle_joint",
            "closed": 0.7929,
            "open": 0.0,
        },
        "force": {"topic": "/force_torque_sensor_broadcaster/wrench", "frame": "tool0"},
    },
    "xarm6": {
        "arm": {"action": "/xarm6_traj_controller/follow_joint_trajectory", "states": "/xarm/joint_states"},
        "gripper": {"action": "/xarm_gripper/gripper_action", "joint": "drive_joint", "closed": 0.85, "open": 0.0},
        "force": {"topic": "/xarm/uf_ftsensor_ext_states", "frame": "link6"},
    },
}


def with_driver(profile: Profile) -> Profile:
    """Return the profile with a `[ros]` table: its own, or else the table of the built-in arm with that name."""
    if profile.ros is None and profile.name in DRIVERS:
        cameras = {"camera": _realsense("camera"), "cameras": {name: _realsense(name) for name in profile.cameras}}
        settings = RosSettings.model_validate(DRIVERS[profile.name] | cameras)
        profile = profile.model_copy(update={"ros": settings})
    wired_cameras(profile)
    return profile


def ros_word(name: str) -> str:
    """Return a camera's name in the letters that ROS allows in a name."""
    return re.sub(r"^(?=\d)|\W", "_", name, flags=re.ASCII)


def _realsense(name: str) -> dict[str, str]:
    return {key: topic.format(ros_word(name)) for key, topic in REALSENSE.items()}
