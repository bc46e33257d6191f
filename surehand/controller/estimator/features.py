"""What the solvability model is told about a belief. Nothing here names a task or comes from a simulator."""

from dataclasses import dataclass

import numpy as np

from surehand.instruction import Query
from surehand.perception.analysis.matching import Match
from surehand.perception.belief.voxels import OCCUPIED, VOXEL
from surehand.perception.grounding.recognition import SCORE_CLIP
from surehand.skills.motion.pick_plan import PickPlan
from surehand.skills.registry import Registry
from surehand.skills.situation import Situation
from surehand.skills.tools.place import DELIVERY

Features = dict[str, float]
_OUTLOOK = (
    "odds",
    "rival_odds",
    "pixels",
    "hiding_tight",
    "hiding_roomy",
    "failures",
    "label_unknown",
    "weight_unknown",
    "holes",
    "rivals",
)
PLAINLY = 0.9  # a fit that no further view is likely to overturn
WORTH_SEARCHING = 2.0  # voxels of the occlusion map; the shadow of the lowest thing that hides the smallest has more
LOOKS_TRIED = 4
NO_MATCH = float(np.log(SCORE_CLIP))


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
    odds: tuple[float, ...] | None = None
    """Each object's log-odds by the grounder's identity map, the best first. None with the embedded model."""
    unsearched: bool = False
    """A look that can be made would show a place that could hold the target."""


def evidence_in(situation: Situation, registry: Registry) -> Evidence:
    belief, target, search = situation.belief, situation.target, search_features(situation)
    stages, lacking = None, None
    if belief.held is not None:
        place, arguments = registry.bind(DELIVERY.tool, DELIVERY.arguments)
        lacking = "grasp" if belief.held.track is not target else place.obstacle(situation, arguments) and "path"
    elif target is None or not situation.candidates(target):
        lacking = "grasp"
    elif (pick := situation.pick(target)) is None:
        lacking = "path"
    else:
        stages = grasp_features(situation, situation.matches[0], pick)
    # After touching what it took for the target, the controller cannot honestly say that there is none.
    may_be_absent = belief.held is None and not any(attempt.on_target for attempt in situation.notes.attempts)
    unsearched = may_be_absent and _can_search_further(situation, registry)
    outlook, odds = outlook_features(situation, search), situation.odds if situation.matcher.mapped else None
    return Evidence(search, stages, outlook, target is not None, may_be_absent, lacking, odds, unsearched)


def _can_search_further(situation: Situation, registry: Registry) -> bool:
    if situation.target is not None and situation.matches[0].fit > PLAINLY:
        return False
    look, room = next((tool for tool in registry if tool.name == "Look"), None), situation.space.hiding.sum()
    if look is None or room * situation.outlook["occlusion"].max(initial=0.0) < WORTH_SEARCHING:
        return False
    shown = sorted(look.options(situation), key=lambda option: -option.reveals.get("occlusion", 0.0))[:LOOKS_TRIED]
    worthwhile = (option for option in shown if room * option.reveals.get("occlusion", 0.0) >= WORTH_SEARCHING)
    return any(look.obstacle(situation, look.arguments(**option.arguments)) is None for option in worthwhile)


