"""The simulated person, who answers the robot's questions and changes the table between orders."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from surehand.robot.arm import arm_for
from surehand.robot.operator import NONE_OF_THEM, Question
from surehand.sim_envs.judging.meaning import meaning
from surehand.sim_envs.judging.moment import Moment
from surehand.sim_envs.scenes.overlap import overlap
from surehand.sim_envs.scenes.scene import Change, Placed
from surehand.sim_envs.world import World

MAX_POINTING_DISTANCE = 0.025  # metres; a point in a question refers to an object that is this close
OVERLAP_TOLERANCE = 0.001  # metres; a spot where an object would overlap another by more is taken


def answer(truth: Moment, question: Question) -> int | None:
    """Return the number of the candidate that the question's words mean, `NONE_OF_THEM`, or None.

    The words may be those of a target, a destination or a reference. The person answers only if several objects really
    fit their description, or if the robot says that it is unsure.
    """
    query = question.query
    if len(meaning(replace(query, selector=None), truth).allowed) < 2 and not question.unsure:
        return None
    fitting = meaning(query, truth).allowed
    intended = {name for name in truth.scene.meant(query, truth.profile.containers) if name in truth.shapes}
    right = set(filter(truth.in_reach, intended)) & fitting if any(map(truth.in_reach, intended)) else fitting
    may_deny = question.unsure and truth.knows(query)
    for placed in truth.placed():
        if placed.item.name in right:
            gaps = {number: _distance(placed, point) for number, point in question.candidates.items()}
            nearest = min(gaps, key=gaps.__getitem__)
            if gaps[nearest] < MAX_POINTING_DISTANCE:
                return nearest
            may_deny &= gaps[nearest] > 2 * MAX_POINTING_DISTANCE  # its picture would show a part of the right object
    return NONE_OF_THEM if may_deny else None


def _distance(placed: Placed, point: tuple[float, float, float]) -> float:
    """How far a point is from an object. The middle of a vessel counts as near, though nothing solid is there."""
    to_solid = float(placed.distance(np.array(point)))
    return min(to_solid, float(np.linalg.norm(placed.center - point)) / 2) if placed.item.hollow else to_solid


def make_changes(changes: Sequence[Change], truth: Moment, world: World) -> None:
    """Make the changes all at once, so that two objects can swap places.

    The person leaves alone what the robot touches. An object whose new spot is taken stays where it is.
    """
    standing = dict(enumerate(truth.placed()))
    index_of = {placed.item.name: index for index, placed in standing.items()}
    wanted = {
        index: change.applied_to(standing[index].item, index)
        for change in changes
        if not truth.bodies[index := index_of[change.object]].touched
    }
    arm = arm_for(truth.profile).sweep(world.joints()[None])[0][0]

    def is_blocked(index: int) -> bool:
        placed, others = wanted[index], [other for number, other in (standing | wanted).items() if number != index]
        if placed.center[2] < 0:  # it is taken away
            return False
        near = [other for other in others if other.center[2] > 0]
        return bool((placed.distance(arm[:, :3]) < arm[:, 3]).any()) or any(
            overlap(placed, other, OVERLAP_TOLERANCE) for other in near
        )

    while (blocked := next(filter(is_blocked, wanted), None)) is not None:
        del wanted[blocked]
    for index, placed in wanted.items():
        world.put(index, placed.T_base_object)
