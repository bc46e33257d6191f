"""`surehand calibrate gate`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from surehand.cli.calibrate_log import certify_log
from surehand.cli.options import SharedOptions, WorkerOptions, names, refuse_idle, seed_range
from surehand.cli.output import narration, print_json
from surehand.errors import InputError
from surehand.files import prepare_folder

if TYPE_CHECKING:
    from surehand.controller.gates.stored import StoredGate
    from surehand.controller.results.certificate import Trial
    from surehand.evaluation.certification import Certification

LOG_OPTIONS = ("risk", "confidence", "log", "json")


@dataclass(kw_only=True)
class CalibrateGate(WorkerOptions, SharedOptions):
    """Certify a rate of wrong outcomes, in simulation or from your own log."""

    risk: float
    """The highest rate of wrong outcomes that you accept, such as 0.02."""
    confidence: float = 0.95
    """The probability with which the certified bound must hold."""
    log: Path | None = None
    """A CSV file with the columns score and success, or a folder of labelled runs.

    Without a log, Surehand simulates.
    """
    out: Path | None = None
    """The file to write, which `run --gate` then loads (certificate.json if not given)."""
    gate: Path | None = None
    """A folder that `train` wrote, to certify in place of the threshold gate."""
    tasks: str = "all"
    """The tasks, mixed evenly, that the certificate covers: all, or names separated by commas; your own as module:name.
    """
    seeds: str = "1100000:1100100"
    """A:B plays seeds A to B-1 of each task.

    Use each range once: retrying until a range passes voids the certificate.
    """
    json: bool = False
    """Print one JSON object, and explain it on stderr."""

    def execute(self) -> int:
        from surehand.calibration.risk import check_levels

        check_levels(self.risk, self.confidence)
        if self.log is not None:
            refuse_idle(self, vars(self).keys() - LOG_OPTIONS, "--log")
            certify_log(self.log, self.risk, self.confidence, self.json)
            return 0
        with narration(self.json):
            summary = self._simulate()
        if self.json:
            print_json(summary)
        return 0

    def _simulate(self) -> dict[str, Any]:
        seeds, settings = seed_range(self.seeds), self.suite_settings()
        out = self.out or Path(self.gate or "") / "certificate.json"
        if self.gate is not None and self.out is not None:
            raise InputError("A learned gate's certificate goes into its own folder. Leave out --out.")
        if out.suffix.lower() != ".json" or out.is_dir():
            raise InputError(f"--out must name a .json file, such as {out / 'certificate.json'}.")
        from surehand.evaluation.certification import Certification
        from surehand.evaluation.parallel import Pool

        tasks, learned = names(self.tasks), self._learned()
        job = Certification.checked(self.risk, self.confidence, tasks, seeds, self.engine, settings, learned)
        with Pool(self.workers, self.ray) as pool:
            prepare_folder(out.parent, [out.name], self.overwrite)
            journal = job.suite.journal(out.with_suffix(".progress.jsonl"), self.overwrite)
            episodes = job.suite.run(pool, journal)
        trials, found = job.trials(episodes), job.findings(episodes)
        if (certificate := job.certificate(trials)) is not None:
            certificate.save(out)
        journal.close()
        _print_trials(job, trials, found)
        if certificate is not None:
            given = (key for key in ("profile", "objects", "grounder", "taught") if key in settings)
            robot = "".join(f" --{key} {getattr(self, key)}" for key in given if getattr(self, key) is not None)
            print(f"alpha_final = {certificate.alpha_final:g}. Use: --gate {self.gate or out}{robot}")
        return {
            "alpha": job.alpha if certificate else None,
            "risk": self.risk,
            "confidence": self.confidence,
            **{key: found[key] for key in ("alpha_final", "episodes", "episodes_needed", "trials")},
            "certificate": str(out) if certificate else None,
        }

    def _learned(self) -> "StoredGate | None":
        from surehand.controller.gates.stored import open_gate

        if self.gate is None:
            return None
        if not self.gate.is_dir():
            raise InputError(f"--gate takes a folder that `surehand train` wrote, and {self.gate} is not a folder.")
        if self.alpha is not None:
            raise InputError("A learned gate has no alpha. Leave out --alpha.")
        return open_gate(self.gate, str(self.gate))


def _print_trials(job: "Certification", trials: "list[Trial]", found: dict[str, Any]) -> None:
    from rich.console import Console

    from surehand.evaluation.certification import trials_table

    Console().print(trials_table(trials, found["episodes"], job.confidence, found["passed"]).rich())
    if not found["passed"]:
        advice = (
            "Even the strictest setting is wrong too often, so more episodes will not help. Raise --risk."
            if found["episodes_needed"] is None
            else f"About {found['episodes_needed']} episodes would be needed: give that many fresh ones with --seeds."
        )
        print(f"Nothing can be certified for a risk of {job.risk:g}, and no file was written. {advice}")
