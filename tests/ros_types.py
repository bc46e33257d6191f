"""Checks rosbridge's JSON against ROS 2's type definitions, as rosbags holds them.

rosbags lacks control_msgs, franka_msgs and services, so their fields are listed here, under one package's name.
"""

import base64

from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

POINT = "trajectory_msgs/JointTrajectoryPoint"
FLAGS = "bool stalled, bool reached_goal"
FIELDS = {
    "JointTolerance": "string name, float64 position, float64 velocity, float64 acceleration",
    "GripperCommand": "float64 position, float64 max_effort",
    "FollowJointTrajectoryGoal": "trajectory_msgs/JointTrajectory trajectory, JointTolerance[] path_tolerance, "
    "JointTolerance[] goal_tolerance, builtin_interfaces/Duration goal_time_tolerance",
    "FollowJointTrajectoryResult": "int32 error_code, string error_string",
    "FollowJointTrajectoryFeedback": f"std_msgs/Header header, string[] joint_names, {POINT} desired, {POINT} actual, "
    f"{POINT} error",
    "GripperCommandGoal": "GripperCommand command",
    "GripperCommandResult": f"float64 position, float64 effort, {FLAGS}",
    "ParallelGripperCommandGoal": "sensor_msgs/JointState command",
    "ParallelGripperCommandResult": f"sensor_msgs/JointState state, {FLAGS}",
    "GraspEpsilon": "float64 inner, float64 outer",
    "MoveGoal": "float64 width, float64 speed",
    "GraspGoal": "float64 width, GraspEpsilon epsilon, float64 speed, float64 force",
    **dict.fromkeys(("MoveResult", "GraspResult"), "bool success, string error"),
    **dict.fromkeys(("MoveFeedback", "GraspFeedback"), "float64 current_width"),
    "CancelGoalRequest": "action_msgs/GoalInfo goal_info",
    "CancelGoalResponse": "int8 return_code, action_msgs/GoalInfo[] goals_canceling",
}
STORE = get_typestore(Stores.LATEST)
for name, fields in FIELDS.items():
    STORE.register(get_types_from_msg(fields.replace(", ", "\n"), f"control_msgs/msg/{name}"))


def check(message, kind, whole=True):
    """A client may leave fields out, and rosbridge fills them in; what rosbridge sends is `whole`."""
    fields = dict(STORE.fielddefs[kind if "/" in kind else f"control_msgs/msg/{kind}"][1])
    assert set(message) == set(fields) if whole else set(message) <= set(fields), (kind, list(message))
    for key, value in message.items():
        _check_field(value, *fields[key], whole)


def _check_field(value, node, detail, whole):
    if node == Nodetype.NAME:
        check(value, detail, whole)
    elif node == Nodetype.BASE:
        base = detail[0]
        assert type(value) is {"bool": bool, "string": str, "float32": float, "float64": float}.get(base, int), value
        if "int" in base:
            bits = int(base.rpartition("t")[2])
            assert 0 <= value + (0 if base[0] == "u" else 2 ** (bits - 1)) < 2**bits
    else:
        item, length = detail
        if item == (Nodetype.BASE, ("uint8", 0)) and isinstance(value, str):
            value = base64.b64decode(value, validate=True)
        else:
            assert isinstance(value, list)
            for each in value:
                _check_field(each, *item, whole)
        assert node == Nodetype.SEQUENCE or len(value) == length
