"""What a delivery works out while the arm moves: its route during the lift, and the next step's object on the way."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from surehand.perception.belief.tracks import Track
from surehand.skills.motion.pick_plan import PickPlan
from surehand.skills.notes import Foreseen, GoalNotes
from surehand.skills.relations import route
from surehand.skills.relations.load import as_held
from surehand.skills.relations.prospect import held_after, site_of
from surehand.skills.relations.spots import spots
from surehand.skills.relations.survey import known_heights
from surehand.skills.situation import Situation

JOINT_TOLERANCE = 0.01  # radians by which a lift may end away from its plan, for the foreseen route to serve
GAP_TOLERANCE = 0.002  # metres by which the fingers may have moved since they closed


def foresee(situation: Situation, track: Track, plan: PickPlan, gap: float) -> Foreseen | None:
    """Prepare to plan the delivery of an object that is about to be lifted, with the fingers `gap` metres apart.

    Return None unless the object is the target. In a team, the space that is free changes too quickly.
    """
    if track is not situation.target or situation.sought or situation.notes.brief is not None:
        return None
    (belief, held), joints = copy.deepcopy((situation.belief, held_after(situation, track, plan))), plan.lift[-1].end
    belief.lifted(held)
    notes = replace(situation.notes, foreseen=None)  # a circle of references would keep every frame in memory for long
    lifted = replace(situation, belief=belief, notes=notes, joints=joints, gripper_width=gap, read_state=None)
    return Foreseen(belief.revision, joints, gap, cache(lambda: _planned_from(lifted)))


def planned(situation: Situation) -> route.Route | None:
    """Return the route that the belief suggests for the held object, before the site is looked at again.

    It shows that the delivery is possible, and where to look. The arm follows a route that is planned after that look.
    """
    ahead = situation.notes.foreseen
    if (
        ahead is not None
        and ahead.revision == situation.belief.revision
        and np.abs(ahead.joints - situation.joints).max() < JOINT_TOLERANCE
        and abs(ahead.gap - situation.gripper_width) < GAP_TOLERANCE
    ):
        return ahead.route()
    return _planned_from(situation)


def next_matching(situation: Situation) -> Callable[[], object] | None:
    """Return work that matches the known objects to the next step's words, which caches the grounder's answers."""
    if situation.next_goal is None or not situation.matcher.built_in:
        return None
    then = replace(situation, goal=situation.next_goal, notes=GoalNotes())
    return lambda: [reading.eligibility for reading in (*then.landmarks, then)]


def _planned_from(situation: Situation) -> route.Route | None:
    if (site := site_of(situation)) is None or (held := situation.belief.held) is None:
        return None
    heights = known_heights(situation.belief, site)
    body, grip = as_held(held, situation.arm, situation.gripper_width)
    found = spots(site, heights, body, grip, hopeful=True, start=situation.joints)
    return route.first_route(situation, route.carrier(situation, site, heights), situation.joints, found)
