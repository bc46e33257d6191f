"""Chooses where an order that has a memory takes its first frame, in place of the home pose.

The arm gets there without entering the workspace, all of which is unseen until that frame.
"""

import itertools
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

import numpy as np
from scipy.ndimage import minimum_filter

from surehand.goal import Goal
from surehand.perception.analysis.viewpoints import AIM_HEIGHT, Viewpoint, reach_view
from surehand.perception.belief.memory import Recall
from surehand.perception.belief.occupancy import Space
from surehand.perception.belief.voxels import VOXEL
from surehand.robot.arm import Arm
from surehand.robot.poses import Array, lengths
from surehand.robot.protocol import Robot
from surehand.robot.safety.guard import DryRun
from surehand.robot.values import CACHED_ARMS
from surehand.skills.motion.planner import back_out, follow
from surehand.skills.recall.leads import Lead, leads_for, queries_in
from surehand.skills.situation import Situation

# Each ring of poses is (elevation in degrees, number of azimuths). From a steep one, a wall hides little.
RINGS = ((45, 12), (58, 16), (70, 16), (80, 10), (88, 3))
DISTANCES = (1.0, 0.8)  # as shares of the distance from which home sees the table; the first in reach is used
MIN_HIDING_SIDE = 2  # voxels; one less than the usual smallest object, since real shadows are wider than predicted
FEW_PLACES = 6.0  # with this many hiding places predicted, a further look is as likely to be needed as not
SEARCHED_DISCOUNT = 0.7  # a place where nothing stood counts this much less in a search than one that was never seen
# The room for a pick, as rings around an object's top: (metres beyond its radius, metres above its top).
# The lowest rings show a handle on the far side.
ROOM_RINGS = (
    (0.015, -0.04),
    (0.015, -0.025),
    (0.02, -0.01),
    (0.02, 0.03),
    (0.05, 0.03),
    (0.08, 0.05),
    (0.05, 0.1),
    (0.08, 0.15),
)
ROOM_TURNS = np.arange(12) * np.pi / 6
ROOM_WEIGHT = 1.5  # a view loses this multiple of the share of that room which it does not show
# From straight above, an object shows no side, and a mug's rim is too thin to measure. Such a view has this worth,
# which rises to 1 at this angle from the vertical.
OVERHEAD_WORTH, MIN_SLANT = 0.4, np.radians(25)
OVERVIEW_WEIGHT = 0.5  # the weight of seeing the whole table, which the path needs even when the target is in view
MIN_ADVANTAGE = 0.08  # home, for which the cell was laid out, is left only for a view that scores this much higher
MAX_VIEWS_TRIED = 6  # a path is sought to only this many of the best views


def go_to_first_view(robot: Robot, situation: Situation, goals: Sequence[Goal]) -> bool:
    """Move to the pose that best checks what memory says of the goals. Return False if the arm should go home."""
    arm, recall, planner = situation.arm, situation.belief.recall, situation.planner
    if recall is None or arm.profile.cameras:  # at home, the arm is out of the fixed cameras' way
        return False
    joints = np.array([arm.profile.home, *(view.joints for view in overviews(arm))])
    poses = np.array([arm.camera_pose(joints[0]), *(view.T_base_camera for view in overviews(arm))])
    scores = _scores(recall, situation, goals, poses)
    better = (scores > scores[0] + MIN_ADVANTAGE) & (planner.gaps(joints) > 0)
    ranked = [index for index in np.argsort(-scores, kind="stable") if better[index]][:MAX_VIEWS_TRIED]
    leg = next(filter(None, (planner.transit(situation.joints, joints[index]) for index in ranked)), None)
    if leg is None:
        return False
    with suppress(DryRun):  # a dry run goes on to plan from where the arm stands
        if not follow(robot, arm, [leg]):
            back_out(robot, arm, leg)
            return False
    return True


@lru_cache(maxsize=CACHED_ARMS)
def overviews(arm: Arm) -> list[Viewpoint]:
    """Return the reachable views of the whole workspace from all round, each about as far away as home is."""
    target, found = np.append(arm.profile.workspace.center[:2], AIM_HEIGHT).round(3), list[Viewpoint]()
    far = float(lengths(arm.camera_pose(np.array(arm.profile.home))[:3, 3] - target))
    for elevation, count in RINGS:
        rise = np.radians(elevation)
        for turn in np.arange(count) * 2 * np.pi / count:
            direction = np.array([np.cos(turn) * np.cos(rise), np.sin(turn) * np.cos(rise), np.sin(rise)])
            views = (reach_view(arm, (target + share * far * direction).round(3), target) for share in DISTANCES)
            found += itertools.islice(filter(None, views), 1)
    return found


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
    """Return how well, in [0, 1], each pose (V,) would show a lead and the room that the hand needs around it.

    The first pose is home. An object that is further away than the table is from there shows in less detail.
    """
    space = recall.space
    shape, ring = space.shapes[lead.old.id], np.column_stack([np.cos(ROOM_TURNS), np.sin(ROOM_TURNS), 0 * ROOM_TURNS])
    rings = [(shape.diameter / 2 + out) * ring + (*shape.center[:2], shape.top + up) for out, up in ROOM_RINGS]
    room = np.concatenate(rings)
    room = room[space.profile.workspace.contains(room) & (space.owner.take(space.grid.cells(room)) == 0)]
    unseen = (space.sight.depths(room, poses) == 0).sum(axis=1) / max(len(room), 1)
    distances = lengths(poses[:, :3, 3] - shape.center)
    detail = np.minimum(1, lengths(poses[0, :3, 3] - space.profile.workspace.center * (1, 1, 0)) / distances)
    slant = lengths(poses[:, :2, 3] - shape.center[:2]) / distances
    detail *= np.interp(slant, (0.0, np.sin(MIN_SLANT)), (OVERHEAD_WORTH, 1.0))
    return detail * lead.shown(space.sight, poses) * np.maximum(1 - ROOM_WEIGHT * unseen, 0.1)


def _table_shown(recall: Recall, poses: Array) -> tuple[Array, Array]:
    """Return the share (V,) of the open table that each pose would show, and its score (V,) in [0, 1] for a search.

    A search scores by the looks that must follow to prove an object absent, and by the chance to miss one that is not.
    """
    hidden, places = _hiding_places(recall.space, poses)
    left = np.array([places.sum(axis=1), (places @ places.T).min(axis=1)])  # after this view, and after the best second
    looks = (left / (left + FEW_PLACES)).mean(axis=0)
    missed = places @ (1 - SEARCHED_DISCOUNT * recall.memory.searched.ravel())
    return 1 - hidden, 1 - (looks + missed / (missed + missed[0] + 1)) / 2


def _hiding_places(space: Space, poses: Array) -> tuple[Array, Array]:
    """Return the share (V,) of the table that each pose would not show, and the spots (V, X * Y) that could hide."""
    layer = min(round(space.profile.smallest_object / VOXEL) - 1, space.grid.shape[2] - 1)
    open_ = space.owner[:, :, layer] == 0
    hidden = np.zeros((len(poses), *open_.shape), bool)
    hidden[:, open_] = space.sight.depths(space.grid.centers[:, :, layer][open_], poses) == 0
    places = minimum_filter(hidden, (1, MIN_HIDING_SIDE, MIN_HIDING_SIDE), mode="constant")
    return hidden.mean(axis=(1, 2)), places.reshape(len(poses), -1).astype(np.float32)
