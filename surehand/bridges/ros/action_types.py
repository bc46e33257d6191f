"""Finds out which type an action server has, without sending it a goal."""

import re

from surehand.bridges.ros import messages
from surehand.bridges.ros.link import call_service
from surehand.robot.ros_settings import RosTimeouts

TYPES_BY_RESULT_FIELD = {
    "error_code": (messages.FOLLOW,),
    "state": (messages.PARALLEL_GRIPPER_COMMAND,),
    "effort": (messages.GRIPPER_COMMAND,),
    "success": (messages.FRANKA_MOVE, messages.FRANKA_GRASP),
}


def possible_types(url: str, action: str, timeouts: RosTimeouts) -> tuple[str, ...]:
    """Return the types that the action may have; () if rosbridge does not tell.

    The function asks for the result of a goal that does not exist. rosbridge 2.1 cannot load that service's type, and
    names the type in its error. A rosbridge that can load it returns an empty result, whose fields show the type.
    `/rosapi/action_type` comes last, because rosbridge 2.1 lacks it and users report that it crashes some later rosapi.
    """
    reply = call_service(url, action + messages.RESULT_SERVICE, {}, timeouts)
    if named := re.search(r"class (\w+)_GetResult from package (\w+)", str(reply.values)):
        return (f"{named[2]}/action/{named[1]}",)
    if isinstance(result := reply.fields.get("result"), dict):
        known = (kinds for field, kinds in TYPES_BY_RESULT_FIELD.items() if field in result)
        return next(known, ("type that Surehand does not know",))
    kind = call_service(url, "/rosapi/action_type", {"action": action}, timeouts).fields.get("type")
    return (str(kind),) if kind else ()
