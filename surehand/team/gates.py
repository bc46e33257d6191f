"""A team's gates. Each is one policy, which every member applies to its own observation."""

from dataclasses import dataclass
from pathlib import Path

from surehand.controller.gates.base import Policy
from surehand.controller.gates.threshold import MIN_GAIN
from surehand.errors import InputError, pick
from surehand.plugins import resolve
from surehand.robot.poses import Array
from surehand.team.actions import CALLS_SCALE, PEER_ACTIONS, PRICED_ACTIONS, TeamAction, named

OWN_TRIES = 3  # an arm that sees a plausible target makes this many calls of its own before it turns to a peer
MIN_SOLVABILITY = 0.1  # a peer declines a job that it is less likely to complete


@dataclass(frozen=True)
class TeamGate:
    name: str
    policy: Policy
    broadcasts: bool = False
    """Whether each member tells what it knows after every call, unasked."""


def threshold_policy(observation: Array, mask: Array) -> int:
    """Act alone while that is enough. Otherwise make the call, own or to a peer, with the most gain per second."""
    seen = named(observation)
    if not seen["is_first"]:
        declines = seen["solvability"] < MIN_SOLVABILITY and not (seen["calls_made"] or seen["holding"])
        return _first(mask, *([] if declines else [TeamAction.OWN]), TeamAction.GIVE_UP)
    if seen["to_share"] and (mask[TeamAction.FINISH] or seen["consult_gain"] > MIN_GAIN):
        return _first(mask, TeamAction.FINISH, TeamAction.CONSULT)
    on_track = seen["has_candidate"] and seen["calls_made"] < OWN_TRIES / CALLS_SCALE
    if mask[TeamAction.OWN] and (seen["own_commits"] or seen["own_thinks"] or seen["holding"] or on_track):
        return TeamAction.OWN
    gain, cost = ({a: seen[f"{a.name.lower()}_{part}"] for a in PRICED_ACTIONS if mask[a]} for part in ("gain", "cost"))
    useful = [action for action in gain if gain[action] >= MIN_GAIN]
    best = max(useful, key=lambda action: gain[action] / max(cost[action], 1e-3), default=None)
    if best is None:
        return _first(mask, TeamAction.WAIT, TeamAction.CONSULT, TeamAction.OWN, TeamAction.GIVE_UP)
    return _first(mask, TeamAction.OWN, best) if best is TeamAction.GATHER else best


def solo_policy(observation: Array, mask: Array) -> int:
    """Do as `threshold` does, but never call on a peer."""
    alone = mask.copy()
    alone[list(PEER_ACTIONS)] = False
    observation = observation.copy()
    observation[list(named(observation)).index("to_share")] = 0
    return threshold_policy(observation, alone)


RULES = {
    gate.name: gate
    for gate in (
        TeamGate("threshold", threshold_policy),
        TeamGate("solo", solo_policy),
        TeamGate("broadcast", threshold_policy, broadcasts=True),
    )
}


def make_team_gate(gate: str | Path | Policy | TeamGate) -> TeamGate:
    """Return the gate for a built-in name, or for a user's policy (itself, or `module:name`)."""
    if isinstance(gate, TeamGate):
        return gate
    if isinstance(gate, str) and ":" not in gate:
        return RULES[pick("team gate", gate, RULES)]
    policy = resolve("team gate", gate, dict.fromkeys(RULES)) if isinstance(gate, str) else gate
    if not callable(policy):
        raise InputError(
            f"A team gate is policy(observation, mask) -> int, or one of: {', '.join(RULES)}. Got {gate!r}."
        )
    return TeamGate(gate if isinstance(gate, str) else getattr(gate, "__name__", type(gate).__name__), policy)


def _first(mask: Array, *actions: TeamAction) -> TeamAction:
    return next(action for action in actions if mask[action])
