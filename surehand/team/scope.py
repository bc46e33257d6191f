"""Decides whether a team gate's certificate covers a run. Each member must pass the checks of `controller/scope.py`.

A team's `Scope` differs from one arm's in two hashes. `parts` holds two, for members with and without force sensing.
`profile` holds one for each cell that a user's task set up; a built-in task's cells are a part of the task.
"""

import hashlib
from collections.abc import Sequence
from functools import cache

from surehand.code_digest import code_digest
from surehand.controller.gates.threshold import threshold_rule
from surehand.controller.results.certificate import Certificate, CertificateStatus, read_certificate, uncertified
from surehand.controller.scope import differences, profile_digest, statement_of, task_of
from surehand.controller.setup import Setup
from surehand.files import WEIGHTS
from surehand.goal import Goal
from surehand.robot.protocol import Robot, identity_of, senses_force
from surehand.team.gates import TeamGate
from surehand.team.members.trust import Trust
from surehand.team.run import Crew

SHIPPED = WEIGHTS / "team" / "certificate.json"
CELL_HASH_LENGTH = 16  # hexadecimal digits; a task that draws its cells at random has one hash for each episode


def team_status(crew: Crew, gate: TeamGate, goals: Sequence[Goal]) -> CertificateStatus:
    """Return the status of a run that has not yet begun."""
    certificate = gate.certificate or (_shipped() if gate.rule == "threshold" else None)
    if certificate is None:
        return uncertified(f"the team gate {gate.name} has no certificate")
    faults, then, robots = crew.faults, certificate.scope, crew.guards
    task, cell = task_of(robots[0], goals), getattr(identity_of(robots[0]), "cell", ())
    is_own_cell = ":" in task and task in certificate.tasks
    is_as_set_up = not cell or cell == tuple((robot.profile, senses_force(robot)) for robot in robots)
    of_team = {
        "the team gate's code or weights have changed": policy_of(gate) != certificate.policy,
        f"it was certified with a time-out of {then.timeout or 0:g} s": crew.timeout != then.timeout,
        "faults were injected into the link": bool(faults.lost or faults.late or faults.repeated or faults.killed),
        "the trust in a peer comes from earlier runs": any(each != Trust() for each in crew.trust.values()),
        "the members are not the task's own arms, in its order": not is_as_set_up,
        "the task's cell was not among those certified": is_own_cell and cell_digest(robots) not in then.profile,
    }
    reasons = [reason for reason, differs in of_team.items() if differs]
    of_members = [_differences(certificate, *member) for member in zip(crew.setups, robots, strict=True)]
    for name, own in zip(crew.table.seats, of_members, strict=True):
        reasons += [each if all(each in other for other in of_members) else f"for {name}, {each}" for each in own]
    if reasons:
        return uncertified("; ".join(dict.fromkeys(reasons)))
    return CertificateStatus(True, statement_of(certificate), certificate.tasks).on(task)


def policy_of(gate: TeamGate) -> str | None:
    """Hash a trained gate's weights, or a gate's name and any code of the user's. None for a gate without a name."""
    if gate.rule is None:
        return gate.digest
    return _sha256(f"{gate.rule} {code_digest(gate.rule) if ':' in gate.rule else ''}")


def cell_digest(robots: Sequence[Robot]) -> str:
    """Hash the arms of one table: each one's profile, base and force sensing, in order."""
    arms = [(profile_digest(robot), robot.profile.base, senses_force(robot)) for robot in robots]
    return _sha256(repr(arms))[:CELL_HASH_LENGTH]


def _differences(certificate: Certificate, setup: Setup, robot: Robot) -> list[str]:
    """Compare one member with what the team's certificate says of such a member."""
    with_force, _, without = certificate.scope.parts.partition(" ")
    own = {"parts": with_force if setup.registry.senses_force else without, "profile": profile_digest(robot)}
    claim = {"scope": certificate.scope.model_copy(update=own), "policy": setup.gate.policy}
    other_gate = [] if setup.gate.new_rule() is threshold_rule else ["the arm's own gate is not threshold"]
    return other_gate + differences(certificate.model_copy(update=claim), setup, robot)


@cache
def _shipped() -> Certificate | None:
    return read_certificate(SHIPPED, team=True) if SHIPPED.exists() else None


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
