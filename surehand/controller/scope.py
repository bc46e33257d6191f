"""Decides whether a gate's certificate covers a run, which needs the same model, robot, parts and thresholds."""

import hashlib
import inspect
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any

from surehand.controller.results.certificate import (
    Certificate,
    CertificateStatus,
    Scope,
    uncertified,
)
from surehand.controller.setup import Setup
from surehand.files import read_text
from surehand.goal import Goal
from surehand.perception.grounding.embedded import ClipGrounder
from surehand.perception.grounding.identity import maps_of
from surehand.robot.identity import OBJECT_SET_PREFIX, Identity
from surehand.robot.profile import Profile
from surehand.robot.protocol import Robot, identity_of
from surehand.robot.scene_identity import scene_in
from surehand.version import __version__

UNKNOWN_TASK = "a scene of unknown origin"
FROM_MEMORY = uncertified("the run started from memory, and a certificate covers only runs that start afresh")
ANSWERED_ON_PAGE = uncertified("a person answered on the page, in place of the operator that it was certified with")


def status_after(setup: Setup, robot: Robot, goals: Sequence[Goal]) -> CertificateStatus:
    """Return a finished run's status. A certificate covers only its own tasks, each with the task's own instruction."""
    return certificate_status(setup, robot).on(task_of(robot, goals))


def task_of(robot: Robot, goals: Sequence[Goal]) -> str:
    identity = identity_of(robot)
    return identity.task_of(goals, robot.profile.containers) if isinstance(identity, Identity) else UNKNOWN_TASK


def certificate_status(setup: Setup, robot: Robot) -> CertificateStatus:
    """Whether the gate's certificate covers this setup and robot, whatever the task."""
    if (certificate := setup.gate.certificate) is None:
        return uncertified(f"the gate {setup.gate.name} has no certificate")
    if reasons := differences(certificate, setup, robot):
        return uncertified("; ".join(reasons))
    return CertificateStatus(True, statement_of(certificate), certificate.tasks)


def differences(certificate: Certificate, setup: Setup, robot: Robot) -> list[str]:
    """Return, in words, each way in which this setup and robot differ from those that were certified."""
    cell, _, objects = identity_of(robot).partition(OBJECT_SET_PREFIX)
    then, now, thresholds = certificate.scope, scope_of(setup, robot), setup.gate.thresholds
    certified_cell, _, certified_objects = then.robot.partition(OBJECT_SET_PREFIX)
    cost = certificate.operator_cost or 0.0
    parts = now.parts if cost == setup.operator_cost else scope_of(replace(setup, operator_cost=cost), robot).parts
    checks = {
        "the site has drifted from the certificate": setup.drift_warning is not None,
        _other_objects(certified_objects, objects): objects != certified_objects,
        _other_policy(certificate): setup.gate.policy != certificate.policy,
        "the model has changed": now.model != then.model,
        "the robot profile has changed": now.profile != then.profile,
        f"it was certified on {certified_cell}, and this is {cell}": cell != certified_cell,
        "the tools or other parts have changed": parts != then.parts,
        _other_learned_policy(then, now): now.learned_policy != then.learned_policy,
        "it covers only runs that start with no earlier tries of the learned policy": bool(
            then.learned_policy and setup.policy and setup.policy.trust.tries
        ),
        f"it was certified with an operator cost of {cost:g} s": setup.operator_cost != cost,
        f"it was certified with a budget of {then.budget}": now.budget != then.budget,
        f"it was certified with Surehand {then.surehand}": now.surehand != then.surehand,
        f"it was certified at alpha {certificate.alpha:g}": thresholds.alpha != certificate.alpha,
        f"alpha_final {thresholds.alpha_final:g} was not certified": thresholds.alpha_final not in certificate.passed,
    }
    return [reason for reason, differs in checks.items() if differs]


def statement_of(certificate: Certificate) -> str:
    """Return the bound, and what it covers, in words."""
    tasks = certificate.tasks
    mix = f"an even mix of its {len(tasks)} tasks" if len(tasks) > 1 else tasks[0]
    statement = (
        f"Certified: at most {100 * certificate.risk:g}% of episodes end wrong, with "
        f"{100 * certificate.confidence:g}% confidence, on {mix} on {certificate.scope.robot}."
    )
    if fixed := sum(scene_in(task) is not None for task in tasks):
        which = f"{fixed} of the tasks {'is a scene file' if fixed == 1 else 'are scene files'}. " * (len(tasks) > 1)
        statement += f" {which}Episodes of a scene file differ only in sensor noise, so it covers no other layout."
    return statement


def _other_policy(certificate: Certificate) -> str:
    if ":" in (certificate.gate or ""):
        return f"the code of the gate {certificate.gate} has changed"
    return "the certificate is for another policy"


def _other_learned_policy(then: Scope, now: Scope) -> str:
    if then.learned_policy and now.learned_policy:
        return "the learned policy or its layout has changed"
    return f"it was certified {'with' if then.learned_policy else 'without'} a learned policy"


def _other_objects(then: str, now: str) -> str:
    """Describe a mismatch of objects. Each argument is the digest of a set of scans, or empty for plain shapes."""
    if then and now:
        return "it was certified on another set of scanned objects"
    return f"it was certified on {'a set of scanned objects' if then else 'plain shapes, not on scanned objects'}"


def scope_of(setup: Setup, robot: Robot) -> Scope:
    clip = setup.grounder.digest if isinstance(setup.grounder, ClipGrounder) else ""
    tools = [tool for tool in setup.registry if tool is not setup.policy]
    parts = [*tools, None if clip else setup.grounder, setup.segmenter, setup.grasps, setup.operator]
    settings = {"operator_cost": setup.operator_cost, "grip_force": setup.grip_force}
    return Scope(
        model=_digest(setup.model.digest, clip or repr(maps_of(setup.grounder))),
        profile=profile_digest(robot),
        robot=identity_of(robot),
        parts=_digest(*map(_describe_part, parts), *(f"{key}={value}" for key, value in settings.items() if value)),
        budget=setup.budget,
        surehand=__version__,
        learned_policy=policy_digest(setup),
    )


def policy_digest(setup: Setup) -> str | None:
    """Hash the setup's learned policy and its layout, if it has one."""
    return None if setup.policy is None else _digest(setup.policy.digest)


def profile_digest(robot: Robot) -> str:
    """Hash the robot's profile without a simulated scene's own trays, which are a part of its task."""
    added = getattr(identity_of(robot), "scene_places", ())
    own = tuple(place for place in robot.profile.places or () if place[0] not in added)
    return _profile_digest(robot.profile.model_copy(update={"places": own or None}) if added else robot.profile)


@cache
def _profile_digest(profile: Profile) -> str:
    """Hash the profile and the URDF's text. The URDF's path, `base` and the network do not affect an arm's choices."""
    return _digest(profile.model_dump_json(exclude={"urdf", "base", "ros", "remote"}), read_text(profile.urdf_path()))


def _describe_part(part: Any) -> str:
    """Return a part's name and `digest`, plus the source code of a user's part.

    Data that a part loads is covered only if the part's `digest` attribute covers it.
    """
    if isinstance(part, partial):
        return _describe_part(part.func) + repr((part.args, part.keywords))
    code = part if inspect.isroutine(part) else type(part)
    name = getattr(code, "__qualname__", "") + str(getattr(part, "digest", ""))
    if part is not None and not str(getattr(code, "__module__", "")).startswith("surehand."):
        with suppress(OSError, TypeError):
            return name + inspect.getsource(code)
    return name


def _digest(*parts: str) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
