"""What follows from the belief for one arm and one goal: matches, uncertainty maps, grasps and plans."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy.special import logit

from surehand.goal import Goal
from surehand.instruction import Query
from surehand.perception.analysis.grasp_ranking import Candidate
from surehand.perception.analysis.grasps import GraspSource
from surehand.perception.analysis.maps import Maps, uncertainty_maps
from surehand.perception.analysis.matching import Match, Matcher
from surehand.perception.analysis.viewpoints import reveals, viewpoints
from surehand.perception.belief.belief import Belief
from surehand.perception.belief.occupancy import Space
from surehand.perception.belief.tracks import Track
from surehand.perception.geometry.cloud import TOUCH_DISTANCE
from surehand.perception.grounding.identity import MAX_LOG_ODDS, chances
from surehand.perception.segmentation.segmentation import Segmenter
from surehand.robot.arm import Arm
from surehand.robot.operator import Operator
from surehand.robot.poses import Array
from surehand.robot.profile import Profile
from surehand.skills.motion.close_looks import settled_share
from surehand.skills.motion.grasp_search import GraspSearch
from surehand.skills.motion.pick_plan import PickPlan, plan_pick
from surehand.skills.motion.planner import Planner, payload_of
from surehand.skills.notes import GoalNotes

T = TypeVar("T")

PLAUSIBLE = 0.002  # a fit below this is not worth planning a grasp for
SCRAP = 0.045  # metres across
RIVAL = 0.15  # an object whose body scores this much is a candidate until it is eliminated
PLAIN_ODDS = 4.0  # an object with these log-odds fits, whatever a further view may show
SLIGHT_DOUBT, LEAST_APART = 0.02, 0.02
MIN_HIDING_ROOM = 1.5  # voxels of the occlusion map beneath an object that make it worth lifting


class Uncovering(NamedTuple):
    """An object that is worth lifting, with the fields of the `Option` that would lift it."""

    track: Track
    purpose: str
    reveals: dict[str, float]
    calls: int


@dataclass(eq=False)
class BeliefReading:
    """The part of a `Situation` that only reads the belief.

    The episode builds a new one after every call, so everything that it derives can be cached.
    """

    belief: Belief
    arm: Arm
    joints: Array
    gripper_width: float
    goal: Goal
    notes: GoalNotes
    matcher: Matcher
    segmenter: Segmenter | None = None
    grasp_source: GraspSource | None = None
    operator: Operator | None = None

    def __post_init__(self) -> None:
        self._worked_out: dict[Hashable, Any] = {}

    def once(self, key: Hashable, work: Callable[[], T]) -> T:
        """`work()`, remembered under `key`, so that a call is planned once for checking it and running it."""
        if key not in self._worked_out:
            self._worked_out[key] = work()
        return self._worked_out[key]

    @property
    def query(self) -> Query:
        return self.goal.object

    @property
    def profile(self) -> Profile:
        return self.belief.profile

    @property
    def held(self) -> int | None:
        """The id of the object in the gripper."""
        return None if self.belief.held is None else self.belief.held.track.id

    @property
    def grip_force(self) -> float:
        return self.notes.force or self.profile.gripper.grip_force

    @cached_property
    def space(self) -> Space:
        return self.belief.space()

    @cached_property
    def matches(self) -> list[Match]:
        """Every known object, the held one included, best fit first."""
        belief = self.belief
        tracks = [*([belief.held.track] if belief.held else []), *belief.tracks.values()]
        eliminated = self.notes.eliminated
        found = [self.matcher.match(t, self.query, self.space, t.id in eliminated, belief.held) for t in tracks]
        if self.matcher.mapped:
            return sorted(found, key=self._odds, reverse=True)
        return sorted(found, key=lambda match: (match.track.id != self.notes.meant, -match.fit * _substance(match)))

    @cached_property
    def odds(self) -> tuple[float, ...]:
        """For each of `matches`, the log-odds that it is the object meant, against none of them being so."""
        return tuple(map(self._odds, self.matches))

    @cached_property
    def chances(self) -> dict[Match, float]:
        """The probability that each object is the one meant, if unseen space is left out of account."""
        return dict(zip(self.matches, chances(self.odds)[0].tolist(), strict=True))

    @cached_property
    def doubts(self) -> dict[Match, float]:
        """The objects that a better picture could still confirm or rule out, the most doubtful first."""
        if not self.matcher.mapped or self.belief.held is not None or self.notes.meant is not None:
            return {}
        each = {match: 2 * min(p, 1 - p) for match, p in self.chances.items() if match.odds < PLAIN_ODDS}
        return {match: each[match] for match in sorted(each, key=each.__getitem__)[::-1] if each[match] > SLIGHT_DOUBT}

    def _odds(self, match: Match) -> float:
        if match.track.id == self.notes.meant:
            return 2 * MAX_LOG_ODDS
        return float(logit(max(match.fit, 1e-9)) + self.once(("apart", match.track.id), lambda: self._apart(match)))

    def _apart(self, match: Match) -> float:
        """The log of the chance that a track is a thing of its own, and no scrap or piece of a larger one."""
        cloud = match.track.cloud
        larger = [t.cloud for t in self.belief.tracks.values() if len(t.cloud.points) > 2 * len(cloud.points)]
        shared = max((cloud.share_near(other, TOUCH_DISTANCE) for other in larger), default=0.0)
        size = min(1.0, cloud.diameter / self.belief.profile.smallest_object)
        return float(np.log(max(size**2 * (1 - shared) ** 3, LEAST_APART)))

    @cached_property
    def plausible_matches(self) -> list[Match]:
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
        return Planner(self.arm, self.space.clearance, self.gripper_width, payload)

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
        poses = np.array([view.T_base_camera for view in viewpoints(self.arm)])
        if self.belief.held is None:
            return self.shown_from(poses)
        return reveals(self.maps, self.space, self.belief.current_views, poses, ["occlusion"])

    def shown_from(self, poses: Array) -> dict[str, Array]:
        """For each map, the share (V,) that cameras at `poses` (V, 4, 4) would show anew."""
        shares = reveals(self.maps, self.space, self.belief.current_views, poses)
        if self.matcher.mapped:
            shares["identity"] = settled_share(self.space, self.doubts, self.belief.current_views, poses)
        return shares

    def reveals(self, T_base_camera: Array) -> dict[str, float]:
        """For `Option.reveals`: the share of each map that a camera at this pose would show anew."""
        if any(view.repeats(T_base_camera) for view in self.belief.current_views):
            return {}
        shares = self.shown_from(np.array([T_base_camera], dtype=float))
        return {name: float(share[0]) for name, share in shares.items() if share[0] > 0}

    @property
    def grasp_search(self) -> GraspSearch:
        return GraspSearch(self.belief, self.arm, self.notes, self.grasp_source)

    def candidates(self, track: Track) -> list[Candidate]:
        """The grasps on an object that are clear and have not failed before, best first."""
        return self.once(("grasps", track.id), lambda: self.grasp_search.usable(track))

    def pick(self, track: Track) -> PickPlan | None:
        """The best way to take an object from where the arm is now; None if there is no clear one."""
        found = self.candidates(track)
        return self.once(("pick", track.id), lambda: plan_pick(found, track, self.space, self.planner, self.joints))

    @property
    def stuck(self) -> Track | None:
        """The likely target, if the gripper is free, nothing lies on it, and yet there is no way to take it."""
        target = self.target
        if target is None or self.belief.held or self.matches[0].fit < RIVAL or self.space.object_on_top_of(target):
            return None
        return None if self.pick(target) else target

    @cached_property
    def uncoverings(self) -> list[Uncovering]:
        """The objects worth moving aside: one that lies on the likely target, and any that could hide it beneath."""
        space, target, found = self.space, self.target, []
        if target is not None and self.matches[0].fit > RIVAL / 3 and (top := space.object_on_top_of(target)):
            while (higher := space.object_on_top_of(top)) is not None:
                top = higher
            found.append(Uncovering(top, f"take object {top.id} off the likely target", {"burden": 1.0}, 3))
        for track in self.belief.tracks.values():
            if (track.hollow or space.base_of(track) > 0) and not track.looked_under:
                room = float(space.hiding[space.prism(track.cloud, -0.005, 0.0)].sum())
                if room > MIN_HIDING_ROOM:
                    reveals = {"beneath": room / float(space.hiding.sum())}
                    found.append(Uncovering(track, f"see what is under object {track.id}", reveals, 3))
        return found

    @property
    def stands_in_blocked_space(self) -> bool:
        return bool(self.planner.gaps(self.joints[None])[0] <= 0)


def _substance(match: Match) -> float:
    """Of two tracks that both fit, a mere scrap ranks second."""
    return min(1.0, match.track.cloud.diameter / SCRAP) ** 2