def search_features(situation: Situation) -> Features:
    """Evidence on where the target is: the best-fitting object, another, hidden, or nowhere."""
    matches, space = situation.matches, situation.space
    best = matches[0] if matches else None
    rivals, notes = [match for match in matches[1:] if not match.eliminated], situation.notes
    hiding = space.hiding[space.hiding > 0]
    return {
        "odds": best.odds if best else NO_MATCH,
        "best_reading": float(best.readings.max()) if best else NO_MATCH,
        "worst_reading": float(best.readings.min()) if best else NO_MATCH,
        "pixels": float(np.log(best.pixels)) if best else 0.0,
        "viewpoints": min(3, len(best.readings)) if best else 0,
        "rival_odds": max((match.odds for match in rivals), default=NO_MATCH),
        "rival_best_reading": max((float(match.readings.max()) for match in rivals), default=NO_MATCH),
        "rival_fit": max((match.fit for match in rivals), default=0.0),
        "rivals": min(2, sum(match is not best for match in situation.plausible_matches)),
        "rival_is_near": float(
            best is not None and any(m is not best and _overlap(m, best) for m in situation.plausible_matches)
        ),
        "rival_is_large": float(bool(rivals) and not space.fits_gripper(max(rivals, key=lambda m: m.odds).track.cloud)),
        "eliminated": float(any(match.eliminated for match in matches)),
        "is_eliminated": float(best is not None and best.eliminated),
        "meant": float(best is not None and best.track.id == notes.meant),
        **_details(best, situation.query),
        "hiding_tight": float(np.log1p(len(hiding))),
        "hiding_medium": float(np.log1p((hiding > 0.5).sum())),
        "hiding_roomy": float(np.log1p((hiding > 0.9).sum())),
        "hiding_in_reach": float(np.log1p(hiding.sum() * situation.outlook["occlusion"].max(initial=0.0))),
        "hiding_beneath": float(
            np.log1p(sum(r.get("beneath", 0) for _, _, r, _ in situation.uncoverings) * hiding.sum())
        ),
        "holes": float(np.log1p(space.holes.sum())),
        "failures": min(2, len(situation.notes.attempts)),
    }


def _details(best: Match | None, query: Query) -> Features:
    """Evidence on label and weight; all zero when the words mention neither."""
    label, weight = (best.label, best.weight) if best else (None, None)
    return {
        "label_reading": float(np.clip(label or 0, -5, 5)),
        "label_unknown": float(query.label is not None and label is None),
        "label_unseen": best.unseen_share**0.5 if best else 0.0,
        "weight_reading": float(np.clip(weight or 0, -5, 5)),
        "weight_unknown": float(query.weight is not None and weight is None),
        "contradicted": float(best is not None and best.contradicted),
    }


def _overlap(a: Match, b: Match) -> bool:
    """Two tracks this close may be pieces of one object."""
    return bool(np.linalg.norm(a.track.cloud.center[:2] - b.track.cloud.center[:2]) < 0.035)


def grasp_features(situation: Situation, match: Match, plan: PickPlan) -> Features:
    """Evidence on whether a planned pick will work."""
    space, track, candidate = situation.space, match.track, plan.candidate
    cloud, T = space.shapes[track.id], candidate.grasp.T_base_tool
    belief = situation.belief
    heights = space.grid.centers[0, 0, :, 2]
    collar = space.prism(cloud, 0.02, 0.0, above=VOXEL) & ~space.prism(cloud, 0.005, 0.0, above=VOXEL)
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
        "felt": float(candidate.felt > 0),
        "slipped_at_this_force": float(
            any(
                a.failure in ("slipped", "dropped") and a.force >= situation.grip_force
                for a in situation.notes.attempts
            )
        ),
        "force": situation.grip_force,
        "seen_since_start": float(np.log1p(track.seen_at - belief.views[0].frame.time)),
        "weighed": float(track.density is not None),
        "changes": min(1, belief.changes),
        "disturbed": float(track.disturbed),
        "failures": min(2, len(situation.notes.attempts)),
    }


def outlook_features(situation: Situation, search: Features) -> Features:
    maps = situation.maps
    return {
        **{name: search[name] for name in _OUTLOOK},
        "burdened": float(
            situation.target is not None and situation.space.object_on_top_of(situation.target) is not None
        ),
        "twins": float(search["rival_fit"] > PLAINLY and not search["rival_is_near"] and not situation.notes.asked),
        "vain_views": min(5, len(stuck.sightings) - 1)
        if (stuck := situation.stuck) and stuck.id in situation.notes.imagined
        else 0,
        "imagined": float(situation.target is not None and situation.target.id in situation.notes.imagined),
        "identity_mass": float(np.log1p(maps.identity.sum())),
        "grasp_mass": float(np.log1p(maps.grasp.sum())),
    }
