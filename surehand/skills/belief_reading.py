"""Derives matches, uncertainty maps, grasps and plans from the belief, for one arm and one goal."""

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

MIN_TARGET_FIT = 0.002  # no grasp is planned for an object whose `Match.fit` is lower
FRAGMENT_DIAMETER = 0.045  # metres; a smaller track may be only a fragment of an object, and ranks lower
PLAUSIBLE_SCORE = 0.15  # an object that scores higher is a candidate for the target until it is eliminated
MIN_FIT_TO_UNCOVER = PLAUSIBLE_SCORE / 3  # a target with a higher fit is worth lifting another object off
SETTLED_ODDS = 4.0  # an object with these log-odds matches, and needs no further view
MIN_DOUBT = 0.02  # a smaller doubt about an object's identity is ignored
MIN_SEPARATE_CHANCE = 0.02  # the floor on the probability that a track is a separate object
MIN_HIDING_ROOM = 1.5  # an object is worth lifting if more voxels of the occlusion map than this lie beneath it
UNCOVERING_CALLS = 3  # the extra calls budgeted for moving an object aside and seeing what it covered


class Uncovering(NamedTuple):
    """An object that is worth lifting to expose what lies beneath it, with the fields of the `Option` to do so."""

    track: Track
    purpose: str
    reveals: dict[str, float]
    """Its key is `burden` for an object on the target, or `beneath` for an object that could hide the target."""
    calls: int


