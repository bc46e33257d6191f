"""A team's gates. Each is one policy, which every member applies to its own observation."""

import hashlib
from dataclasses import dataclass, field, replace
from pathlib import Path

from safetensors import SafetensorError

from surehand.controller.gates import GATES as ARM_GATES
from surehand.controller.gates.base import Policy
from surehand.controller.gates.llm.settings import names_llm
from surehand.controller.gates.stored import CERTIFICATE, LEARNED, POLICY, RESTORE_HINT
from surehand.controller.gates.threshold import MIN_GAIN
from surehand.controller.results.certificate import Certificate, read_certificate
from surehand.errors import InputError
from surehand.plugins import resolve
from surehand.robot.poses import Array
from surehand.team.gates.actions import CALLS_SCALE, PEER_ACTIONS, PRICED_ACTIONS, TeamAction, TeamDecision, named
from surehand.team.gates.residual import ResidualPolicy
from surehand.team.gates.stored import read_weights, team_gate_folder

OWN_TRIES = 3  # an arm that sees a plausible target makes this many calls of its own before it turns to a peer
MIN_SOLVABILITY = 0.1  # a peer declines a job that it is less likely to complete


@dataclass(frozen=True)
class TeamGate:
    name: str
    policy: Policy
    broadcasts: bool = False
    """Whether each member tells what it knows after every call, unasked."""
    rule: str | None = None
    """The built-in name or `module:name` that the gate was made from."""
    digest: str | None = None
    """The SHA-256 of a trained policy's weights."""
    certificate: Certificate | None = None
    weights: bytes | None = field(default=None, repr=False)
    """A trained policy's file, of which a record keeps a copy."""

    def choose(self, decision: TeamDecision) -> int:
        return self.policy(decision.observation, decision.mask)


def threshold_policy(observation: Array, mask: Array) -> int:
    """Act alone while that is enough. Otherwise make the call, own or to a peer, with the most gain per second."""
    seen = named(observation)
    if not seen["is_first"]:
        declines = seen["solvability"] < MIN_SOLVABILITY and not (seen["calls_made"] or seen["holding"])
        return _first(mask, *([] if declines else [TeamAction.OWN]), TeamAction.GIVE_UP)
    if seen["to_share"] and (mask[TeamAction.FINISH] or seen["consult_gain"] > MIN_GAIN):
        return TeamAction.CONSULT if seen["consult_gain"] > MIN_GAIN else TeamAction.FINISH
    on_track = seen["has_candidate"] and seen["calls_made"] < OWN_TRIES / CALLS_SCALE
    if mask[TeamAction.OWN] and (seen["own_commits"] or seen["own_thinks"] or seen["holding"] or on_track):
        return TeamAction.OWN
    gain, cost = ({a: seen[f"{a.name.lower()}_{part}"] for a in PRICED_ACTIONS if mask[a]} for part in ("gain", "cost"))
    useful = [action for action in gain if gain[action] >= MIN_GAIN]
    best = max(useful, key=lambda action: gain[action] / max(cost[action], 1e-3), default=None)
    if best is None:
        return _first(mask, TeamAction.WAIT, TeamAction.CONSULT, TeamAction.LOOK, TeamAction.OWN, TeamAction.GIVE_UP)
    return _first(mask, TeamAction.OWN, best) if best is TeamAction.GATHER else best


def solo_policy(observation: Array, mask: Array) -> int:
    """Do as `threshold` does, but never call on a peer."""
    alone = mask.copy()
    alone[list(PEER_ACTIONS)] = False
    observation = observation.copy()
    observation[list(named(observation)).index("to_share")] = 0
    return threshold_policy(observation, alone)


RULES = {
    gate.name: replace(gate, rule=gate.name)
    for gate in (
        TeamGate("threshold", threshold_policy),
        TeamGate("solo", solo_policy),
        TeamGate("broadcast", threshold_policy, broadcasts=True),
    )
}
GATES = (*RULES, LEARNED)


def make_team_gate(gate: str | Path | Policy | TeamGate) -> TeamGate:
    """Return the gate for a built-in name, the path of a stored gate, or a user's policy (itself, or `module:name`).

    A built-in name takes precedence over a folder of the same name.
    """
    refuse_llm(gate)
    if isinstance(gate, TeamGate):
        return gate
    if not isinstance(gate, str | Path):
        return _own(gate, getattr(gate, "__name__", type(gate).__name__))
    text = str(gate).strip()
    if isinstance(gate, str) and text.lower() in RULES:
        return RULES[text.lower()]
    if (folder := team_gate_folder(gate)) is not None:
        return _in_folder(folder, LEARNED if text.lower() == LEARNED else text)
    if text.lower().endswith(".json"):
        certificate = read_certificate(Path(text).expanduser(), team=True)
        if certificate.gate is None:
            raise InputError(f"{text} certifies a trained gate but does not contain it. Give that gate's folder.")
        return replace(make_team_gate(certificate.gate), name=text, certificate=certificate)
    if text.lower().partition("@")[0] in {*ARM_GATES} - {*GATES}:
        raise InputError(
            f"{text} is a gate for one arm. Give it to a member, as Controller(robot, gate), or choose a team's gate: "
            f"{', '.join(GATES)}."
        )
    return replace(_own(resolve("team gate", text, dict.fromkeys(GATES)), text), rule=text)


def refuse_llm(gate: object) -> None:
    if names_llm(gate):
        raise InputError(
            f"A gate llm:URL works with one arm, not in a team. A team's gates are: {', '.join(GATES)}. A member may "
            "have any other gate of one arm."
        )


def trained_gate(name: str, weights: bytes, certificate: Certificate | None = None) -> TeamGate:
    policy = ResidualPolicy.from_bytes(threshold_policy, weights)
    return TeamGate(name, policy, digest=hashlib.sha256(weights).hexdigest(), certificate=certificate, weights=weights)


def _in_folder(folder: Path, name: str) -> TeamGate:
    weights = read_weights(folder)
    certificate = read_certificate(folder / CERTIFICATE, team=True) if (folder / CERTIFICATE).exists() else None
    try:
        return trained_gate(name, weights, certificate)
    except (ValueError, KeyError, SafetensorError) as error:
        raise InputError(f"{folder / POLICY} is not a gate's policy: {error}. {RESTORE_HINT}") from None


def _own(policy: object, name: str) -> TeamGate:
    if not callable(policy):
        raise InputError(
            f"A team gate is policy(observation, mask) -> int, or one of: {', '.join(GATES)}. Got {policy!r}."
        )
    return TeamGate(name, policy)


def _first(mask: Array, *actions: TeamAction) -> TeamAction:
    return next(action for action in actions if mask[action])
