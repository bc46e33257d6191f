"""Lets memory choose among an order's calls: where to look, what to weigh and which cover to lift first."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from surehand.perception.analysis.viewpoints import Viewpoint, viewpoints
from surehand.perception.belief.memory import Recall, may_stand_in
from surehand.skills.motion.close_looks import close_views
from surehand.skills.recall.first_view import overviews
from surehand.skills.recall.leads import Lead, leads_in
from surehand.skills.situation import Situation
from surehand.skills.tool import Option, Tool
from surehand.skills.tools.look import Look
from surehand.skills.tools.pick_up import PickUp

MIN_LEAD_GAIN = 0.1  # a look at a lead is offered if it has this chance of finding what the words name
MAX_LOOKS = 4  # only this many of the best looks are offered
SHOWN_ENOUGH = 0.6  # a lead of which a view has shown this share needs no other look
UNLIKELY_DISCOUNT = 0.2  # scales the gain of a call that, going by memory, will not find the target
MIN_SEARCHED_SHARE = 0.5  # memory expects no match if it has seen this share of the hiding places empty
MIN_SWEPT_ROOM = 2.0  # voxels of the occlusion map that a look must show to count as a search
ROOM_PER_RADIAN = 0.3  # voxels of that map which are worth a radian of travel, so that the nearer of equal looks wins
NEXT_BEST_DISCOUNT = 0.7  # each look in order of merit gets this share of the gain of the one before


def guided(tool: Tool[Any], options: list[Option], situation: Situation) -> list[Option]:
    """Return a tool's options, which have their gains, as memory changes them. None is removed."""
    if (recall := situation.belief.recall) is None:
        return options
    if isinstance(tool, Look):
        if sweeps := _sweeps(tool, options, situation, recall):
            return [*sweeps, *(replace(option, gain=UNLIKELY_DISCOUNT * (option.gain or 0.0)) for option in options)]
        return [*looks_at_leads(tool, situation), *options]
    if isinstance(tool, PickUp):
        options = [*options, *_other_weighings(options, situation, recall)]
        return [replace(option, gain=_gain_of_lift(option, situation, recall)) for option in options]
    return options


def has_open_lead(look: Tool[Any], situation: Situation) -> bool:
    """Whether a feasible look would show the place of a remembered match that has not been checked."""
    options = looks_at_leads(look, situation)
    return any(look.obstacle(situation, look.arguments(**option.arguments)) is None for option in options)


def looks_at_leads(look: Tool[Any], situation: Situation) -> list[Option]:
    """Return the best looks at the places where a match was seen before, if none is in view now."""
    recall, can_look = situation.belief.recall, situation.held is None and situation.profile.camera is not None
    if recall is None or not can_look or not isinstance(look, Look) or _need(situation) < MIN_LEAD_GAIN:
        return []
    return situation.once("looks at leads", lambda: list(_looks(look, situation, recall)))


def _looks(look: Look, situation: Situation, recall: Recall) -> Iterator[Option]:
    sight, taken = situation.space.sight, situation.belief.current_views
    earlier = np.reshape([view.frame.T_base_camera for view in taken], (-1, 4, 4))
    leads = [each for each in _leads(situation, recall) if each.shown(sight, earlier).max(initial=0.0) < SHOWN_ENOUGH]
    if not leads:
        return
    views = [*viewpoints(situation.arm), *close_views(situation.arm, [lead.old.cloud for lead in leads])]
    poses = np.reshape([view.T_base_camera for view in views], (-1, 4, 4))
    shown = np.array([lead.shown(sight, poses) for lead in leads])
    finds = np.array([[lead.chance] for lead in leads]) * shown * (shown >= SHOWN_ENOUGH)
    gains = (_need(situation) * (1 - np.prod(1 - finds, axis=0))).tolist()
    offered = [
        (gain, view)
        for gain, view in zip(gains, views, strict=True)
        if gain >= MIN_LEAD_GAIN and not any(each.repeats(view.T_base_camera) for each in taken)
    ]
    offered.sort(key=lambda each: -each[0] / (1 + np.abs(each[1].joints - situation.joints).max()))
    for gain, view in offered[:MAX_LOOKS]:
        yield replace(_look_from(view, look, situation), gain=gain, purpose=f"see where the {situation.query} was")