@dataclass(eq=False)
class BeliefReading:
    """The part of a `Situation` that only reads the belief.

    The episode builds a new instance after every call, so every derived value can be cached.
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
        self._cache: dict[Hashable, Any] = {}

    def once(self, key: Hashable, work: Callable[[], T]) -> T:
        """Return `work()`, cached under `key`. Tools use this to plan a call once for both `obstacle` and `run`."""
        if key not in self._cache:
            self._cache[key] = work()
        return self._cache[key]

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
        """The force to grip with, in newtons: the profile's, unless it was raised after a slip."""
        return self.notes.force or self.profile.gripper.grip_force

    @cached_property
    def space(self) -> Space:
        return self.belief.space()

    @cached_property
    def matches(self) -> list[Match]:
        """The match of every known object, including the held object, best first."""
        belief = self.belief
        tracks = [*([belief.held.track] if belief.held else []), *belief.tracks.values()]
        eliminated = self.notes.eliminated
        found = [self.matcher.match(t, self.query, self.space, t.id in eliminated, belief.held) for t in tracks]
        if self.matcher.mapped:
            return sorted(found, key=self._target_odds, reverse=True)
        return sorted(found, key=lambda match: (match.track.id != self.notes.meant, -match.fit * _size_weight(match)))

    @cached_property
    def odds(self) -> tuple[float, ...]:
        """For each of `matches`, the log-odds that the object is the target rather than that no object is."""
        return tuple(map(self._target_odds, self.matches))

    @cached_property
    def chances(self) -> dict[Match, float]:
        """The probability that each object is the target, ignoring unseen space."""
        return dict(zip(self.matches, chances(self.odds)[0].tolist(), strict=True))

    @cached_property
    def doubts(self) -> dict[Match, float]:
        """The doubt in [0, 1] about each object that a better picture could confirm or rule out, highest first.

        It is empty without an identity map, while an object is held, and once the operator has chosen an object.
        """
        if not self.matcher.mapped or self.belief.held is not None or self.notes.meant is not None:
            return {}
        each = {match: 2 * min(p, 1 - p) for match, p in self.chances.items() if match.odds < SETTLED_ODDS}
        return {match: each[match] for match in sorted(each, key=each.__getitem__)[::-1] if each[match] > MIN_DOUBT}

    def _target_odds(self, match: Match) -> float:
        """Return one entry of `odds`. The operator's choice outweighs any score."""
        if match.track.id == self.notes.meant:
            return 2 * MAX_LOG_ODDS
        separate = self.once(("separate", match.track.id), lambda: self._log_chance_separate(match))
        return float(logit(max(match.fit, 1e-9)) + separate)

    def _log_chance_separate(self, match: Match) -> float:
        """Return the log probability that a track is a separate object, rather than a fragment of a larger object."""
        cloud = match.track.cloud
        larger = [t.cloud for t in self.belief.tracks.values() if len(t.cloud.points) > 2 * len(cloud.points)]
        shared = max((cloud.share_near(other, TOUCH_DISTANCE) for other in larger), default=0.0)
        size = min(1.0, cloud.diameter / self.profile.smallest_object)
        return float(np.log(max(size**2 * (1 - shared) ** 3, MIN_SEPARATE_CHANCE)))

    @cached_property
    def plausible_matches(self) -> list[Match]:
        """The matches whose appearance is plausible and that have not been eliminated."""
        return [match for match in self.matches if match.score > PLAUSIBLE_SCORE and not match.eliminated]

    @cached_property
    def target(self) -> Track | None:
        """The likely target: the object that matches the words best. None if no object matches at all."""
        return self.matches[0].track if self.matches and self.matches[0].fit > MIN_TARGET_FIT else None

    @cached_property
    def anchor(self) -> Track | None:
        """The object that is most likely the goal's destination. None if that is a place, or has not been seen."""
        if isinstance(query := self.goal.anchor, str):
            return None
        found = [self.matcher.match(track, query, self.space, False) for track in self.belief.tracks.values()]
        best = max(found, key=lambda match: match.fit * _size_weight(match), default=None)
        return best.track if best and best.fit > MIN_TARGET_FIT else None

    @cached_property
    def planner(self) -> Planner:
        """A motion planner for the current obstacles, finger gap and held object."""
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
        """For each map, the share that each of the arm's standard viewpoints would newly show.

        No look is possible while an object is held. Then only the occlusion map is given, which the estimator needs.
        """
        poses = np.array([view.T_base_camera for view in viewpoints(self.arm)])
        if self.belief.held is None:
            return self.shown_from(poses)
        return reveals(self.maps, self.space, self.belief.current_views, poses, ["occlusion"])

    def shown_from(self, poses: Array) -> dict[str, Array]:
        """Return, for each map, the share (V,) that cameras at `poses` (V, 4, 4) would newly show."""
        shares = reveals(self.maps, self.space, self.belief.current_views, poses)
        if self.matcher.mapped:
            shares["identity"] = settled_share(self.space, self.doubts, self.belief.current_views, poses)
        return shares

    def reveals(self, T_base_camera: Array) -> dict[str, float]:
        """Return the share of each map that a camera at this pose would newly show, for use as `Option.reveals`."""
        if any(view.repeats(T_base_camera) for view in self.belief.current_views):
            return {}
        shares = self.shown_from(np.array([T_base_camera], dtype=float))
        return {name: float(share[0]) for name, share in shares.items() if share[0] > 0}

    @property
    def grasp_search(self) -> GraspSearch:
        return GraspSearch(self.belief, self.arm, self.notes, self.grasp_source)

    def candidates(self, track: Track) -> list[Candidate]:
        """Return the grasps on an object that are collision-free and have not failed before, best first."""
        return self.once(("grasps", track.id), lambda: self.grasp_search.usable(track))

    def pick(self, track: Track) -> PickPlan | None:
        """Return the best plan to pick an object from the arm's current pose, or None if no plan is clear."""
        found = self.candidates(track)
        return self.once(("pick", track.id), lambda: plan_pick(found, track, self.space, self.planner, self.joints))

    @property
    def stuck(self) -> Track | None:
        """The likely target if it has no clear pick, although the gripper is empty and nothing lies on it."""
        target = self.target
        if target is None or self.belief.held or self.matches[0].fit < PLAUSIBLE_SCORE:
            return None
        return None if self.space.object_on_top_of(target) or self.pick(target) else target

    @cached_property
    def uncoverings(self) -> list[Uncovering]:
        """The objects worth moving aside: the topmost object on the likely target, and any that could hide it."""
        space, target, found = self.space, self.target, []
        if target is not None and self.matches[0].fit > MIN_FIT_TO_UNCOVER and (top := space.object_on_top_of(target)):
            while (higher := space.object_on_top_of(top)) is not None:
                top = higher
            purpose = f"take object {top.id} off the likely target"
            found.append(Uncovering(top, purpose, {"burden": 1.0}, UNCOVERING_CALLS))
        for track in self.belief.tracks.values():
            if (track.hollow or space.base_of(track) > 0) and not track.looked_under:
                room = float(space.hiding[space.prism(track.cloud, -0.005, 0.0)].sum())
                if room > MIN_HIDING_ROOM:
                    reveals = {"beneath": room / float(space.hiding.sum())}
                    found.append(Uncovering(track, f"see what is under object {track.id}", reveals, UNCOVERING_CALLS))
        return found

    @property
    def stands_in_blocked_space(self) -> bool:
        """Whether the arm, where it is now, overlaps space that the belief does not know to be empty."""
        return bool(self.planner.gaps(self.joints[None])[0] <= 0)


def _size_weight(match: Match) -> float:
    """Return a weight in [0, 1] that ranks a small fragment below a whole object that matches equally well."""
    return min(1.0, match.track.cloud.diameter / FRAGMENT_DIAMETER) ** 2
