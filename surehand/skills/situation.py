"""One moment of an episode: the belief, the arm and the request, with what follows from them."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from surehand.instruction import Query
from surehand.perception.affordance import Candidate
from surehand.perception.belief import Belief
from surehand.perception.grasps import GraspSource
from surehand.perception.maps import Maps, uncertainty_maps
from surehand.perception.matching import Match
from surehand.perception.space import Space
from surehand.perception.tracks import Track
from surehand.perception.viewpoints import reveals, viewpoints
from surehand.robot.frame import Frame
from surehand.robot.operator import Operator
from surehand.robot.poses import Array
from surehand.skills.grasp_search import usable_grasps
from surehand.skills.pick_plan import PickPlan, plan_pick
from surehand.skills.planner import Planner, payload_of

T = TypeVar("T")

PLAUSIBLE = 0.002  # a fit below this is not worth planning a grasp for
SCRAP = 0.045  # metres across
RIVAL = 0.15  # an object whose body scores this much is a candidate until it is eliminated


@dataclass(eq=False)
class Situation:
    """Tools read it to propose calls. It is made anew after every call, so all that it derives can be cached."""

    belief: Belief
    joints: Array
    gripper_width: float
    query: Query
    grasp_source: GraspSource | None = None
    operator: Operator | None = None
    closed_on_something: bool = False
    """Set during a pick, before the belief knows of it: if the call is cut off, the fingers may hold an object."""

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
        belief = self.belief
        tracks = [*([belief.held.track] if belief.held else []), *belief.tracks.by_id.values()]
        found = (belief.matcher.match(t, self.query, self.space, t.id in belief.inquiry.eliminated) for t in tracks)
        return sorted(found, key=lambda match: (match.track.id != belief.inquiry.meant, -match.fit * _substance(match)))

    @cached_property
    def standing(self) -> list[Match]:
        """The objects that look right and have not been eliminated."""
        return [match for match in self.matches if match.score > RIVAL and not match.eliminated]

    @cached_property
    def target(self) -> Track | None:
        """The object that fits the words best, unless none fits at all."""
        return self.matches[0].track if self.matches and self.matches[0].fit > PLAUSIBLE else None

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
        """For each map, the share of it that each of the arm's standard viewpoints would show anew.

        With an object in hand no look is possible, and only the occlusion map, which bears on the odds, is given.
        """
        poses = np.array([view.T_base_camera for view in viewpoints(self.belief.arm)])
        views = self.belief.current_views
        if self.belief.held is None:
            return reveals(self.maps, self.space, views, poses)
        return reveals(self.maps, self.space, views, poses, ["occlusion"])

    def reveals(self, T_base_camera: Array) -> dict[str, float]:
        """For `Option.reveals`: the share of each map that a camera at this pose would show anew."""
        if any(view.repeats(T_base_camera) for view in self.belief.current_views):
            return {}
        shares = reveals(self.maps, self.space, self.belief.current_views, np.array([T_base_camera], dtype=float))
        return {name: float(share[0]) for name, share in shares.items() if share[0] > 0}

    def add_frame(self, frame: Frame) -> None:
        """Put a frame from any camera into the belief."""
        self.belief.add(self.belief.observe(frame))

    def candidates(self, track: Track) -> list[Candidate]:
        """The grasps on an object that are clear and have not failed before, best first."""
        return self.once(("grasps", track.id), lambda: usable_grasps(track, self.belief, self.space, self.grasp_source))

    def pick(self, track: Track) -> PickPlan | None:
        """The best way to take an object from where the arm is now; None if there is no clear one."""
        found = self.candidates(track)
        return self.once(("pick", track.id), lambda: plan_pick(found, track, self.space, self.planner, self.joints))

    @property
    def stuck(self) -> Track | None:
        """The likely target, if the gripper is free, nothing lies on it, and yet there is no way to take it."""
        target = self.target
        if target is None or self.belief.held or self.matches[0].fit < RIVAL or self.space.burden_of(target):
            return None
        return None if self.pick(target) else target


def _substance(match: Match) -> float:
    """Of two tracks that both fit, a mere scrap ranks second."""
    return min(1.0, match.track.cloud.diameter / SCRAP) ** 2
