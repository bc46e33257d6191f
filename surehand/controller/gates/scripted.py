"""`scripted`: what an engineer would write. A fixed scan, then uncover, weigh or ask by fixed rules."""

import numpy as np

from surehand.controller.gates.actions import Action
from surehand.controller.gates.base import Choice, Gate, Moment, Thresholds, first_possible, go_ahead
from surehand.errors import InputError
from surehand.skills.tool import Option
from surehand.skills.tools.look import Look

DISTANCE = 0.38  # metres from the middle of the workspace
AZIMUTHS = {2: (70, -70), 3: (90, 0, -90)}  # degrees from the base's x axis; with two, the first frame is the third
WHEN_STUCK = (Action.PICK_UP, Action.MOVE_TO, Action.PUSH, Action.LOOK, Action.OWN_TOOL)


def scripted(name: str, thresholds: Thresholds, elevation: float = 68, looks: float = 2) -> Gate:
    if looks not in AZIMUTHS or not 0 < elevation <= 90:
        raise InputError(f"{name} must be scripted@ELEVATION/LOOKS: up to 90 degrees, and 2 or 3 looks.")

    def rule(moment: Moment) -> Choice:
        mask, scan, done = moment.mask, AZIMUTHS[int(looks)], moment.gathered
        scanning = len(done) < len(scan) and not moment.committed and all(call.tool == "Look" for call in done)
        if scanning and mask[Action.LOOK] and (look := _nearest_look(moment, elevation, scan[len(done)])):
            return look
        action = routine(moment)
        return when_stuck(moment) if action is None else action

    return Gate(name, rule, thresholds)


def routine(moment: Moment) -> Action | None:
    """Think, finish uncovering, ask or weigh if that is due, and otherwise carry the plan on. None if it may not."""
    mask = moment.mask
    if mask[Action.THINK]:
        return Action.THINK
    if mask[Action.PLACE]:  # a target that may go to the bin is not put back
        return Action.PLACE if go_ahead(mask) is None else go_ahead(mask)
    if moment.owes_a_look:
        return Action.LOOK
    if mask[Action.ASK]:
        return Action.ASK
    if mask[Action.PICK_UP] and "weight" in moment.offered[Action.PICK_UP].reveals:
        return Action.PICK_UP
    return go_ahead(mask)


def when_stuck(moment: Moment) -> Action:
    return next((a for a in WHEN_STUCK if moment.mask[a] and _called_for(a, moment)), Action.GIVE_UP)


def _called_for(action: Action, moment: Moment) -> bool:
    """Nothing is lifted out of the way of a likely target that is in plain sight, unless it lies on it."""
    if action is not Action.PICK_UP or not moment.mask[Action.LOOK]:
        return True
    in_sight = any(not match.contradicted for match in moment.situation.plausible_matches)
    return "beneath" not in moment.offered[action].reveals or not in_sight


def _nearest_look(moment: Moment, elevation: float, azimuth: float) -> Option | None:
    rise, turn = np.radians([elevation, azimuth])
    middle = np.append(moment.situation.belief.profile.workspace.center[:2], 0.03)
    eye = middle + DISTANCE * np.array([np.cos(turn) * np.cos(rise), np.sin(turn) * np.cos(rise), np.sin(rise)])

    def offset(look: Option) -> float:
        return float(np.linalg.norm(look.arguments["eye"] - eye) + np.linalg.norm(look.arguments["target"] - middle))

    return first_possible(sorted(Look().options(moment.situation), key=offset), moment.situation)
