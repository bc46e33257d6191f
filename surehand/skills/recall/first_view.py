"""Chooses where an order that has a memory takes its first frame, in place of the home pose.

The arm gets there without entering the workspace, all of which is unseen until that frame.
"""

import itertools
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

import numpy as np

from surehand.goal import Goal
from surehand.perception.analysis.viewpoints import AIM_HEIGHT, reach_view
from surehand.perception.belief.memory import Recall
from surehand.perception.belief.voxels import VOXEL
from surehand.robot.arm import Arm
from surehand.robot.poses import Array, lengths
from surehand.robot.protocol import Robot
from surehand.robot.safety.guard import DryRun
from surehand.skills.motion.planner import follow
from surehand.skills.recall.leads import Lead, leads_for, queries_in
from surehand.skills.situation import Situation

ELEVATIONS = np.radians([45, 58, 72])
AZIMUTHS = np.arange(12) * np.pi / 6
DISTANCES = (1.0, 0.8)  # as shares of the distance from which the home pose sees the workspace
TABLE_STEP = 2  # voxels between the places on the table whose visibility is tested
SEARCHED_DISCOUNT = 0.7  # a place where nothing stood counts this much less in a search than one that was never seen
ROOM_MARGIN = 0.03  # metres around an object that must be seen to be empty before the fingers may go there
ROOM_WEIGHT = 0.3  # the weight of that room, beside the object itself
OVERVIEW_WEIGHT = 0.5  # the weight of seeing the whole table, which the path needs even when the target is in view
MIN_ADVANTAGE = 0.03  # home, for which the cell was laid out, is left only for a view that scores this much higher
MAX_VIEWS_TRIED = 6  # a path is sought to only this many of the best views


def go_to_first_view(robot: Robot, situation: Situation, goals: Sequence[Goal]) -> bool:
    """Move to the pose that best checks what memory says of the goals. Return False if the arm should go home."""
    arm, recall, planner = situation.arm, situation.belief.recall, situation.planner
    if recall is None or arm.profile.cameras:  # at home, the arm is out of the fixed cameras' way
        return False
    joints, poses = _overviews(arm)
    scores = _scores(recall, situation, goals, poses)
    better = (scores > scores[0] + MIN_ADVANTAGE) & (planner.gaps(joints) > 0)
    ranked = [index for index in np.argsort(-scores, kind="stable") if better[index]][:MAX_VIEWS_TRIED]
    leg = next(filter(None, (planner.transit(situation.joints, joints[index]) for index in ranked)), None)
    with suppress(DryRun):  # a dry run goes on to plan from where the arm stands
        return leg is not None and follow(robot, arm, [leg])
    return True


@lru_cache(maxsize=4)
def _overviews(arm: Arm) -> tuple[Array, Array]:
    """Return the joints (V, n) and camera poses (V, 4, 4) of home, and of views of the workspace from all round."""
    home = np.array(arm.profile.home)
    target = np.append(arm.profile.workspace.center[:2], AIM_HEIGHT).round(3)
    far, joints = float(lengths(arm.camera_pose(home)[:3, 3] - target)), [home]
    for share, rise, turn in itertools.product(DISTANCES, ELEVATIONS, AZIMUTHS):
        direction = np.array([np.cos(turn) * np.cos(rise), np.sin(turn) * np.cos(rise), np.sin(rise)])
        if (view := reach_view(arm, (target + share * far * direction).round(3), target)) is not None:
            joints.append(view.joints)
    return np.array(joints), np.array([arm.camera_pose(each) for each in joints])


def _scores(recall: Recall, situation: Situation, goals: Sequence[Goal], poses: Array) -> Array:
    """Score (V,) each pose by the chance that it shows what the goals name, if the table is as it is remembered."""
    overview, search = _table_shown(recall, poses)
    each = []
    for goal in goals:
        for query in queries_in(goal):
            leads = leads_for(query, recall, situation.matcher)
            shown = np.reshape([lead.chance * _shown(lead, recall, poses) for lead in leads], (-1, len(poses)))
            if query.selector is not None or (query is goal.object and goal.count != 1):  # every match matters
                each.append((shown.sum(axis=0) + search) / (len(leads) + 1))
            else:
                each.append(shown.max(axis=0, initial=0.0) + (1 - (leads[0].chance if leads else 0.0)) * search)
    return np.mean(each, axis=0) + OVERVIEW_WEIGHT * overview


def _shown(lead: Lead, recall: Recall, poses: Array) -> Array:
    """Return the share (V,) of a lead, and of the room for the fingers around it, that each pose would show."""
    shape, sight = recall.space.shapes[lead.old.id], recall.space.sight
    ring = np.column_stack([np.cos(AZIMUTHS), np.sin(AZIMUTHS), np.zeros(len(AZIMUTHS))])
    room = np.append(shape.center[:2], shape.top) + (shape.diameter / 2 + ROOM_MARGIN) * ring
    return lead.shown(sight, poses) * (1 - ROOM_WEIGHT * (sight.depths(room, poses) == 0).mean(axis=1))


def _table_shown(recall: Recall, poses: Array) -> tuple[Array, Array]:
    """Return the share (V,) of the open table that each pose would show, and its score (V,) in [0, 1] for a search.

    The search scores the places that each pose leaves hidden, relative to those that home leaves hidden.
    """
    space = recall.space
    layer = min(round(space.profile.smallest_object / VOXEL) - 1, space.grid.shape[2] - 1)
    spots = np.s_[::TABLE_STEP, ::TABLE_STEP]
    open_ = space.owner[spots][:, :, layer] == 0
    points, weights = space.grid.centers[spots][:, :, layer][open_], recall.memory.searched[spots][open_]
    visible = space.sight.depths(points, poses) > 0
    hidden = ~visible @ (1 - SEARCHED_DISCOUNT * weights)
    return visible.sum(axis=1) / max(len(points), 1), np.clip(1 - hidden / (2 * hidden[0] + 1), 0, 1)
