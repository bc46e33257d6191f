"""`Look`: move the camera and take a frame."""

from collections.abc import Iterator

import numpy as np

from surehand.perception.analysis.viewpoints import Viewpoint, reach_view, viewpoints
from surehand.robot.cameras import MIN_AIM_DISTANCE
from surehand.robot.profile import Position
from surehand.robot.protocol import Robot
from surehand.robot.trajectory import PEAK_TO_MEAN
from surehand.skills.motion.close_looks import close_views
from surehand.skills.motion.planner import Leg, back_out, follow
from surehand.skills.situation import Situation
from surehand.skills.tool import Arguments, Option, Tool, ToolResult

LOOK_OVERHEAD_SECONDS = 1.0  # a look's cost beyond its own travel: settling, the exposure, and the longer path onward
RECOGNISED_SCORE = 0.9  # once the target scores higher, a look's stated purpose omits finding and identifying it
# How a look's purpose describes each key of `Option.reveals`, in order of importance.
PURPOSES = {
    "occlusion": "{:.0%} of the places that could hide the target",
    "identity": "{:.0%} of the doubtful surfaces",
    "label": "{:.0%} of the sides that could bear the label",
    "depth": "{:.0%} of the badly measured surface",
    "grasp": "{:.0%} of what decides the grasp",
}


class LookArguments(Arguments):
    eye: Position
    target: Position


class Look(Tool[LookArguments]):
    name = "Look"
    description = "Move the camera to `eye`, point it at `target` (metres, base frame), and take a frame."
    arguments = LookArguments

    def options(self, situation: Situation) -> Iterator[Option]:
        """Yield the standard viewpoints and the close-ups of doubtful objects that would show anything new."""
        belief = situation.belief
        if belief.held is not None:  # the held object would fill the view
            return
        views, outlook = viewpoints(situation.arm), situation.outlook
        shares = np.transpose(list(outlook.values())).tolist()
        if close := close_views(situation.arm, [match.track.cloud for match in situation.doubts]):
            shown_close = situation.shown_from(np.array([view.T_base_camera for view in close]))
            views, shares = [*views, *close], [*shares, *np.transpose(list(shown_close.values())).tolist()]
        for view, row, seconds in zip(views, shares, _durations(situation, views), strict=True):
            shown = {name: share for name, share in zip(outlook, row, strict=True) if share > 0}
            if shown and not any(taken.repeats(view.T_base_camera) for taken in belief.current_views):
                yield self._option(situation, view, seconds, shown)

    def appraise(self, situation: Situation, arguments: LookArguments) -> Option:
        if (view := _viewpoint(situation, arguments)) is None:
            return super().appraise(situation, arguments)
        return self._option(situation, view, _durations(situation, [view])[0], situation.reveals(view.T_base_camera))

    def obstacle(self, situation: Situation, arguments: LookArguments) -> str | None:
        if situation.belief.held is not None:
            return "The held object would fill the view. Place it first."
        return None if _route(situation, arguments) else "The camera cannot get there through space known to be empty."

    def run(self, robot: Robot, situation: Situation, arguments: LookArguments) -> ToolResult:
        belief, leg = situation.belief, _route(situation, arguments)
        assert leg is not None
        if not follow(robot, situation.arm, [leg]):
            situation.touched(robot.state())
            back_out(robot, situation.arm, leg)
            return ToolResult("contact", "touched something on the way, and backed out")
        known = set(belief.tracks)
        situation.add_frame(robot.capture())
        new = len(set(belief.tracks) - known)
        return ToolResult("seen", f"saw {new} new object{'s' * (new != 1)}", {"new_objects": new})

    def _option(self, situation: Situation, view: Viewpoint, seconds: float, shown: dict[str, float]) -> Option:
        """Return the option for a viewpoint, with a purpose that names the two main doubts that it addresses."""
        recognised = situation.target is not None and situation.matches[0].score > RECOGNISED_SCORE
        relevant = ("label", "grasp", "depth") if recognised else PURPOSES
        parts = [PURPOSES[name].format(shown[name]) for name in relevant if name in shown][:2]
        if situation.doubts and "identity" in shown and not recognised:
            parts = ["the doubtful objects better", *(part for part in parts[:1] if "occlusion" in shown)]
        arguments = {"eye": view.eye.tolist(), "target": view.target.tolist()}
        purpose = f"see {' and '.join(parts) or 'more of the table'}"
        return Option(self.name, arguments, seconds, purpose, shown)


def _durations(situation: Situation, views: list[Viewpoint]) -> list[float]:
    """Return the estimated seconds that a look from each viewpoint would take."""
    profile, joints = situation.profile, situation.joints
    turns = np.abs(np.reshape([view.joints for view in views], (-1, len(joints))) - joints)
    travel = turns / (profile.per_joint("velocity") * profile.motion.speed_fraction)
    return (PEAK_TO_MEAN * travel.max(axis=1) + LOOK_OVERHEAD_SECONDS).tolist()


def _viewpoint(situation: Situation, arguments: LookArguments) -> Viewpoint | None:
    eye, target = np.array(arguments.eye), np.array(arguments.target)
    return reach_view(situation.arm, eye, target) if np.linalg.norm(eye - target) > MIN_AIM_DISTANCE else None


def _route(situation: Situation, arguments: LookArguments) -> Leg | None:
    """Return a clear path to the viewpoint, or None. The result is cached for this situation."""

    def plan() -> Leg | None:
        view = _viewpoint(situation, arguments)
        return situation.planner.transit(situation.joints, view.joints) if view else None

    return situation.once(arguments, plan)
