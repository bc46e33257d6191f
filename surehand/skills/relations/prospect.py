"""Finds a goal's site, and judges before anything is picked whether the site can take an object."""

import itertools
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from surehand.perception.belief.contact import Held
from surehand.perception.belief.height_map import CELL, SAME_HEIGHT, HeightMap
from surehand.perception.belief.tracks import Track
from surehand.perception.geometry.outline import depth_inside
from surehand.robot.poses import Array, from_rotation, grasp_rotation
from surehand.skills.motion.pick_plan import PickPlan
from surehand.skills.relations.handover import Handover
from surehand.skills.relations.in_container import InContainer, outline_of
from surehand.skills.relations.in_object import InObject
from surehand.skills.relations.load import Grip, as_held, body_of
from surehand.skills.relations.next_to import NextTo
from surehand.skills.relations.on_object import OnObject
from surehand.skills.relations.route import MAX_SPOTS_TRIED, unseen_in_arms_way
from surehand.skills.relations.site import Site
from surehand.skills.relations.spots import Spot, spots
from surehand.skills.relations.survey import known_heights
from surehand.skills.situation import Situation

ANCHOR_SURROUNDINGS = 0.03  # metres around an anchor in which an unseen part of it could lie
SHADOW_FRINGE = 5  # cells; a narrower strip of unseen space is only the fringe that every object has
MAX_HEIGHT_DEFICIT = 0.01  # metres; unseen space that ends this far below an anchor's top is no part of that top


@dataclass(frozen=True, eq=False)
class Prospect:
    obstacle: str | None = None
    """Why the object cannot be delivered, as a sentence for the operator. It is given only if no look could help."""
    unseen: Array = field(default_factory=lambda: np.empty((0, 3)))
    """(N, 3) points in the workspace that a look should show before the pick."""


def site_of(situation: Situation) -> Site | None:
    """Return the goal's destination, or None while its anchor has not been seen."""
    return situation.once("site", lambda: _site(situation))


def _site(situation: Situation) -> Site | None:
    goal, profile, held = situation.goal, situation.profile, situation.belief.held
    name, relation = str(goal.anchor), goal.relation
    if isinstance(goal.anchor, str):
        if name not in profile.containers:
            return _handover(situation)
        if relation != "next to":
            return InContainer(name, profile)
        anchor, beside = None, outline_of(profile.containers[name], profile.containers[name].wall)
    elif (anchor := situation.anchor) is None or anchor.id not in situation.belief.tracks:
        return None
    elif relation != "next to":
        return (InObject if relation == "in" else OnObject)(
            name, anchor, situation.space.base_of(anchor), goal.count != 1
        )
    else:
        beside = situation.space.shapes[anchor.id].footprint
    thing = held.track if held and held.track is situation.target else situation.target
    return NextTo(name, beside, anchor, thing.cloud.diameter if thing else profile.smallest_object, profile)


def _handover(situation: Situation) -> Site | None:
    """Return where to leave the target for another arm, if the arm's team has said so."""
    brief, centers = situation.notes.brief, situation.space.grid.centers[:, :, 0, :2]
    ground = None if brief is None else brief.handover
    if ground is None or not (reached := ground.reached(centers)).any():
        return None
    return Handover(ground, centers[reached], situation.profile)


def prospect(situation: Situation, track: Track) -> Prospect:
    """Return what stands in the way of delivering an object, which is on the table or in the gripper."""
    return situation.once(("prospect", track.id), lambda: _prospect(situation, track))


def _prospect(situation: Situation, track: Track) -> Prospect:
    site, held, space = site_of(situation), situation.belief.held, situation.space
    if site is None or site.anchor is track:
        return Prospect()
    if held is not None and held.track is track:
        heights = known_heights(situation.belief, site)
        body, grip = as_held(held, situation.arm, situation.gripper_width)
        fits = any(spots(site, heights, body, grip, hopeful=True))
        return Prospect(None if fits else why_no_room(situation, site, heights, body, grip))
    heights, body = heights_without(situation, site, track), body_of(space.shapes[track.id], space.base_of(track))
    grips, roomy = _grips(situation, track), False
    for planned in (*grips,) or (None,):
        for spot in itertools.islice(spots(site, heights, body, planned, hopeful=True), MAX_SPOTS_TRIED):
            roomy = True
            if (unseen := unseen_in_arms_way(situation, spot)) is not None:
                return Prospect(None, _to_see(situation, site, heights, body, spot, unseen))
    if roomy:
        return Prospect(
            f"The arm cannot set the {situation.query} down {site.relation} the {site.name}: it is out of reach, or "
            "something stands in the way. Move it, and run again."
        )
    if site.anchor is not None and site.relation != "next to" and len(top := _unseen_top(heights, site.anchor)):
        return Prospect(None, top)
    return Prospect(why_no_room(situation, site, heights, body, grips[0] if grips else None))


