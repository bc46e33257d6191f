"""`surehand calibrate gate`."""

import re
from dataclasses import dataclass
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Any

from surehand.cli.calibrate_log import certify_log
from surehand.cli.options import (
    NOT_FOR_TEAMS,
    PolicyOptions,
    SharedOptions,
    WorkerOptions,
    names,
    refuse_idle,
    seed_range,
)
from surehand.cli.output import narration, print_json
from surehand.errors import InputError
from surehand.files import prepare_folder

if TYPE_CHECKING:
    from surehand.controller.gates.stored import StoredGate
    from surehand.controller.results.certificate import Trial
    from surehand.evaluation.certification import Certification

LOG_OPTIONS = ("risk", "confidence", "log", "json")


@dataclass(kw_only=True)
class CalibrateGate(WorkerOptions, PolicyOptions):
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
    gate: str = "threshold"
    """The gate to certify: a built-in name such as lazy or learned, a folder that `train` wrote, or module:name."""
    tasks: str = "all"
    """The tasks, mixed evenly, that the certificate covers: all, teams, or names separated by commas. Give your own as
    a scene file, a folder of them or module:name."""
    alpha_final: float | None = None
    """Test only this value, in place of four. Choose it before you have seen any outcome on these seeds."""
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
        if self.out is not None and (self.out.suffix.lower() != ".json" or self.out.is_dir()):
            raise InputError(f"--out must name a .json file, such as {self.out / 'certificate.json'}.")
        from surehand.controller.scope import statement_of
        from surehand.evaluation.certification import Certification
        from surehand.evaluation.parallel import Pool
        from surehand.evaluation.team_suite import are_team_tasks
        from surehand.team.gates import RULES
        from surehand.team.gates.stored import team_gate_folder

        of_teams = are_team_tasks(tasks := names(self.tasks), seeds[0])
        if of_teams:
            folder = None if self.gate.strip().lower() in RULES else team_gate_folder(self.gate)
        else:
            folder = self._folder()
        if folder is not None and self.out is not None:
            raise InputError("A learned gate's certificate goes into its own folder. Leave out --out.")
        out = self.out or (folder or Path()) / "certificate.json"
        tested = settings | ({} if self.alpha_final is None else {"alpha_final": self.alpha_final})
        if of_teams:
            refuse_idle(self, NOT_FOR_TEAMS, "a team's tasks")
            job = Certification.of_team(self.risk, self.confidence, tasks, seeds, self.engine, tested, self.gate)
        else:
            job = Certification.checked(self.risk, self.confidence, tasks, seeds, self.engine, tested, self._gate())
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
            print(statement_of(certificate))
            print(f"alpha_final = {certificate.alpha_final:g}. Use: {self._flags_for_run(folder or out, settings)}")
            if ":" in (certificate.gate or ""):
                print(f"Using this certificate imports and runs {certificate.gate}, which must be importable there.")
        return {
            "alpha": job.alpha if certificate else None,
            "risk": self.risk,
            "confidence": self.confidence,
            **{key: found[key] for key in ("alpha_final", "episodes", "episodes_needed", "trials")},
            "certificate": str(out) if certificate else None,
        }

    def _flags_for_run(self, gate: Path, settings: dict[str, Any]) -> str:
        """Return the flags that a run needs to be covered. `alpha` is in the certificate itself."""
        given = {key: getattr(self, key) for key in settings if key != "alpha" and getattr(self, key) is not None}
        engine = {} if self.engine == SharedOptions.engine else {"engine": self.engine}
        flags = {"gate": gate} | engine | given
        return " ".join(f"--{key.replace('_', '-')} {quote(str(value))}" for key, value in flags.items())

    def _folder(self) -> Path | None:
        """Return the trained gate's folder that --gate names, if it names one."""
        from surehand.controller.gates.stored import MANIFEST

        path = Path(self.gate).expanduser()
        is_path = re.search(r"[/\\]", self.gate) is not None
        return path if path.is_dir() and (is_path or (path / MANIFEST).exists()) and self.gate != "threshold" else None

    def _gate(self) -> "StoredGate | None":
        """Return the gate to certify, or None for `threshold`."""
        from surehand.controller.gates.stored import open_gate
        from surehand.evaluation.certification import named_gate

        gate = named_gate(self.gate) if (folder := self._folder()) is None else open_gate(folder, self.gate)
        if gate is not None and self.alpha is not None:
            raise InputError(f"The gate {self.gate} has no alpha. Leave out --alpha.")
        return gate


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
