"""What the solvability model is told about a belief. Nothing here names a task or comes from a simulator."""

from dataclasses import dataclass

import numpy as np

from surehand.perception.matching import SUREST, Match
from surehand.perception.space import NOBODY
from surehand.perception.voxels import OCCUPIED, VOXEL
from surehand.skills.pick_plan import PickPlan
from surehand.skills.registry import Registry
from surehand.skills.situation import Situation

Features = dict[str, float]
NO_MATCH = float(np.log(SUREST))


@dataclass(frozen=True)
class Evidence:
    """All that `p_int` and `p_right` are computed from."""

    search: Features
    stages: Features | None
    """Of the planned pick; None without one."""
    outlook: Features
    """With the factors, the state from which an option's gain is predicted."""
    has_target: bool
    may_be_absent: bool
    lacking: str | None
    """The factor that is zero because a delivery has no grasp or no path yet."""


def evidence_in(situation: Situation, registry: Registry) -> Evidence:
    belief, target, search = situation.belief, situation.target, search_features(situation)
    stages, lacking = None, None
    if belief.held is not None:
        place = registry["Place"]
        lacking = (
            "grasp" if belief.held.track is not target else place.obstacle(situation, place.arguments()) and "path"
        )
    elif target is None or not situation.candidates(target):
        lacking = "grasp"
    elif (pick := situation.pick(target)) is None:
        lacking = "path"
    else:
        stages = grasp_features(situation, situation.matches[0], pick)
    # After touching what it took for the target, the controller cannot honestly say that there is none.
    may_be_absent = belief.held is None and not belief.attempts
    return Evidence(search, stages, outlook_features(situation, search), target is not None, may_be_absent, lacking)


def search_features(situation: Situation) -> Features:
    """Evidence on where the target is: the best-fitting object, another, hidden, or nowhere."""
    matches, space = situation.matches, situation.space
    best = matches[0] if matches else None
    hiding = space.hiding[space.hiding > 0]
    return {
        "odds": best.odds if best else NO_MATCH,
        "best_reading": float(best.readings.max()) if best else NO_MATCH,
        "worst_reading": float(best.readings.min()) if best else NO_MATCH,
        "pixels": float(np.log(best.pixels)) if best else 0.0,
        "viewpoints": min(3, len(best.readings)) if best else 0,
        "rival_odds": matches[1].odds if len(matches) > 1 else NO_MATCH,
        "rival_doubt": float(np.log(1e-2 + sum(match.doubt for match in matches[1:]))),
        "smallest_glimpse": float(np.log(min((match.pixels for match in matches), default=1000))),
        "hiding_tight": float(np.log1p(len(hiding))),
        "hiding_medium": float(np.log1p((hiding > 0.5).sum())),
        "hiding_roomy": float(np.log1p((hiding > 0.9).sum())),
        "hiding_in_reach": float(np.log1p(hiding.sum() * situation.outlook["occlusion"].max(initial=0.0))),
        "unexplained": float(np.log1p((space.owner == NOBODY).sum())),
        "failures": min(2, len(situation.belief.attempts)),
    }


def grasp_features(situation: Situation, match: Match, plan: PickPlan) -> Features:
    """Evidence on whether a planned pick will work."""
    space, track, candidate = situation.space, match.track, plan.candidate
    cloud, T = space.shapes[track.id], candidate.grasp.T_base_tool
    heights = space.grid.centers[0, 0, :, 2]
    collar = space.prism(cloud, 0.02, above=VOXEL) & ~space.prism(cloud, 0.005, above=VOXEL)
    doubts = situation.belief.voxels.depth_doubt[(space.owner == track.id) & (space.state == OCCUPIED)]

    def unseen_share(lowest: float) -> float:
        band = collar & (heights > lowest)
        return float((band & space.unknown).sum() / max(1, band.sum()))

    return {
        "score": candidate.grasp.score,
        "gripper_gap": candidate.clearance,
        "robot_gap": plan.clearance,
        "width": candidate.grasp.width,
        "finger_gap": candidate.opening - candidate.grasp.width,
        "tilt": float(np.arccos(np.clip(-T[2, 2], -1, 1))),
        "height": float(T[2, 3]),
        "bite": cloud.top - float(T[2, 3]),
        "off_centre": float(np.linalg.norm(T[:2, 3] - cloud.center[:2])),
        "guessed": cloud.breadth - track.cloud.breadth,
        "breadth": cloud.breadth,
        "diameter": cloud.diameter,
        "unseen_at_top": unseen_share(cloud.top - VOXEL),
        "unseen_at_fingers": unseen_share(float(T[2, 3]) - VOXEL),
        "depth_doubt": float(doubts.mean()) if len(doubts) else 1.0,
        "pixels": float(np.log(match.pixels)),
        "viewpoints": min(3, len(match.readings)),
        "disturbed": float(track.disturbed),
        "failures": min(2, len(situation.belief.attempts)),
    }


def outlook_features(situation: Situation, search: Features) -> Features:
    maps = situation.maps
    return {
        **{name: search[name] for name in ("odds", "rival_odds", "pixels", "hiding_tight", "hiding_roomy", "failures")},
        "identity_mass": float(np.log1p(maps.identity.sum())),
        "grasp_mass": float(np.log1p(maps.grasp.sum())),
    }
