"""`Look`: move the wrist camera and take a frame, or take one with a fixed camera."""

from collections.abc import Iterator
from typing import Annotated, Self

import numpy as np
from pydantic import TypeAdapter, WithJsonSchema, model_validator

from surehand.errors import InputError
from surehand.perception.analysis.vantages import Aside, fixed_view
from surehand.perception.analysis.viewpoints import Viewpoint, reach_view
from surehand.robot.cameras import MIN_AIM_DISTANCE
from surehand.robot.poses import Array
from surehand.robot.protocol import Robot, capture_with
from surehand.robot.values import IF_GIVEN, Position
from surehand.skills.motion.close_looks import close_views
from surehand.skills.motion.planner import Leg, back_out, follow
from surehand.skills.motion.travel import travel_seconds
from surehand.skills.situation import Situation
from surehand.skills.tool import Arguments, Option, Tool, ToolResult

LOOK_OVERHEAD_SECONDS = 1.0  # a look's cost beyond its own travel: settling, the exposure, and the longer path onward
FIXED_LOOK_SECONDS = 0.2  # a look that moves nothing only waits for a new exposure and its transfer
RECOGNISED_SCORE = 0.9  # once the target scores higher, a look's stated purpose omits finding and identifying it
# How a look's purpose describes each key of `Option.reveals`, in order of importance.
PURPOSES = {
    "occlusion": "{:.0%} of the places that could hide the target",
    "identity": "{:.0%} of the doubtful surfaces",
    "label": "{:.0%} of the sides that could bear the label",
    "depth": "{:.0%} of the badly measured surface",
    "grasp": "{:.0%} of what decides the grasp",
}


# The schema leaves out the null, so that a client which reads it sees a plain array.
_Point = Annotated[Position | None, WithJsonSchema(TypeAdapter(Position).json_schema())]


class LookArguments(Arguments):
    eye: _Point = IF_GIVEN
    target: _Point = IF_GIVEN
    camera: str | None = IF_GIVEN
    aside: Aside | None = IF_GIVEN

    @model_validator(mode="after")
    def _one_kind_of_look(self) -> Self:
        missing = [name for name in ("eye", "target") if getattr(self, name) is None]
        if self.camera is None and missing:
            raise ValueError(f"{missing[0]}: Field required, unless `camera` names a fixed camera")
        if len(missing) < 2 and (self.camera, self.aside) != (None, None):
            raise ValueError("`eye` and `target` aim the wrist camera; they do not go with `camera` or `aside`")
        return self


