"""The `info-gain` baseline: the next-best-view rule of Breyer et al. 2022, with this controller's views and grasps.

The gate takes the view that shows the most unseen voxels in the target's bounding box, until the best grasp is stable
or the gain is small. The paper's method is given the box. Here the box surrounds the most likely object, or the whole
workspace while no object is likely.
"""

from dataclasses import replace

import numpy as np

from surehand.controller.gates.actions import Action
from surehand.controller.gates.base import Gate, commit_or_gather, first_reachable, plan_action
from surehand.controller.gates.decision import Choice, Decision
from surehand.controller.results.thresholds import Thresholds
from surehand.errors import InputError
from surehand.perception.analysis.viewpoints import reveals, viewpoints
from surehand.robot.poses import Array
from surehand.skills.situation import Situation
from surehand.skills.tool import Option
from surehand.skills.tools.look import Look

MIN_MATCH_SCORE = 0.5  # the match score at which an object counts as the detected target
BOX_MARGIN = 0.03  # metres added around the object's points
GRASP_TOLERANCE = 0.02  # metres; grasps that are closer together count as the same grasp


def info_gain(name: str, thresholds: Thresholds, views: float = 1, min_voxels: float = 300) -> Gate:
    if views < 1 or views % 1:
        raise InputError(f"{name} must be info-gain@VIEWS/VOXELS, where a grasp is stable over 1 or more whole views.")

    def rule(decision: Decision) -> Choice:
        if decision.mask[Action.THINK]:
            return Action.THINK
        if decision.mask[Action.LOOK] and not _grasp_is_stable(decision, int(views)):
            return _best_look(decision.situation, min_voxels) or commit_or_gather(decision)
        return commit_or_gather(decision)

    return Gate(name, lambda: rule, thresholds)


def _grasp_is_stable(decision: Decision, views: int) -> bool:
    """Whether the planned grasp stayed the same over the last `views` views, and may be carried out."""
    plans = [*(call.assessment.plan for call in decision.gathered if call.tool == "Look"), decision.assessment.plan]
    places = [plan.T_base_grasp[:3, 3] for plan in plans[-views:] if plan.T_base_grasp is not None]
    same = len(places) == views and all(np.linalg.norm(place - places[-1]) < GRASP_TOLERANCE for place in places)
    return same and plan_action(decision.mask) is not None


def _best_look(situation: Situation, min_voxels: float) -> Option | None:
    """Return the reachable look that shows the most unseen voxels of the box, if it shows more than `min_voxels`."""
    belief, unseen = situation.belief, _unseen_in_box(situation).astype(np.float32)
    nothing, views = np.zeros_like(unseen), viewpoints(situation.arm)
    only = replace(situation.maps, occlusion=unseen, identity=nothing, depth=nothing, grasp=nothing)
    poses = np.reshape([view.T_base_camera for view in views], (-1, 4, 4))
    shares = reveals(only, situation.space, belief.current_views, poses)
    gains = {(*v.eye, *v.target): share * unseen.sum() for v, share in zip(views, shares["occlusion"], strict=True)}

    def gain(look: Option) -> float:
        return float(gains.get((*look.arguments.get("eye", ()), *look.arguments.get("target", ())), 0.0))

    looks = [look for look in Look().options(situation) if gain(look) > min_voxels]
    return first_reachable(sorted(looks, key=gain, reverse=True), situation)


def _unseen_in_box(situation: Situation) -> Array:
    space, target = situation.space, situation.target
    if target is None or situation.matches[0].score < MIN_MATCH_SCORE:
        return space.unknown
    points, centers = space.shapes[target.id].points, space.grid.centers
    low, high = np.append(points[:, :2].min(axis=0) - BOX_MARGIN, 0.0), points.max(axis=0) + BOX_MARGIN
    return space.unknown & np.all((centers > low) & (centers < high), axis=-1)
