"""A gate's certified risk, and what it was certified on. `controller/scope.py` says whether it covers a run."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated

from pydantic import Field, ValidationError, model_validator

from surehand.calibration.risk import fixed_sequence
from surehand.errors import InputError, describe
from surehand.files import WEIGHTS, read_versioned, write_atomically
from surehand.robot.values import Record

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
def shipped_for_scans() -> Certificate | None:
    return read_certificate(SHIPPED_FOR_SCANS) if SHIPPED_FOR_SCANS.exists() else None


@dataclass(frozen=True)
class CertificateStatus:
    certified: bool
    statement: str
    """What is promised, or why nothing is."""
    tasks: tuple[str, ...] = ()

    def on(self, task: str) -> "CertificateStatus":
        """For an episode of `task`."""
        if not self.certified or task in self.tasks:
            return self
        return uncertified(f"{task} is not among the certificate's tasks")


def uncertified(reason: str) -> CertificateStatus:
    return CertificateStatus(False, f"Uncertified: {reason}.")
