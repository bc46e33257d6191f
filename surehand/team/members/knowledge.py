"""Turns a member's belief into what it tells its team, and finds in its belief the objects that others speak of."""

import math
from collections.abc import Iterable, Mapping
from typing import get_args

import numpy as np

from surehand.controller.episode import Episode
from surehand.controller.estimator.judgement import PICK_FACTORS
from surehand.controller.estimator.whereabouts import whereabouts
from surehand.instruction import COLORS
from surehand.perception.analysis.matching import Match
from surehand.perception.belief.tracks import Track
from surehand.perception.geometry.cloud import MAX_TOP_DIFFERENCE, Cloud, bounds
from surehand.robot.poses import Array, lengths
from surehand.skills.situation import Situation
from surehand.skills.target_reading import MIN_DOUBT, PLAUSIBLE_SCORE
from surehand.skills.tool import Option
from surehand.team.mail.messages import Area, Candidate, Job, Knowledge, Reading, Readings, Spot, Trait
from surehand.team.members.fetching import carry_seconds
from surehand.team.space.table import Seat, Table

MAX_CANDIDATES = 12
MIN_MATCH_DISTANCE = 0.025  # metres; two arms see opposite sides of an object, so their centres differ by this much
SLIVER_RADIUS = 0.015  # metres; a smaller track may be the edge of an object that stands mostly out of view
OPEN_PICK_CHANCE = 0.75  # the least chance of picking an object in the end, while a call could still improve its grasp
# The doubts whose removal finds or identifies an object.
FINDING = ("occlusion", "identity", "label", "beneath", "intent")

Told = Mapping[int, Readings]
"""For an object's id, the readings of its `label` and its `weight` that other arms have made."""


def spot_of(seat: Seat, cloud: Cloud) -> Spot:
    center = np.mean(bounds(cloud.footprint), axis=0)
    x, y = seat.to_table(center).tolist()
    return Spot(center=(x, y), radius=float(lengths(cloud.footprint - center).max()), top=cloud.top)


def same_object(a: Spot, b: Spot, error: float) -> bool:
    small, large = sorted((a.radius, b.radius))
    near = math.dist(a.center, b.center) < max(large if small < SLIVER_RADIUS else small, MIN_MATCH_DISTANCE) + error
    return near and abs(a.top - b.top) < MAX_TOP_DIFFERENCE


def track_at(table: Table, seat: Seat, tracks: Iterable[Track], spot: Spot) -> Track | None:
    """Return the known object that another arm means by a spot."""
    near = {track: own for track in tracks if same_object(own := spot_of(seat, track.cloud), spot, table.error)}
    return min(near, key=lambda t: math.dist((*near[t].center, near[t].top), (*spot.center, spot.top)), default=None)


def open_matches(situation: Situation) -> list[Match]:
    """Return the plausible matches that no label or weight contradicts."""
    return [match for match in situation.plausible_matches if not match.contradicted]


def hiding_places(situation: Situation, table: Table, seat: Seat) -> Array:
    """Return the mask in which an arm cannot, by itself, rule out a hidden object."""
    # The belief's own occlusion map is used, so that nothing which another arm has cleared comes back as news.
    return table.widened(table.under(seat, situation.space.grid, situation.space.hiding + situation.hiding))


def candidates_in(situation: Situation, seat: Seat, told: Told) -> tuple[Candidate, ...]:
    """Return the objects that look like the target. A reading that another arm made keeps that arm's name."""
    alike = [match for match in situation.matches if match.score > PLAUSIBLE_SCORE][:MAX_CANDIDATES]
    return tuple(
        Candidate(
            spot=spot_of(seat, situation.space.shapes.get(match.track.id, match.track.cloud)),
            score=match.score,
            readings=_readings(match, seat.name, told.get(match.track.id, {})),
            fit=match.score * match.details,
        )
        for match in alike
    )


def knowledge_of(episode: Episode, table: Table, seat: Seat, told: Told, delivers: bool) -> Knowledge:
    """Return what a member knows of its episode's goal. `delivers` says whether it has the goal's destination."""
    now, situation = episode.assessment, episode.situation
    finding = _best_for_finding(now.options)
    doubted = (match for match in situation.all_matches if _may_hold_target(situation, match))
    spots = (spot_of(seat, match.track.cloud) for match in doubted)
    unsettled = hiding_places(situation, table, seat) | table.discs((each.center, each.radius) for each in spots)
    where = whereabouts(now.evidence, episode.setup.model)
    absent = now.plan.kind == "absent" and now.missing is None and not now.unfamiliar
    return Knowledge(
        p_int=now.p_int,
        p_right=now.p_right,
        factors=now.factors,
        p_absent=now.p_right if absent else 0.0,
        candidates=candidates_in(situation, seat, told),
        p_unlisted=0.0 if open_matches(situation) else min(where["this"] + where["other"], 1.0),
        cleared=Area.of(table.covered[seat.name] & ~unsettled & (not (now.unfamiliar or now.unmarked))),
        room=float(situation.hiding.sum()),
        gain=0.0 if finding is None else min(max(finding.gain or 0.0, 0.0), 1.0),
        seconds=0.0 if finding is None else finding.seconds,
        carry_seconds=carry_seconds(situation),
        solvability=solvability_of(episode, delivers),
    )


def solvability_of(episode: Episode, delivers: bool) -> dict[Job, float]:
    """Return the probability with which a member expects to complete each job, making further calls as needed."""
    now, situation = episode.assessment, episode.situation
    open_ = open_matches(situation)
    seen = 0.0 if now.unfamiliar else 1 - math.prod(1 - match.score for match in open_)
    pick = math.prod(now.factors[name] for name in PICK_FACTORS) if now.plan.kind == "deliver" else 0.0
    pick = 0.0 if now.unreachable else max(pick, OPEN_PICK_CHANCE * bool(now.options))
    unweighed = bool(situation.query.weight) and any(match.weight is None for match in open_)
    weighs = episode.setup.registry.senses_force and getattr(episode.setup.registry["PickUp"], "weighs", False)
    identifies = weighs or not (situation.query.weight and all(match.weight is None for match in open_))
    has_site = delivers and not now.obstacle and (situation.destination is None or situation.destination.likely)
    return {
        "look": float(_best_for_finding(now.options) is not None),
        "weigh": seen * pick * (weighs and unweighed),
        "bring": seen * pick,
        "finish": seen * pick * bool(has_site and identifies),
    }


def _may_hold_target(situation: Situation, match: Match) -> bool:
    """Whether an object may be the target or, seen only once and in the right colour, may have been merged with it."""
    if match.score > MIN_DOUBT or len(match.track.sightings) > 1:
        return match.score > MIN_DOUBT and not match.contradicted
    colours = (word for word in situation.query.body.split() if word in COLORS)
    return any(situation.matcher.odds(match.track, f"{colour} thing") > 0 for colour in colours)


def _best_for_finding(options: Iterable[Option]) -> Option | None:
    return next((each for each in options if any(each.reveals.get(name) for name in FINDING)), None)


def _readings(match: Match, name: str, told: Readings) -> Readings:
    """Return a match's readings. One that equals what the arm was told is not its own."""
    known = {kind: odds for kind in get_args(Trait) if (odds := getattr(match, kind)) is not None}
    return {
        kind: told[kind] if kind in told and told[kind].odds == odds else Reading(odds=odds, origin=name)
        for kind, odds in known.items()
    }