class Look(Tool[LookArguments]):
    name = "Look"
    description = (
        "Move the wrist camera to `eye`, point it at `target` (metres, base frame), and take a frame. Or take a frame "
        "with the fixed camera named `camera`; with `aside`, the arm first moves out of its way."
    )
    arguments = LookArguments

    def options(self, situation: Situation) -> Iterator[Option]:
        """Yield the standard views and the close-ups of doubtful objects that would show anything new."""
        belief = situation.belief
        if belief.held is not None and not situation.profile.cameras:
            return
        views, outlook = situation.standard_views, situation.outlook
        shares = np.transpose(list(outlook.values())).tolist()
        if close := close_views(situation.arm, [match.track.cloud for match in situation.doubts]):
            shown_close = situation.shown_from(np.array([view.T_base_camera for view in close]))
            views, shares = [*views, *close], [*shares, *np.transpose(list(shown_close.values())).tolist()]
        unmoved: dict[str | None, dict[str, float]] = {}
        for view, row, seconds in zip(views, shares, _durations(situation, views), strict=True):
            shown = {name: share for name, share in zip(outlook, row, strict=True) if share > 0}
            if view.camera is None:  # a held object would fill the wrist camera's view
                useful = belief.held is None and not any(v.repeats(view.T_base_camera) for v in belief.current_views)
            else:
                without_moving = unmoved.setdefault(view.camera, shown)
                useful = view.aside is None or any(share > without_moving.get(name, 0) for name, share in shown.items())
            if shown and useful:
                yield self._option(situation, view, seconds, shown)

    def appraise(self, situation: Situation, arguments: LookArguments) -> Option:
        if (view := _viewpoint(situation, arguments)) is None:
            return super().appraise(situation, arguments)
        shown = situation.reveals_past(view.robot, view.T_base_camera)
        return self._option(situation, view, _durations(situation, [view])[0], shown)

    def obstacle(self, situation: Situation, arguments: LookArguments) -> str | None:
        profile, holding = situation.profile, situation.belief.held is not None
        try:
            profile.wrist_camera() if arguments.camera is None else profile.camera_name(arguments.camera)
        except InputError as error:
            return str(error)
        if arguments.camera is None:
            if holding:
                return "The held object would fill the view. Place it first."
        elif arguments.aside is None:
            return None
        elif holding:
            return "The arm does not move aside while it holds an object. Place it first."
        mover = "camera" if arguments.camera is None else "arm"
        return (
            None if _route(situation, arguments) else f"The {mover} cannot get there through space known to be empty."
        )

    def run(self, robot: Robot, situation: Situation, arguments: LookArguments) -> ToolResult:
        belief, view = situation.belief, _viewpoint(situation, arguments)
        assert view is not None
        if _moves(view):
            leg = _route(situation, arguments)
            assert leg is not None
            if not follow(robot, situation.arm, [leg]):
                situation.touched(robot.state())
                back_out(robot, situation.arm, leg)
                return ToolResult("contact", "touched something on the way, and backed out")
        known = set(belief.tracks)
        situation.add_frame(capture_with(robot, view.camera))
        new = len(set(belief.tracks) - known)
        return ToolResult("seen", f"saw {new} new object{'s' * (new != 1)}", {"new_objects": new})

    def _option(self, situation: Situation, view: Viewpoint, seconds: float, shown: dict[str, float]) -> Option:
        """Return the option for a viewpoint, with a purpose that names the two main doubts that it addresses."""
        recognised = situation.target is not None and situation.matches[0].score > RECOGNISED_SCORE
        relevant = ("label", "grasp", "depth") if recognised else PURPOSES
        parts = [PURPOSES[name].format(shown[name]) for name in relevant if name in shown][:2]
        if situation.doubts and "identity" in shown and not recognised:
            parts = ["the doubtful objects better", *(part for part in parts[:1] if "occlusion" in shown)]
        arguments: dict[str, object] = {"eye": view.eye.tolist(), "target": view.target.tolist()}
        if view.camera is not None:
            arguments = {"camera": view.camera} | ({"aside": view.aside} if view.aside else {})
        purpose = f"see {' and '.join(parts) or 'more of the table'}"
        return Option(self.name, arguments, seconds, purpose, shown)


def posture_after(situation: Situation, look: Option) -> Array:
    """Return the joints at which one of `Look`'s options would leave the arm."""
    view = _viewpoint(situation, LookArguments(**look.arguments))
    return view.joints if view is not None and _moves(view) else situation.joints


def _durations(situation: Situation, views: list[Viewpoint]) -> list[float]:
    """Return the estimated seconds that a look from each viewpoint would take."""
    ends = np.reshape([view.joints for view in views], (-1, len(situation.joints)))
    moving = travel_seconds(situation.profile, situation.joints, ends) + LOOK_OVERHEAD_SECONDS
    return np.where([_moves(view) for view in views], moving, FIXED_LOOK_SECONDS).tolist()


def _moves(view: Viewpoint) -> bool:
    return view.camera is None or view.aside is not None


def _viewpoint(situation: Situation, arguments: LookArguments) -> Viewpoint | None:
    if arguments.camera is not None:
        return fixed_view(situation.silhouette(), situation.profile.camera_name(arguments.camera), arguments.aside)
    eye, target = np.array(arguments.eye), np.array(arguments.target)
    return reach_view(situation.arm, eye, target) if np.linalg.norm(eye - target) > MIN_AIM_DISTANCE else None


def _route(situation: Situation, arguments: LookArguments) -> Leg | None:
    """Return a clear path to the viewpoint, or None. The result is cached for this situation."""

    def plan() -> Leg | None:
        view = _viewpoint(situation, arguments)
        return situation.planner.transit(situation.joints, view.joints) if view else None

    return situation.once(arguments, plan)
