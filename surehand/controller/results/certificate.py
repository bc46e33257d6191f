"""A certificate: a bound on how often a gate ends wrong, and the conditions under which the bound was measured.

`controller/scope.py` decides whether a certificate covers a run.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated

from pydantic import Field, ValidationError, model_validator

from surehand.calibration.risk import fixed_sequence
from surehand.errors import InputError, describe
from surehand.files import WEIGHTS, read_versioned, write_atomically
from surehand.robot.scene_identity import label_in, scene_in
from surehand.robot.values import IF_GIVEN, Record

FORMAT = 1
EXTENDED_FORMAT = 2  # only for a certificate that has `gate` or `operator_cost`
TEAM_FORMAT = 3  # only for a team's certificate
POLICY_FORMAT = 4  # only for a certificate whose scope has a learned policy
SHIPPED = WEIGHTS / "certificate.json"
Share = Annotated[float, Field(ge=0, le=1)]


class Scope(Record):
    """Everything that the bound depends on, except the tasks. `model`, `profile` and `parts` are hashes."""

    model: str
    profile: str
    robot: str
    parts: str
    """The tools, and any segmenter, grounder, grasp source or operator of the user's own."""
    budget: int
    surehand: str
    timeout: float | None = IF_GIVEN
    """Only for a team: the seconds after which a peer counts as silent. `team/scope.py` describes a team's hashes."""
    learned_policy: str | None = IF_GIVEN
    """The hash of the learned policy that had the first try at each pick, and of its layout."""


class Trial(Record):
    """The results of all calibration episodes at one value of `alpha_final`."""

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
    """The first seed and one past the last seed. Every task ran on these seeds."""
    trials: tuple[Trial, ...]
    """Ordered from the highest `alpha_final` to the lowest."""
    scope: Scope
    policy: str | None = None
    """The hash of a trained gate's policy, or of the name and code of `gate`. None for the `threshold` gate."""
    gate: Annotated[str, Field(pattern=r"^([\w-]+(@[\d./]+)?|[\w.]+:\w+)$")] | None = IF_GIVEN
    """The built-in gate or `module:name` that was certified, unless it is `threshold` or lies in the same folder."""
    operator_cost: float | None = IF_GIVEN
    """The cost of a question, if above 0. It serves messages; `scope.parts` is what is compared."""

    @property
    def episodes(self) -> int:
        return len(self.tasks) * (self.seeds[1] - self.seeds[0])

    @property
    def passed(self) -> list[float]:
        """Every certified value of `alpha_final`. The bound holds for all of them jointly, so any may be chosen."""
        count = fixed_sequence([trial.wrong for trial in self.trials], self.episodes, self.risk, self.confidence)
        return [trial.alpha_final for trial in self.trials[:count]]

    @model_validator(mode="after")
    def _check_trials(self) -> "Certificate":
        if self.episodes < 1 or self.alpha_final not in self.passed:
            raise ValueError("its own trials do not certify its alpha_final at its risk")
        return self

    def save(self, path: Path) -> None:
        write_atomically(path, self.model_dump_json(indent=2) + "\n")


def read_certificate(path: Path, team: bool = False) -> Certificate:
    """Read the certificate of one arm's gate, or with `team` that of a team's gate. The other kind is refused."""
    fix = f"Make one with `surehand calibrate gate --risk 0.02{' --tasks teams' * team}`."
    stored = read_versioned(path, "a gate's certificate", POLICY_FORMAT, fix)
    if "trials" not in stored:
        raise InputError(f"{path} is not a gate's certificate. {fix}")
    if (stored["version"] == TEAM_FORMAT) != team:
        raise InputError(f"{path} certifies {'one arm, not a team' if team else 'a team, not one arm'}. {fix}")
    try:
        return Certificate(**stored)
    except ValidationError as error:
        raise InputError(f"The certificate {path} is damaged or was edited: {describe(error)}. {fix}") from None


@cache
def shipped_certificate() -> Certificate | None:
    """Return the default gate's certificate. It is None only while the weights are being rebuilt."""
    return read_certificate(SHIPPED) if SHIPPED.exists() else None


@dataclass(frozen=True)
class CertificateStatus:
    certified: bool
    statement: str
    """A sentence that states the bound, or why the run is not certified."""
    tasks: tuple[str, ...] = ()

    def on(self, task: str) -> "CertificateStatus":
        """Return the status for an episode of `task`, which is uncertified unless the certificate lists the task."""
        if not self.certified or (scene_in(task) or task) in {scene_in(each) or each for each in self.tasks}:
            return self
        if label_in(task) in map(label_in, self.tasks):
            return uncertified(f"{task} differs from the file of that name that was certified")
        return uncertified(f"{task} is not among the certificate's tasks")


def uncertified(reason: str) -> CertificateStatus:
    return CertificateStatus(False, f"Uncertified: {reason}.")