def _to_see(situation: Situation, site: Site, heights: HeightMap, body: Array, spot: Spot, by_arm: Array) -> Array:
    """Return the points (N, 3) that must be seen for the best spot, or none if another is already known to serve."""
    workspace = situation.profile.workspace
    # The frame that `Place` takes while carrying is enough for a container outside the workspace, and for a fringe.
    if site.container is not None and not situation.profile.containers[site.container].overlaps_from_above(workspace):
        return np.empty((0, 3))
    unseen = by_arm if _shown_on_arrival(situation, site, heights) else np.vstack([_unseen_at(heights, spot), by_arm])
    if len(unseen := unseen[workspace.contains(unseen)]) < SHADOW_FRINGE**2 and not len(by_arm):
        return unseen[:0]
    for known in itertools.islice(spots(site, heights, body, spot.load.grip, hopeful=False), MAX_SPOTS_TRIED):
        if (more := unseen_in_arms_way(situation, known)) is not None and not len(more):
            return unseen[:0]
    return unseen


def _shown_on_arrival(situation: Situation, site: Site, heights: HeightMap) -> bool:
    """Whether the site is a vessel that was seen to be deep, and that the wrist camera will see into while carrying.

    A deep vessel hides part of its floor from every view but the one from above, and `Place` takes that one anyway.
    """
    if site.relation != "in" or site.anchor is None or situation.profile.camera is None:
        return False
    halfway = (situation.space.base_of(site.anchor) + site.anchor.cloud.top) / 2
    inside = depth_inside(site.outline, heights.centers) > CELL
    return bool(np.count_nonzero(inside & (heights.most < halfway)) >= SHADOW_FRINGE**2)


def held_after(situation: Situation, track: Track, plan: PickPlan) -> Held:
    """Return the object as the gripper would hold it after a planned pick."""
    space, candidate = situation.space, plan.candidate
    return Held(
        track, space.shapes[track.id], space.base_of(track), False, candidate.grasp.T_base_tool, candidate.opening
    )


def heights_without(situation: Situation, site: Site, track: Track) -> HeightMap:
    """Return the heights around the goal's site, as they would be once an object has been picked."""
    return situation.once(("heights", track.id), lambda: known_heights(situation.belief, site, track))


def _grips(situation: Situation, track: Track) -> list[Grip]:
    """Return the grip of the planned pick, and then the highest grip from above, which needs the least room.

    Without a planned pick there are none, since it is not known where the hand would be.
    """
    if (plan := situation.pick(track)) is None:
        return []
    planned, grasp, arm = held_after(situation, track, plan), plan.candidate.grasp, situation.arm
    x, y, z = grasp.T_base_tool[:3, 3]
    closing = np.arctan2(grasp.T_base_tool[1, 1], grasp.T_base_tool[0, 1])
    highest = from_rotation(
        grasp_rotation(closing, 0.0), (x, y, max(z, planned.shape.top - arm.profile.gripper.pad_size[1]))
    )
    return [as_held(held, arm, grasp.width)[1] for held in (planned, replace(planned, T_base_grasp=highest))]


def _unseen_at(heights: HeightMap, spot: Spot) -> Array:
    """Return points (N, 3) of the unseen space that the object and the hand would need at a spot."""
    lowest = np.where(
        depth_inside(spot.load.outline, heights.centers - spot.position[:2]) > -CELL, spot.position[2], np.inf
    )
    if spot.load.grip is not None:
        offsets, above = spot.load.underside
        cells = heights.cells(spot.position[:2] + offsets * CELL)[0]
        lowest[cells] = np.minimum(lowest[cells], spot.position[2] + above)
    needed = ~heights.seen & (heights.most > lowest)
    return np.column_stack([heights.centers[needed], np.maximum(lowest, heights.least)[needed] + SAME_HEIGHT])


def why_no_room(situation: Situation, site: Site, heights: HeightMap, body: Array, grip: Grip | None) -> str:
    """Return the sentence for the operator, given that the site has no spot for an object."""
    fits_if_empty = any(spots(site, site.emptied(heights), body, grip, hopeful=True))
    thing = str(situation.query)
    if not fits_if_empty and grip is not None and any(spots(site, heights, body, None, hopeful=True)):
        return (
            f"The hand has no room to set the {thing} down {site.relation} the {site.name}. "
            "Make more room there or choose another destination, and run again."
        )
    return site.no_room(heights, fits_if_empty, thing)


def _unseen_top(heights: HeightMap, anchor: Track) -> Array:
    """Return the points (N, 3) at which more of an anchor's top or rim may lie unseen."""
    cloud = anchor.cloud
    cells = ~heights.seen & (heights.most > cloud.top - MAX_HEIGHT_DEFICIT)
    cells = cv2.morphologyEx(cells.view(np.uint8), cv2.MORPH_OPEN, np.ones((SHADOW_FRINGE,) * 2, np.uint8)) > 0
    cells &= depth_inside(cloud.footprint, heights.centers) > -ANCHOR_SURROUNDINGS
    return np.insert(heights.centers[cells], 2, cloud.top, axis=1)
