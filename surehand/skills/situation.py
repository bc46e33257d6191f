"""One moment of an episode: the belief, the arm and the request, with what follows from them."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from surehand.perception.affordance import Candidate, candidates
from surehand.perception.belief import Belief
from surehand.perception.grasps import GraspSource, antipodal, checked
from surehand.perception.maps import Maps, uncertainty_maps
from surehand.perception.matching import Match, Matcher
from surehand.perception.space import Space
from surehand.perception.tracks import Track
from surehand.perception.viewpoints import Viewpoint, reveals, viewpoints
from surehand.robot.poses import Array, angle_between
from surehand.skills.pick_plan import PickPlan, plan_pick
from surehand.skills.planner import Planner, payload_of

T = TypeVar("T")

PLAUSIBLE = 0.002  # a match below this is not worth planning a grasp for
SAME_GRASP = (0.012, 0.35)  # metres and radians within which a grasp repeats a failed one


@dataclass(eq=False)
class Situation:
    """Tools read it to propose calls. It is made anew after every call, so all that it derives can be cached."""

    belief: Belief
    joints: Array
    gripper_width: float
    time: float
    words: str
    matcher: Matcher
    grasp_source: GraspSource | None = None

    def __post_init__(self) -> None:
        self._worked_out: dict[Hashable, Any] = {}

    def once(self, key: Hashable, work: Callable[[], T]) -> T:
        """`work()`, remembered under `key`, so that a call is planned once for checking it and running it."""
        if key not in self._worked_out:
            self._worked_out[key] = work()
        return self._worked_out[key]

    @cached_property
    def space(self) -> Space:
        return self.belief.space()

    @cached_property
    def matches(self) -> list[Match]:
        """Every known object, the held one included, best fit first."""
        held = [self.belief.held.track] if self.belief.held else []
        tracks = [*held, *self.belief.tracks.by_id.values()]
        return sorted((Match(t, self.matcher.readings(t, self.words)) for t in tracks), key=lambda match: -match.odds)

    @cached_property
    def target(self) -> Track | None:
        """The object that fits the words best, unless none fits at all."""
        return self.matches[0].track if self.matches and self.matches[0].score > PLAUSIBLE else None

    @cached_property
    def planner(self) -> Planner:
        held = self.belief.held
        payload = payload_of(held.shape, held.base, held.T_base_grasp) if held else None
        return Planner(self.belief.arm, self.space.clearance, self.gripper_width, payload)

    @cached_property
    def maps(self) -> Maps:
        target = None if self.belief.held else self.target
        found = self.candidates(target) if target else []
        return uncertainty_maps(self.space, self.belief.voxels, self.matches, target, found)

    @cached_property
    def outlook(self) -> dict[str, Array]:
        """For each map, the share of it that each of the arm's standard viewpoints would show anew."""
        return self.revealed_from(viewpoints(self.belief.arm))

    def revealed_from(self, views: Sequence[Viewpoint]) -> dict[str, Array]:
        poses = np.array([view.T_base_camera for view in views])
        return reveals(self.maps, self.space, self.belief.current_views, poses)

    def candidates(self, track: Track) -> list[Candidate]:
        """The grasps on an object that are clear and have not failed before, best first."""

        def search() -> list[Candidate]:
            points, gripper = self.space.shapes[track.id].points, self.belief.profile.gripper
            grasps = (
                checked(self.grasp_source(points.copy(), gripper)) if self.grasp_source else antipodal(points, gripper)
            )
            failed = [attempt.T_base_tool for attempt in self.belief.attempts]
            fresh = (grasp for grasp in grasps if not any(_repeats(grasp.T_base_tool, pose) for pose in failed))
            return candidates(fresh, points, self.space.clearance_around(track), self.belief.arm)

        return self.once(("candidates", track.id), search)

    def pick(self, track: Track) -> PickPlan | None:
        """The best way to take an object from where the arm is now; None if there is no clear one."""
        found = self.candidates(track)
        return self.once(("pick", track.id), lambda: plan_pick(found, track, self.space, self.planner, self.joints))


def _repeats(T_a: Array, T_b: Array) -> bool:
    return bool(abs(T_a[:3, 3] - T_b[:3, 3]).max() < SAME_GRASP[0] and angle_between(T_a, T_b) < SAME_GRASP[1])