def _sweeps(look: Look, options: list[Option], situation: Situation, recall: Recall) -> list[Option]:
    """Return the looks that leave least unseen, if memory says that the object is not on the table.

    A search that expects to find its object goes close, to be ready for the grasp. This one only has to be complete.
    """
    cells, taken = np.flatnonzero(situation.hiding), situation.belief.current_views
    room = situation.hiding.take(cells)
    searched = recall.memory.searched.take(cells // situation.hiding.shape[2]) > 0
    if not options or situation.profile.camera is None or situation.likely is not None or _leads(situation, recall):
        return []
    if room.sum() < MIN_SWEPT_ROOM or room @ searched < MIN_SEARCHED_SHARE * room.sum():
        return []
    arm = situation.arm
    views = [v for v in (*overviews(arm), *viewpoints(arm)) if not any(t.repeats(v.T_base_camera) for t in taken)]
    points, poses = situation.space.grid.centers.reshape(-1, 3)[cells], [view.T_base_camera for view in views]
    left = (situation.space.sight.depths(points, np.reshape(poses, (-1, 4, 4))) == 0) @ room
    cost = left + ROOM_PER_RADIAN * np.array([np.abs(view.joints - situation.joints).max() for view in views])
    best = [index for index in np.argsort(cost, kind="stable") if room.sum() - left[index] >= MIN_SWEPT_ROOM]
    gain, purpose = max(option.gain or 0.0 for option in options), f"make sure that no {situation.query} has arrived"
    return [
        replace(_look_from(views[index], look, situation), gain=gain * NEXT_BEST_DISCOUNT**rank, purpose=purpose)
        for rank, index in enumerate(best[:MAX_LOOKS])
    ]


def _look_from(view: Viewpoint, look: Look, situation: Situation) -> Option:
    return look.appraise(situation, look.arguments(eye=view.eye.tolist(), target=view.target.tolist()))


def _leads(situation: Situation, recall: Recall) -> list[Lead]:
    """Return the leads that have not been seen to be gone nor been moved by the robot, in places that matter."""
    space, hiding = situation.space, situation.hiding
    known = [*recall.unchecked, *(track.earlier for track in situation.belief.tracks.values())]
    leads = leads_in(situation, recall)
    standing = [lead for lead in leads if lead.old in known and may_stand_in(lead.old, space)]
    if hiding is space.hiding:  # neither a selector nor the destination rules out any place
        return standing
    return [lead for lead in standing if hiding[space.prism(lead.old.cloud, 0.0, 0.0)].any()]


def _need(situation: Situation) -> float:
    """Return how far, in [0, 1], the objects in view leave the words unanswered."""
    return 1.0 if situation.contested else 1 - max((match.fit for match in situation.matches), default=0.0)


def _other_weighings(options: list[Option], situation: Situation, recall: Recall) -> Iterator[Option]:
    """Yield a weighing of each candidate that had the right weight, if `PickUp` offers to weigh only others."""
    offered = {option.arguments["object"]: option for option in options if "weight" in option.reveals}
    for match in situation.plausible_matches if offered else ():
        number = match.track.id
        if number not in offered and match.weight is None and _weight_odds(number, situation, recall) > 0:
            yield replace(next(iter(offered.values())), arguments={"object": number}, purpose=f"weigh object {number}")


def _gain_of_lift(option: Option, situation: Situation, recall: Recall) -> float:
    """Return the gain of a lift: raised if memory says that it finds the target, and lowered if it says otherwise."""
    gain, track = option.gain or 0.0, situation.belief.tracks[option.arguments["object"]]
    if "weight" in option.reveals:
        odds = _weight_odds(track.id, situation, recall)
        return max(gain, recall.calm) if odds > 0 else UNLIKELY_DISCOUNT * gain if odds < 0 else gain
    if "beneath" not in option.reveals:
        return gain
    leads = _leads(situation, recall)
    covered = [
        lead.chance for lead in leads if lead.old is not track.earlier and track.cloud.stands_over(lead.old.cloud)
    ]
    if covered:
        return max(gain, _need(situation) * max(covered))
    return UNLIKELY_DISCOUNT * gain if track.earlier and track.earlier.looked_under else gain


def _weight_odds(number: int, situation: Situation, recall: Recall) -> float:
    """Return the log-odds that the object that stood in a track's place had the requested weight; 0 if unknown."""
    old = situation.belief.tracks[number].earlier
    return 0.0 if old is None else situation.matcher.match(old, situation.query, recall.space, False).weight or 0.0
