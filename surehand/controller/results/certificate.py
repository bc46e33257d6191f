"""A gate's certified risk, what it was certified on, and whether that still holds for a run."""

import hashlib
import inspect
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field, ValidationError, model_validator

from surehand.calibration.risk import fixed_sequence
from surehand.errors import InputError, describe
from surehand.files import WEIGHTS, read_text, read_versioned, write_atomically
from surehand.instruction import Query
from surehand.perception.grounding.embedded import ClipGrounder
from surehand.perception.grounding.identity import maps_of
from surehand.robot.identity import AMONG, Identity
from surehand.robot.profile import Profile
from surehand.robot.protocol import Robot, identity_of
from surehand.robot.values import Record
from surehand.version import __version__

if TYPE_CHECKING:
    from surehand.controller.setup import Setup

FORMAT = 1
SHIPPED = WEIGHTS / "certificate.json"
SHIPPED_FOR_SCANS = WEIGHTS / "scans" / "certificate.json"
Share = Annotated[float, Field(ge=0, le=1)]


class Scope(Record):
    """All that the promise depends on, but for the tasks."""

    model: str
    profile: str
    robot: str
    parts: str
    """The tools, and any segmenter, grounder, grasp source or operator of the user's own."""
    budget: int
    surehand: str


class Trial(Record):
    """One `alpha_final` of the grid, over all calibration episodes."""

    alpha_final: Share
    wrong: int = Field(ge=0)
    success: int = Field(ge=0)
    extra_calls: float


class Certificate(Record):
    version: int = FORMAT
    alpha: Share
    alpha_final: Share
    risk: Share
    confidence: Share
    tasks: tuple[str, ...]
    seeds: tuple[int, int]
    """A and B: seeds A to B-1 of each task."""
    trials: tuple[Trial, ...]
    """From strict to lenient."""
    scope: Scope
    policy: str | None = None
    """The hash of a learned gate's policy; None for `threshold`."""

    @property
    def episodes(self) -> int:
        return len(self.tasks) * (self.seeds[1] - self.seeds[0])

    @property
    def passed(self) -> list[float]:
        """Every `alpha_final` that is certified. They hold all at once, so any may be chosen."""
        count = fixed_sequence([trial.wrong for trial in self.trials], self.episodes, self.risk, self.confidence)
        return [trial.alpha_final for trial in self.trials[:count]]

    @model_validator(mode="after")
    def _borne_out(self) -> "Certificate":
        if self.episodes < 1 or self.alpha_final not in self.passed:
            raise ValueError("its own trials do not certify its alpha_final at its risk")
        return self

    def save(self, path: Path) -> None:
        write_atomically(path, self.model_dump_json(indent=2) + "\n")


def read_certificate(path: Path) -> Certificate:
    fix = "Make one with `surehand calibrate gate --risk 0.02`."
    stored = read_versioned(path, "a gate's certificate", FORMAT, fix)
    if "trials" not in stored:
        raise InputError(f"{path} is not a gate's certificate. {fix}")
    try:
        return Certificate(**stored)
    except ValidationError as error:
        raise InputError(f"The certificate {path} is damaged or was edited: {describe(error)}. {fix}") from None


@cache
def shipped_certificate() -> Certificate | None:
    """None only while the weights are being rebuilt."""
    return read_certificate(SHIPPED) if SHIPPED.exists() else None


@cache
def _shipped_for_scans() -> Certificate | None:
    return read_certificate(SHIPPED_FOR_SCANS) if SHIPPED_FOR_SCANS.exists() else None


@dataclass(frozen=True)
class Standing:
    certified: bool
    statement: str
    """What is promised, or why nothing is."""
    tasks: tuple[str, ...] = ()

    def on(self, task: str) -> "Standing":
        """For an episode of `task`."""
        if not self.certified or task in self.tasks:
            return self
        return _uncertified(f"{task} is not among the certificate's tasks")


def standing_after(setup: "Setup", robot: Robot, steps: Sequence[Query]) -> Standing:
    """The standing of a finished run. A certificate covers its own tasks alone, each with the task's own words."""
    identity = identity_of(robot)
    task = identity.task_of(steps) if isinstance(identity, Identity) else "a scene of unknown origin"
    return standing(setup, robot).on(task)


def standing(setup: "Setup", robot: Robot) -> Standing:
    """Whether the gate's certificate covers this setup and robot, whatever the task."""
    certificate, thresholds = setup.gate.certificate, setup.gate.thresholds
    cell, _, objects = identity_of(robot).partition(AMONG)
    if objects and certificate is shipped_certificate():  # the built-in gate has one for each kind of object
        certificate = _shipped_for_scans() or certificate
    if certificate is None:
        return _uncertified(f"the gate {setup.gate.name} has no certificate")
    then, now = certificate.scope, scope_of(setup, robot)
    its_cell, _, its_objects = then.robot.partition(AMONG)
    differences = {
        _other_objects(its_objects, objects): objects != its_objects,
        "the certificate is for another policy": setup.gate.policy != certificate.policy,
        "the model has changed": now.model != then.model,
        "the robot profile has changed": now.profile != then.profile,
        f"it was certified on {its_cell}, and this is {cell}": cell != its_cell,
        "the tools or other parts have changed": now.parts != then.parts,
        f"it was certified with a budget of {then.budget}": now.budget != then.budget,
        f"it was certified with Surehand {then.surehand}": now.surehand != then.surehand,
        f"it was certified at alpha {certificate.alpha:g}": thresholds.alpha != certificate.alpha,
        f"alpha_final {thresholds.alpha_final:g} was not certified": thresholds.alpha_final not in certificate.passed,
    }
    if reasons := [reason for reason, differs in differences.items() if differs]:
        return _uncertified("; ".join(reasons))
    tasks = certificate.tasks
    mix = f"an even mix of its {len(tasks)} tasks" if len(tasks) > 1 else tasks[0]
    return Standing(
        True,
        f"Certified: at most {100 * certificate.risk:g}% of episodes end wrong, with "
        f"{100 * certificate.confidence:g}% confidence, on {mix} on {then.robot}.",
        tasks,
    )


def _other_objects(then: str, now: str) -> str:
    """Each is the digest of a set of scans, or empty for none."""
    if then and now:
        return "it was certified on another set of scanned objects"
    return f"it was certified on {'a set of scanned objects' if then else 'plain shapes, not on scanned objects'}"


def _uncertified(reason: str) -> Standing:
    return Standing(False, f"Uncertified: {reason}.")


def scope_of(setup: "Setup", robot: Robot) -> Scope:
    clip = setup.grounder.digest if isinstance(setup.grounder, ClipGrounder) else ""
    parts = [*setup.registry, None if clip else setup.grounder, setup.segmenter, setup.grasps, setup.operator]
    return Scope(
        model=_digest(setup.model.digest, clip or repr(maps_of(setup.grounder))),
        profile=_profile_digest(robot.profile),
        robot=identity_of(robot),
        parts=_digest(*map(_describe_part, parts)),
        budget=setup.budget,
        surehand=__version__,
    )


@cache
def _profile_digest(profile: Profile) -> str:
    """The URDF counts by its content, since its path differs between machines. Topic names decide nothing."""
    return _digest(profile.model_dump_json(exclude={"urdf", "ros"}), read_text(profile.urdf_path()))


def _describe_part(part: Any) -> str:
    """A built-in part's name; a user's part's name and source. The data that it loads counts only by its `digest`."""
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
