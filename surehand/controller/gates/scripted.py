"""The `scripted` baseline, as an engineer might write it: a fixed scan, then fixed rules to uncover, weigh or ask."""

import numpy as np

from surehand.controller.gates.actions import Action
from surehand.controller.gates.base import Gate, first_reachable, plan_action
from surehand.controller.gates.decision import Choice, Decision
from surehand.controller.results.thresholds import Thresholds
from surehand.errors import InputError
from surehand.skills.tool import Option
from surehand.skills.tools.look import Look

SCAN_DISTANCE = 0.38  # metres from the middle of the workspace to the camera
# The scan's azimuths for each number of looks, in degrees from the base's x axis. In a scan of two looks, the episode's
# first frame serves as the middle view.
SCAN_AZIMUTHS = {2: (70, -70), 3: (90, 0, -90)}
FALLBACK_ORDER = (Action.PICK_UP, Action.MOVE_TO, Action.PUSH, Action.LOOK, Action.OWN_TOOL)


def scripted(name: str, thresholds: Thresholds, elevation: float = 68, looks: float = 2) -> Gate:
    if looks not in SCAN_AZIMUTHS or not 0 < elevation <= 90:
        raise InputError(f"{name} must be scripted@ELEVATION/LOOKS: up to 90 degrees, and 2 or 3 looks.")

    def rule(decision: Decision) -> Choice:
        mask, scan, done = decision.mask, SCAN_AZIMUTHS[int(looks)], decision.gathered
        scanning = len(done) < len(scan) and not decision.committed and all(call.tool == "Look" for call in done)
        if scanning and mask[Action.LOOK] and (look := _nearest_look(decision, elevation, scan[len(done)])):
            return look
        action = routine_action(decision)
        return fallback_action(decision) if action is None else action

    return Gate(name, lambda: rule, thresholds)


def routine_action(decision: Decision) -> Action | None:
    """Return the first step that applies: think, finish uncovering, ask, weigh, or carry out the plan. Else None."""
    mask = decision.mask
    if mask[Action.THINK]:
        return Action.THINK
    if mask[Action.PLACE]:  # deliver the held object if that is allowed, instead of putting it back
        return Action.PLACE if plan_action(mask) is None else plan_action(mask)
    if decision.needs_follow_up_look:
        return Action.LOOK
    if mask[Action.ASK]:
        return Action.ASK
    if mask[Action.PICK_UP] and "weight" in decision.offered[Action.PICK_UP].reveals:
        return Action.PICK_UP
    return plan_action(mask)


def fallback_action(decision: Decision) -> Action:
    """Return the first useful action of `FALLBACK_ORDER` that is allowed, or `GIVE_UP`."""
    return next((a for a in FALLBACK_ORDER if decision.mask[a] and _is_useful(a, decision)), Action.GIVE_UP)


def _is_useful(action: Action, decision: Decision) -> bool:
    """Rule out lifting an object to search beneath it while a plausible target is in view and a look is possible."""
    if action is not Action.PICK_UP or not decision.mask[Action.LOOK]:
        return True
    in_sight = any(not match.contradicted for match in decision.situation.plausible_matches)
    return "beneath" not in decision.offered[action].reveals or not in_sight


def _nearest_look(decision: Decision, elevation: float, azimuth: float) -> Option | None:
    """Return the reachable look nearest to the scan pose at this elevation and azimuth, in degrees."""
    rise, turn = np.radians([elevation, azimuth])
    middle = np.append(decision.situation.belief.profile.workspace.center[:2], 0.03)
    eye = middle + SCAN_DISTANCE * np.array([np.cos(turn) * np.cos(rise), np.sin(turn) * np.cos(rise), np.sin(rise)])

    def offset(look: Option) -> float:
        return float(np.linalg.norm(look.arguments["eye"] - eye) + np.linalg.norm(look.arguments["target"] - middle))

    looks = [look for look in Look().options(decision.situation) if "eye" in look.arguments]
    return first_reachable(sorted(looks, key=offset), decision.situation)
