"""The fields of each type of goal, and the handle through which a simulated controller answers a goal."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from surehand.bridges.ros import messages
from surehand.bridges.ros.messages import Message

TIME = {"sec": int, "nanosec": int}
HEADER = {"stamp": TIME, "frame_id": str}
POINT = {name: [float] for name in ("positions", "velocities", "accelerations", "effort")} | {"time_from_start": TIME}
TOLERANCE = {"name": str, "position": float, "velocity": float, "acceleration": float}
JOINT_STATE = {"header": HEADER, "name": [str], "position": [float], "velocity": [float], "effort": [float]}
GRASP_EPSILON = {"inner": 0.005, "outer": 0.005}  # a number is a float field's default, here from GraspEpsilon.msg
FIELDS: dict[str, Any] = {
    messages.FOLLOW: {
        "trajectory": {"header": HEADER, "joint_names": [str], "points": [POINT]},
        "multi_dof_trajectory": dict,
        "path_tolerance": [TOLERANCE],
        "component_path_tolerance": [dict],
        "goal_tolerance": [TOLERANCE],
        "component_goal_tolerance": [dict],
        "goal_time_tolerance": TIME,
    },
    messages.GRIPPER_COMMAND: {"command": {"position": float, "max_effort": float}},
    messages.PARALLEL_GRIPPER_COMMAND: {"command": JOINT_STATE},
    messages.FRANKA_MOVE: {"width": float, "speed": float},
    messages.FRANKA_GRASP: {"width": float, "epsilon": GRASP_EPSILON, "speed": float, "force": float},
}


class Rejected(Exception):
    """A request or a goal was refused. The message gives the reason."""


@dataclass(eq=False)
class Handle:
    id: str | None
    kind: str
    """The action's type."""
    end: Callable[[int, Message], None]
    """Sends the goal's status and result to the client."""
    report: Callable[[Message], None]
    """Sends feedback to the client."""


def with_defaults(given: Any, shape: Any, where: str = "the goal") -> Any:
    """Return `given` with defaults for the missing fields. Raises `Rejected` for an unknown field or a wrong type."""
    if isinstance(shape, dict):
        given = {} if given is None else with_defaults(given, dict, where)
        if shape is TIME:  # rosbridge takes ROS 1's spelling too
            given = {{"secs": "sec", "nsecs": "nanosec"}.get(key, key): value for key, value in given.items()}
        if unknown := given.keys() - shape.keys():
            raise Rejected(f"{where} has no field {min(unknown)!r}")
        return {key: with_defaults(given.get(key), part, key) for key, part in shape.items()}
    if isinstance(shape, float):
        return shape if given is None else with_defaults(given, float, where)
    if isinstance(shape, list):
        items = with_defaults(given, list, where)
        return [
            float("nan") if item is None and shape == [float] else with_defaults(item, shape[0], where)
            for item in items
        ]
    if given is not None and type(given) is not shape and (shape, type(given)) != (float, int):
        raise Rejected(f"{where} must be of type {shape.__name__}, not {type(given).__name__}")
    return shape() if given is None else shape(given)
