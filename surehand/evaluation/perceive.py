"""Runs the control loop's perception on one frame that has no robot pose, using the table found in the frame."""

import time
from dataclasses import dataclass, replace

import cv2
import numpy as np

from surehand.errors import InputError
from surehand.goal import Goal, parse_goals
from surehand.instruction import Query
from surehand.perception.analysis.grasp_ranking import Candidate, affordance, candidates
from surehand.perception.analysis.grasps import Grasp, GraspSource
from surehand.perception.analysis.maps import uncertainty_maps
from surehand.perception.analysis.matching import Match, Matcher, check_words, needs_pretrained
from surehand.perception.belief.belief import Belief
from surehand.perception.belief.tracks import Track
from surehand.perception.geometry.cloud import bounds
from surehand.perception.geometry.depth import pixels_of
from surehand.perception.geometry.table_search import Table, find_table
from surehand.perception.grounding.base import Grounder
from surehand.perception.grounding.loading import (
    SWITCHED_FOR_PICTURES,
    SWITCHED_FOR_WORDS,
    caution_about,
    make_grounder,
    pretrained_fallback,
)
from surehand.perception.segmentation.segmentation import Segmenter
from surehand.perception.view import View, view_of
from surehand.robot.arm import arm_for
from surehand.robot.poses import Array
from surehand.robot.profile import Bin, Box, Profile
from surehand.skills.belief_reading import BeliefReading
from surehand.skills.motion.grasp_search import GraspSearch
from surehand.skills.notes import GoalNotes

MIN_SHARE_ON_TABLE = 0.4  # a segment with less of itself over the table is furniture beside it
HAND_ROOM = 0.12  # metres of voxels around the objects, as room for the hand
MAX_SHADOW_LENGTH = 0.4  # metres of voxels, at most, for the space that the objects occlude
# A model that embeds pictures must reach this score to name the target. It was chosen on the real queries' `fit` half.
MIN_NAMING_SCORE = 0.9
WEAK_MATCH_NOTE = (
    "An object may fit the words, but too weakly to be named from one frame. Look closer, or teach the part."
)
MIN_MATCH_SCORE = 0.501  # just above 0.5, which a grounder gives an object that it cannot judge


@dataclass(frozen=True, eq=False)
class Thing:
    """One object on the table, with its grasps and its match to the query."""

    number: int
    """The object's number in `View.labels`."""
    track: Track
    base: float
    """The height of the surface that the object stands on."""
    under: int | None
    """The number of an object that lies on top of this object, if any."""
    proposed: list[Grasp]
    """The grasps that suit the object's shape."""
    clear: list[Candidate]
    """The grasps with room for the gripper, best first. Unseen space counts as solid."""
    match: Match | None


@dataclass(frozen=True, eq=False)
class Survey:
    table: Table
    view: View
    things: list[Thing]
    """The objects, with the largest in the image first."""
    query: Query | None
    target: Thing | None
    """The object that fits the query best, if it fits well enough to be named."""
    maps: dict[str, Array]
    """The four uncertainty maps and the affordance, as (H, W) images in [0, 1]."""
    dropped: int
    """How many of the user's own segments have too few readings above the table to be objects."""
    seconds: dict[str, float]
    """The processor time of each stage."""
    notes: tuple[str, ...] = ()
    """Which grounder judged, if that was not the one expected, and why a weak match was not named."""


def query_of(text: str) -> Query:
    """Parse a query for one object. Raises `InputError` for words that are not understood."""
    goal, *more = parse_goals(text)
    if more:
        raise InputError(f"A query names one object, and {text!r} names {1 + len(more)}. Ask for each by itself.")
    query = goal.object
    if query.selector or query.excluded or goal != Goal(query):
        raise InputError(
            f"A query only describes how one object looks, and {text!r} also has a count, a comparison, an exception "
            f"or a destination. Ask for '{query.looks(query.body)}'."
        )
    return query


