"""What one frame shows, with no robot pose: the control loop's own perception, on a table found in the frame."""

import time
from dataclasses import dataclass, replace

import cv2
import numpy as np

from surehand.errors import InputError
from surehand.goal import Goal
from surehand.instruction import Query, parse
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

ON_TABLE = 0.4  # share of a segment that must be over the table; less is furniture beside it
HAND_ROOM, SHADOW = 0.12, 0.4  # metres of voxels round the objects: for the hand, and at most for what they hide
NAMED = 0.9  # the fit that a model which embeds pictures must reach; chosen on the fitting half of the real queries
TOO_WEAK = "An object may fit the words, but too weakly to be named from one frame. Look closer, or teach the part."
FITS = 0.501  # a half is what a grounder says of a thing that it cannot judge


@dataclass(frozen=True, eq=False)
class Thing:
    number: int
    """In `View.labels`."""
    track: Track
    base: float
    """The height of what it stands on."""
    under: int | None
    """The number of a thing that lies on it."""
    proposed: list[Grasp]
    """The grasps that suit its shape."""
    clear: list[Candidate]
    """Those with room for the gripper, where unseen space counts as solid. Best first."""
    match: Match | None


@dataclass(frozen=True, eq=False)
class Survey:
    table: Table
    view: View
    things: list[Thing]
    """Largest in the image first."""
    query: Query | None
    target: Thing | None
    """The thing that fits the query best, if it fits well enough to be named."""
    maps: dict[str, Array]
    """The four uncertainty maps and the affordance, as (H, W) images in [0, 1]."""
    dropped: int
    """How many of the user's own segments have too few readings above the table to be objects."""
    seconds: dict[str, float]
    """Of processor time, by stage."""
    notes: tuple[str, ...] = ()
    """Which grounder judged, if that was not the one expected, and why a weak match was not named."""


def query_of(text: str) -> Query:
    """Raises `InputError` for words that are not understood."""
    query, *more = parse(text)
    if more:
        raise InputError(f"A query names one object, and {text!r} names {1 + len(more)}. Ask for each by itself.")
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
    """For pinhole images, with `depth` in metres. Of `profile`, only the gripper and the smallest object count.

    Without a `grounder`, the embedded model judges the query if it can, and otherwise the pretrained one.
    """
    matcher, notes = _matcher_for(query, grounder)
    arm, clock = arm_for(profile), [time.process_time()]
    table = find_table(rgb, depth, K)
    found = view_of(table.frame, table.holds, segmenter)
    kept = [n for n, cloud in found.clouds.items() if segmenter or table.holds(cloud.points, 0.01).mean() > ON_TABLE]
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
            belief, arm, profile.home, profile.gripper.max_width, Goal(query), GoalNotes(), matcher
        ).matches

    matches = matched(matcher)
    if query and grounder is None and not notes and needs_pretrained(view, matches):
        notes.append(SWITCHED_FOR_PICTURES)
        matches = matched(matcher := Matcher(pretrained_fallback(SWITCHED_FOR_PICTURES)))
    best = next((match.track for match in matches if fits(match)), None)
    if best is not None and matcher.recogniser and max(m.score for m in matches if fits(m)) < NAMED:
        notes.append(TOO_WEAK)
        best = None
    clock.append(time.process_time())

    tracks, match_of = sorted(belief.tracks.values(), key=_number), {match.track: match for match in matches}
    search = GraspSearch(belief, arm, GoalNotes(), grasps)
    things = [_grasped(track, search, match_of.get(track), track is best) for track in tracks]
    target = next((thing for thing in things if thing.track is best), None)
    clock.append(time.process_time())

    maps = uncertainty_maps(space, belief.voxels, matches, best, target.clear if target else [])
    hiding = np.nonzero(maps.occlusion)
    maps.occlusion[hiding] *= table.holds(maps.grid.centers[hiding], 0.0)  # not in the wall, nor over the floor
    images = _with_every_thing(maps.images(view), view, things)
    # Voxels near the camera are drawn too small to meet.
    images["occlusion"] = cv2.morphologyEx(images["occlusion"], cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8))
    clock.append(time.process_time())
    seconds = dict(zip(("segments", "voxels", "words", "grasps", "maps"), np.diff(clock).tolist(), strict=True))
    dropped = len(np.unique(found.labels[found.labels > 0])) - len(kept) if segmenter else 0
    return Survey(table, view, things, query, target, images, dropped, seconds, tuple(notes))


def _matcher_for(query: Query | None, grounder: Grounder | None) -> tuple[Matcher, list[str]]:
    """A matcher that understands the query, and what the user should know of it."""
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
    return match.score > FITS and not match.contradicted


def _number(track: Track) -> int:
    return track.sightings[0].label


def _renumbered(view: View, kept: list[int]) -> View:
    """With only the `kept` segments, numbered from 1, largest first. With no later view to mend them, each is whole."""
    labels, clouds = np.zeros_like(view.labels), {}
    for number, old in enumerate(sorted(kept, key=lambda n: -np.count_nonzero(view.labels == n)), start=1):
        labels[view.labels == old], clouds[number] = number, view.clouds[old]
    return replace(view, labels=labels, clouds=clouds, whole=True)


def _cell(profile: Profile, view: View) -> Profile:
    """A workspace round the objects and their shadows, with no fixtures, and the bin out of the way."""
    points, eye = np.concatenate([cloud.points for cloud in view.clouds.values()] or [np.zeros((1, 3))]), view.frame.eye
    low, high = bounds(points)
    shadows = eye + (points - eye) * (eye[2] / np.maximum(eye[2] - points[:, 2:], 1e-3))
    near, far = bounds(np.clip(shadows, low - SHADOW, high + SHADOW))
    (x0, y0, _), (x1, y1, _) = np.minimum(low - HAND_ROOM, near), np.maximum(high + HAND_ROOM, far)
    workspace = Box(low=(x0, y0, 0), high=(x1, y1, high[2] + 2 * profile.smallest_object))
    return profile.model_copy(
        update={"workspace": workspace, "fixtures": (), "bin": Bin(low=(0, 0, -2), high=(1, 1, -1))}
    )


def _grasped(track: Track, search: GraspSearch, match: Match | None, is_target: bool) -> Thing:
    """With grasps from above. A target that has no clear one gets the wider search that `Imagine` makes."""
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
    """The loop maps grasps for its target alone. Here each thing has them, as far as it may be the one meant."""
    for thing in things:
        own, match = view.labels == thing.number, thing.match
        held = affordance(pixels_of(view.surface.points, own), thing.clear[:8])
        images["affordance"][own], images["grasp"][own] = held, (1 - held) * (match.fit if match else 1)
        if match:
            images["identity"][own] = max(match.doubt, match.novelty, match.score * match.unseen_share)
    return images
