"""`Look`: move the camera and take a frame."""

from collections.abc import Iterator, Sequence

import numpy as np

from surehand.perception.viewpoints import Viewpoint, reach_view, viewpoints
from surehand.robot.poses import Array
from surehand.robot.profile import Position
from surehand.robot.protocol import Robot
from surehand.skills.contract import Arguments, Option, Tool, ToolResult
from surehand.skills.planner import Leg, back_out, follow
from surehand.skills.situation import Situation

DWELL = 1.0  # seconds that a look costs beyond its own travel: settling, the frame, and the longer way onward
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
        if situation.belief.held is None:  # a held object fills the view
            yield from (
                o
                for o in self._appraised(situation, viewpoints(situation.belief.arm), situation.outlook)
                if o.informative
            )

    def appraise(self, situation: Situation, arguments: LookArguments) -> Option:
        view = _viewpoint(situation, arguments)
        return (
            next(self._appraised(situation, [view], situation.revealed_from([view])))
            if view
            else super().appraise(situation, arguments)
        )

    def obstacle(self, situation: Situation, arguments: LookArguments) -> str | None:
        if situation.belief.held is not None:
            return "The held object would fill the view. Place it first."
        return None if _route(situation, arguments) else "The camera cannot get there through space known to be empty."

    def run(self, robot: Robot, situation: Situation, arguments: LookArguments) -> ToolResult:
        belief, leg = situation.belief, _route(situation, arguments)
        assert leg is not None
        if not follow(robot, belief.arm, [leg]):
            belief.touched(robot.state())
            back_out(robot, belief.arm, leg)
            return ToolResult("contact", "touched something on the way, and backed out")
        known = set(belief.tracks.by_id)
        belief.add(belief.observe(robot.capture()))
        new = len(set(belief.tracks.by_id) - known)
        return ToolResult("seen", f"saw {new} new object{'s' * (new != 1)}", {"new_objects": new})

    def _appraised(
        self, situation: Situation, views: Sequence[Viewpoint], shares: dict[str, Array]
    ) -> Iterator[Option]:
        belief = situation.belief
        speeds = belief.profile.per_joint("velocity") * belief.profile.motion.speed_fraction
        best = situation.matches[0] if situation.target else None  # the purpose names what matters most first
        telling = (
            ["label", "grasp", "depth"]
            if best and best.score > 0.9
            else ["occlusion", "identity", "label", "grasp", "depth"]
        )
        for index, view in enumerate(views):
            repeated = any(taken.repeats(view.T_base_camera) for taken in belief.current_views)
            shown = {name: float(share[index]) for name, share in shares.items() if share[index] > 0 and not repeated}
            seconds = 1.875 * float((np.abs(view.joints - situation.joints) / speeds).max()) + DWELL
            parts = [PURPOSES[name].format(shown[name]) for name in telling if name in shown][:2]
            arguments = {"eye": view.eye.tolist(), "target": view.target.tolist()}
            yield Option(self.name, arguments, seconds, f"see {' and '.join(parts) or 'more of the table'}", shown)


def _viewpoint(situation: Situation, arguments: LookArguments) -> Viewpoint | None:
    eye, target = np.array(arguments.eye), np.array(arguments.target)
    return reach_view(situation.belief.arm, eye, target) if np.linalg.norm(eye - target) > 0.01 else None


def _route(situation: Situation, arguments: LookArguments) -> Leg | None:
    def plan() -> Leg | None:
        view = _viewpoint(situation, arguments)
        return view and situation.planner.transit(situation.joints, view.joints)

    return situation.once(arguments, plan)