def survey(
    rgb: Array,
    depth: Array,
    K: Array,
    profile: Profile,
    query: Query | None = None,
    grounder: Grounder | None = None,
    segmenter: Segmenter | None = None,
    grasps: GraspSource | None = None,
) -> Survey:
    """Find the table, the objects and their grasps in a pinhole image, with `depth` in metres.

    Only the gripper and the smallest object's size are taken from `profile`.
    Without a `grounder`, the embedded model judges the query if it can, and otherwise the pretrained one.
    """
    matcher, notes = _matcher_for(query, grounder)
    arm, clock = arm_for(profile), [time.process_time()]
    table = find_table(rgb, depth, K)
    found = view_of(table.frame, table.holds, segmenter)
    kept = [
        n
        for n, cloud in found.clouds.items()
        if segmenter or table.holds(cloud.points, 0.01).mean() > MIN_SHARE_ON_TABLE
    ]
    view = _renumbered(found, kept)
    clock.append(time.process_time())

    belief = Belief(_cell(profile, view))
    belief.saw(view)
    space = belief.space()
    clock.append(time.process_time())

    def matched(matcher: Matcher) -> list[Match]:
        if query is None:
            return []
        return BeliefReading(
            belief, Goal(query), GoalNotes(), matcher, arm, profile.home, profile.gripper.max_width
        ).matches

    matches = matched(matcher)
    if query and grounder is None and not notes and needs_pretrained(view, matches):
        notes.append(SWITCHED_FOR_PICTURES)
        matches = matched(matcher := Matcher(pretrained_fallback(SWITCHED_FOR_PICTURES)))
    best = next((match.track for match in matches if fits(match)), None)
    if best is not None and matcher.recogniser and max(m.score for m in matches if fits(m)) < MIN_NAMING_SCORE:
        notes.append(WEAK_MATCH_NOTE)
        best = None
    clock.append(time.process_time())

    tracks, match_of = sorted(belief.tracks.values(), key=_number), {match.track: match for match in matches}
    search = GraspSearch(belief, arm, GoalNotes(), grasps)
    things = [_grasped(track, search, match_of.get(track), track is best) for track in tracks]
    target = next((thing for thing in things if thing.track is best), None)
    clock.append(time.process_time())

    maps = uncertainty_maps(space, belief.voxels, matches, best, target.clear if target else [], space.hiding)
    hiding = np.nonzero(maps.occlusion)
    maps.occlusion[hiding] *= table.holds(maps.grid.centers[hiding], 0.0)  # not in the wall, nor over the floor
    images = _with_every_thing(maps.images(view), view, things)
    # Close the gaps between voxels near the camera, which are drawn smaller than they appear.
    images["occlusion"] = cv2.morphologyEx(images["occlusion"], cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8))
    clock.append(time.process_time())
    seconds = dict(zip(("segments", "voxels", "words", "grasps", "maps"), np.diff(clock).tolist(), strict=True))
    dropped = len(np.unique(found.labels[found.labels > 0])) - len(kept) if segmenter else 0
    return Survey(table, view, things, query, target, images, dropped, seconds, tuple(notes))


def _matcher_for(query: Query | None, grounder: Grounder | None) -> tuple[Matcher, list[str]]:
    """Return a matcher that understands the query, and notes for the user about its grounder."""
    matcher = Matcher(grounder or make_grounder(None))
    if query is None:
        return matcher, []
    try:
        check_words(grounder or make_grounder(None), query)
    except InputError:
        if grounder is not None:
            raise
        return _matcher_for(query, pretrained_fallback(SWITCHED_FOR_WORDS))[0], [SWITCHED_FOR_WORDS]
    return matcher, [caution] if grounder and (caution := caution_about(grounder)) else []


def fits(match: Match) -> bool:
    return match.score > MIN_MATCH_SCORE and not match.contradicted


def _number(track: Track) -> int:
    return track.sightings[0].label


def _renumbered(view: View, kept: list[int]) -> View:
    """Return the view with only the `kept` segments, numbered from 1, largest first. Each counts as a whole object."""
    labels, clouds = np.zeros_like(view.labels), {}
    for number, old in enumerate(sorted(kept, key=lambda n: -np.count_nonzero(view.labels == n)), start=1):
        labels[view.labels == old], clouds[number] = number, view.clouds[old]
    return replace(view, labels=labels, clouds=clouds, whole=True)


def _cell(profile: Profile, view: View) -> Profile:
    """Return a profile whose workspace covers the objects and their shadows, with no fixtures or bin in the way."""
    points, eye = np.concatenate([cloud.points for cloud in view.clouds.values()] or [np.zeros((1, 3))]), view.frame.eye
    low, high = bounds(points)
    shadows = eye + (points - eye) * (eye[2] / np.maximum(eye[2] - points[:, 2:], 1e-3))
    near, far = bounds(np.clip(shadows, low - MAX_SHADOW_LENGTH, high + MAX_SHADOW_LENGTH))
    (x0, y0, _), (x1, y1, _) = np.minimum(low - HAND_ROOM, near), np.maximum(high + HAND_ROOM, far)
    workspace = Box(low=(x0, y0, 0), high=(x1, y1, high[2] + 2 * profile.smallest_object))
    return profile.model_copy(
        update={"workspace": workspace, "fixtures": (), "bin": Bin(low=(0, 0, -2), high=(1, 1, -1))}
    )


def _grasped(track: Track, search: GraspSearch, match: Match | None, is_target: bool) -> Thing:
    """Return the object with its grasps from above. A target with no clear grasp gets the wide search of `Imagine`."""
    space = search.belief.space()
    burden, clear = space.object_on_top_of(track), []
    proposed = sorted(search.proposed(track), key=lambda grasp: -grasp.score)
    if proposed and burden is None:
        points, clearance = space.shapes[track.id].points, space.clearance_around(track)
        clear = candidates(proposed, points, clearance, search.arm)
        if is_target and not clear and search.source is None:
            search.notes.imagined.add(track.id)
            clear = candidates(search.proposed(track), points, clearance, search.arm)
    under = None if burden is None else _number(burden)
    return Thing(_number(track), track, space.base_of(track), under, proposed, clear, match)


def _with_every_thing(images: dict[str, Array], view: View, things: list[Thing]) -> dict[str, Array]:
    """Extend the maps to every object, since the control loop computes the grasp maps for its target alone."""
    for thing in things:
        own, match = view.labels == thing.number, thing.match
        held = affordance(pixels_of(view.surface.points, own), thing.clear[:8])
        images["affordance"][own], images["grasp"][own] = held, (1 - held) * (match.fit if match else 1)
        if match:
            images["identity"][own] = max(match.doubt, match.novelty, match.score * match.unseen_share)
    return images
