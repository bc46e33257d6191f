"""ROS 2 messages in rosbridge's JSON form: type names, status codes, stamps and goals."""

from collections.abc import Sequence
from typing import Any

from surehand.robot.ros_settings import RosGripper
from surehand.robot.trajectory import Trajectory

Message = dict[str, Any]

JOINT_STATE = "sensor_msgs/msg/JointState"
WRENCH = "geometry_msgs/msg/WrenchStamped"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
IMAGE, COMPRESSED_IMAGE = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
FOLLOW = "control_msgs/action/FollowJointTrajectory"
GRIPPER_COMMAND = "control_msgs/action/GripperCommand"
PARALLEL_GRIPPER_COMMAND = "control_msgs/action/ParallelGripperCommand"
FRANKA_MOVE, FRANKA_GRASP = "franka_msgs/action/Move", "franka_msgs/action/Grasp"
# Every ROS 2 action server has these two services, named by a suffix to the action's name.
CANCEL_SERVICE, RESULT_SERVICE = "/_action/cancel_goal", "/_action/get_result"
SIMULATED_FRAME_ID = "surehand_sim"  # the frame_id of the joint states of `surehand serve ros`

UNKNOWN, SUCCEEDED, CANCELLED, ABORTED = 0, 4, 5, 6
INVALID_GOAL, INVALID_JOINTS, OLD_STAMP, OFF_PATH, OFF_GOAL = -1, -2, -3, -4, -5
FOLLOW_ERRORS = {
    INVALID_GOAL: "invalid or pre-empted goal",
    INVALID_JOINTS: "invalid joints",
    OLD_STAMP: "old time stamp",
    OFF_PATH: "path tolerance violated",
    OFF_GOAL: "goal tolerance violated",
}
MALFORMED_ERRORS = (KeyError, IndexError, TypeError, ValueError, AttributeError)
"""The exceptions that reading a malformed message can raise."""


def image_type(topic: str) -> str:
    return COMPRESSED_IMAGE if topic.endswith(("/compressed", "/compressedDepth")) else IMAGE


def to_time(seconds: float) -> Message:
    whole, nanoseconds = divmod(round(seconds * 1e9), 10**9)
    return {"sec": whole, "nanosec": nanoseconds}


def to_seconds(time: Message) -> float:
    """Convert a Time or a Duration to seconds. The field names may be those of ROS 2 or ROS 1."""
    whole, nanoseconds = ("sec", "nanosec") if "sec" in time else ("secs", "nsecs")
    return float(time[whole] + time[nanoseconds] * 1e-9)


def header(seconds: float, frame: str = "") -> Message:
    return {"stamp": to_time(seconds), "frame_id": frame}


def stamp_of(message: Message) -> float:
    if not (seconds := to_seconds(message["header"]["stamp"])) > 0:
        raise ValueError("its header has no time stamp")
    return seconds


def fault_in(error: Exception) -> str:
    """Describe what is wrong with a message, given the `MALFORMED_ERRORS` exception that reading it raised."""
    return f"it has no field {error}" if isinstance(error, KeyError) else str(error).rstrip(".")


def follow_goal(names: Sequence[str], trajectory: Trajectory) -> Message:
    """Build a FollowJointTrajectory goal that leaves the controller's own tolerances in force.

    Its stamp is zero, which means "start now", so the two computers' clocks need not agree.
    """
    rows = zip(trajectory.times.tolist(), trajectory.positions.tolist(), trajectory.velocities.tolist(), strict=True)
    points = [{"positions": q, "velocities": v, "time_from_start": to_time(t)} for t, q, v in rows]
    # Rounding leaves speeds of 1e-16, and ros2_controllers rejects a trajectory that does not end at rest.
    points[-1]["velocities"] = [0.0] * len(names)
    return {"trajectory": {"header": header(0), "joint_names": list(names), "points": points}}


def gripper_goal(gripper: RosGripper, position: float, force: float) -> Message:
    if gripper.type == "GripperCommand":
        return {"command": {"position": float(position), "max_effort": float(force)}}
    return {"command": {"name": [gripper.joint], "position": [float(position)], "effort": [float(force)]}}


def franka_move_goal(width: float, speed: float) -> Message:
    return {"width": float(width), "speed": float(speed)}


def franka_grasp_goal(width: float, speed: float, force: float, tolerance: float) -> Message:
    """Build a Grasp goal, which succeeds if the fingers stop within `tolerance` metres of `width`."""
    epsilon = dict.fromkeys(("inner", "outer"), float(tolerance))
    return franka_move_goal(width, speed) | {"force": float(force), "epsilon": epsilon}


def cancel_request(goal: bytes = bytes(16)) -> Message:
    """Build a request for `CANCEL_SERVICE`. The default id and the stamp are zero, which cancels every goal."""
    return {"goal_info": {"goal_id": {"uuid": list(goal)}, "stamp": to_time(0)}}
