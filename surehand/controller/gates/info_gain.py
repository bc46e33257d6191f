"""`info-gain`: the next-best-view rule of Breyer et al. 2022, on this controller's views and grasps.

It looks where most unseen voxels of the target's box are, until the best grasp is stable or the gain is small. The
paper is given that box. Here it is the likeliest object's, and the whole workspace while none is likely.
"""

from dataclasses import replace

import numpy as np

from surehand.controller.gates.actions import Action
from surehand.controller.gates.base import Gate, first_possible, go_ahead, persist
from surehand.controller.gates.decision import Choice, Decision
from surehand.controller.results.thresholds import Thresholds
from surehand.errors import InputError
from surehand.perception.analysis.viewpoints import reveals, viewpoints
from surehand.robot.poses import Array
from surehand.skills.situation import Situation
from surehand.skills.tool import Option
from surehand.skills.tools.look import Look

LIKELY = 0.5  # the fit from which an object counts as detected
MARGIN = 0.03  # metres round the object's points
SAME_GRASP = 0.02  # metres


def info_gain(name: str, thresholds: Thresholds, views: float = 1, least_voxels: float = 300) -> Gate:
    if views < 1 or views % 1:
        raise InputError(f"{name} must be info-gain@VIEWS/VOXELS, where a grasp is stable over 1 or more whole views.")

    def rule(decision: Decision) -> Choice:
        if decision.mask[Action.THINK]:
            return Action.THINK
        if decision.mask[Action.LOOK] and not _stable(decision, int(views)):
            return _best_look(decision.situation, least_voxels) or persist(decision)
        return persist(decision)

    return Gate(name, lambda: rule, thresholds)


def _stable(decision: Decision, views: int) -> bool:
    """Whether each of the last views gave the grasp that is planned now."""
    plans = [*(call.assessment.plan for call in decision.gathered if call.tool == "Look"), decision.assessment.plan]
    places = [plan.T_base_grasp[:3, 3] for plan in plans[-views:] if plan.T_base_grasp is not None]
    same = len(places) == views and all(np.linalg.norm(place - places[-1]) < SAME_GRASP for place in places)
    return same and go_ahead(decision.mask) is not None


def _best_look(situation: Situation, least_voxels: float) -> Option | None:
    belief, unseen = situation.belief, _unseen_in_box(situation).astype(np.float32)
    nothing, views = np.zeros_like(unseen), viewpoints(situation.arm)
    only = replace(situation.maps, occlusion=unseen, identity=nothing, depth=nothing, grasp=nothing)
    shares = reveals(only, situation.space, belief.current_views, np.array([view.T_base_camera for view in views]))
    gains = {(*v.eye, *v.target): share * unseen.sum() for v, share in zip(views, shares["occlusion"], strict=True)}

    def gain(look: Option) -> float:
        return float(gains.get((*look.arguments["eye"], *look.arguments["target"]), 0.0))

    looks = [look for look in Look().options(situation) if gain(look) > least_voxels]
    return first_possible(sorted(looks, key=gain, reverse=True), situation)


def _unseen_in_box(situation: Situation) -> Array:
    space, target = situation.space, situation.target
    if target is None or situation.matches[0].score < LIKELY:
        return space.unknown
    points, centers = space.shapes[target.id].points, space.grid.centers
    low, high = np.append(points[:, :2].min(axis=0) - MARGIN, 0.0), points.max(axis=0) + MARGIN
    return space.unknown & np.all((centers > low) & (centers < high), axis=-1)
