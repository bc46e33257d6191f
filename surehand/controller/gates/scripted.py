"""`scripted`: what an engineer would write. A fixed scan, then uncover, weigh or ask by fixed rules."""

import numpy as np

from surehand.controller.gates.actions import Action
from surehand.controller.gates.base import Gate, first_possible, go_ahead
from surehand.controller.gates.decision import Choice, Decision
from surehand.controller.results.thresholds import Thresholds
from surehand.errors import InputError
from surehand.skills.tool import Option
from surehand.skills.tools.look import Look

DISTANCE = 0.38  # metres from the middle of the workspace
AZIMUTHS = {2: (70, -70), 3: (90, 0, -90)}  # degrees from the base's x axis; with two, the first frame is the third
WHEN_STUCK = (Action.PICK_UP, Action.MOVE_TO, Action.PUSH, Action.LOOK, Action.OWN_TOOL)


def scripted(name: str, thresholds: Thresholds, elevation: float = 68, looks: float = 2) -> Gate:
    if looks not in AZIMUTHS or not 0 < elevation <= 90:
        raise InputError(f"{name} must be scripted@ELEVATION/LOOKS: up to 90 degrees, and 2 or 3 looks.")

    def rule(decision: Decision) -> Choice:
        mask, scan, done = decision.mask, AZIMUTHS[int(looks)], decision.gathered
        scanning = len(done) < len(scan) and not decision.committed and all(call.tool == "Look" for call in done)
        if scanning and mask[Action.LOOK] and (look := _nearest_look(decision, elevation, scan[len(done)])):
            return look
        action = routine(decision)
        return when_stuck(decision) if action is None else action

    return Gate(name, lambda: rule, thresholds)


def routine(decision: Decision) -> Action | None:
    """Think, finish uncovering, ask or weigh if that is due, and otherwise carry the plan on. None if it may not."""
    mask = decision.mask
    if mask[Action.THINK]:
        return Action.THINK
    if mask[Action.PLACE]:  # a target that may go to the bin is not put back
        return Action.PLACE if go_ahead(mask) is None else go_ahead(mask)
    if decision.owes_a_look:
        return Action.LOOK
    if mask[Action.ASK]:
        return Action.ASK
    if mask[Action.PICK_UP] and "weight" in decision.offered[Action.PICK_UP].reveals:
        return Action.PICK_UP
    return go_ahead(mask)


def when_stuck(decision: Decision) -> Action:
    return next((a for a in WHEN_STUCK if decision.mask[a] and _called_for(a, decision)), Action.GIVE_UP)


def _called_for(action: Action, decision: Decision) -> bool:
    """Nothing is lifted out of the way of a likely target that is in plain sight, unless it lies on it."""
    if action is not Action.PICK_UP or not decision.mask[Action.LOOK]:
        return True
    in_sight = any(not match.contradicted for match in decision.situation.plausible_matches)
    return "beneath" not in decision.offered[action].reveals or not in_sight


def _nearest_look(decision: Decision, elevation: float, azimuth: float) -> Option | None:
    rise, turn = np.radians([elevation, azimuth])
    middle = np.append(decision.situation.belief.profile.workspace.center[:2], 0.03)
    eye = middle + DISTANCE * np.array([np.cos(turn) * np.cos(rise), np.sin(turn) * np.cos(rise), np.sin(rise)])

    def offset(look: Option) -> float:
        return float(np.linalg.norm(look.arguments["eye"] - eye) + np.linalg.norm(look.arguments["target"] - middle))

    return first_possible(sorted(Look().options(decision.situation), key=offset), decision.situation)
