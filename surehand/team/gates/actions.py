"""A team gate's inputs and outputs. All members share one observation vector and one set of actions."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from surehand.controller.estimator.judgement import FACTORS
from surehand.controller.gates.actions import COST_SCALE
from surehand.robot.poses import Array
from surehand.skills.tool import Option
from surehand.team.mail.messages import JOBS


class TeamAction(IntEnum):
    WAIT = 0
    """Wait for a peer that is at work."""
    OWN = 1
    """Take the step that the arm's own gate chooses."""
    COMMIT = 2
    """Take the plan's next step."""
    GATHER = 3
    """Make the arm's own call with the highest gain per second."""
    GIVE_UP = 4
    """The first arm hands the order over to a person. A peer declines its job, or hands it back."""
    CONSULT = 5
    LOOK = 6
    """This and the following actions delegate the job of that name."""
    WEIGH = 7
    BRING = 8
    FINISH = 9


PEER_ACTIONS = (TeamAction.CONSULT, TeamAction.LOOK, TeamAction.WEIGH, TeamAction.BRING, TeamAction.FINISH)
PRICED_ACTIONS = (TeamAction.GATHER, *PEER_ACTIONS)

TEAM_OBSERVATION = (
    "is_first",  # whether the arm has the order
    "p_int",
    "p_right",  # both include the doubt about what only other arms can see
    *FACTORS,
    "plan_is_absent",
    "holding",
    "budget_used",
    "own_commits",  # the arm's own gate would take the plan's next step
    "own_thinks",  # or make an internal call
    "has_candidate",  # the arm sees a plausible target, and lacks nothing about it that only a peer could tell
    "calls_made",  # its own gathering calls for this object, as a share of `CALLS_SCALE`
    "to_share",  # whether several objects are left that arms could deliver side by side
    "peers_at_work",
    "trust",  # in the least trusted peer
    *(f"job_is_{job}" for job in JOBS),
    "solvability",  # of a peer's own job
    *(f"{action.name.lower()}_{part}" for action in PRICED_ACTIONS for part in ("gain", "cost")),
)
"""The names of an observation's entries, in order. Each entry lies in [0, 1]."""
CALLS_SCALE = 8


@dataclass(frozen=True, eq=False)
class TeamDecision:
    member: str
    observation: Array
    mask: Array

    def allows(self, action: object) -> bool:
        return action in range(len(TeamAction)) and bool(self.mask[int(action)])  # type: ignore[call-overload]


def decision_of(member: str, values: Mapping[str, float], allowed: Mapping[TeamAction, Option | None]) -> TeamDecision:
    """`values` holds the entries that are not zero. `allowed` gives each allowed action the call that prices it."""
    seen = dict(values)
    for action in PRICED_ACTIONS:
        if (option := allowed.get(action)) is not None:
            name = action.name.lower()
            seen |= {f"{name}_gain": option.gain or 0.0, f"{name}_cost": option.seconds / COST_SCALE}
    observation = np.clip(np.array([seen.get(name, 0.0) for name in TEAM_OBSERVATION], np.float32), 0, 1)
    return TeamDecision(member, observation, np.array([action in allowed for action in TeamAction]))


def named(observation: Array) -> dict[str, float]:
    return dict(zip(TEAM_OBSERVATION, observation.tolist(), strict=True))
