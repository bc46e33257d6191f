"""`surehand calibrate gate`."""

import json
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from surehand.cli.calibrate_log import certify_log
from surehand.cli.options import SharedOptions, names, seed_range
from surehand.errors import InputError
from surehand.files import prepare_folder

if TYPE_CHECKING:
    from surehand.controller.certificate import Trial
    from surehand.evaluation.certification import Certification

FOR_LOGS = ("risk", "confidence", "log", "json")


@dataclass(kw_only=True)
class CalibrateGate(SharedOptions):
    """Certify a rate of wrong outcomes, in simulation or from your own log."""

    risk: float
    """The highest rate of wrong outcomes that you accept, such as 0.02."""
    confidence: float = 0.95
    """How likely the certificate is to be true."""
    log: Path | None = None
    """A CSV file with the columns score and success, or a folder of labelled runs. Without it, it simulates."""
    out: Path = Path("certificate.json")
    """The file to write, which --gate then loads."""
    tasks: str = "all"
    """The tasks whose even mix the promise covers: all, or names separated by commas; your own as module:name."""
    seeds: str = "1100000:1100100"
    """A:B plays seeds A to B-1 of each task. Use each range once: retrying until one passes voids the promise."""
    workers: int | None = None
    """Processes to use (one a core if not given)."""
    json: bool = False
    """Print one JSON object, and explain it on stderr."""

    def execute(self) -> int:
        from surehand.calibration.risk import check_levels

        check_levels(self.risk, self.confidence)
        if self.log is not None:
            unused = [f.name for f in fields(self) if f.name not in FOR_LOGS and getattr(self, f.name) != f.default]
            if unused:
                raise InputError(f"--{unused[0]} is for simulated episodes, and does nothing with --log. Leave it out.")
            certify_log(self.log, self.risk, self.confidence, self.json)
            return 0
        with redirect_stdout(sys.stderr if self.json else sys.stdout):
            summary = self._simulate()
        if self.json:
            print(json.dumps(summary))
        return 0

    def _simulate(self) -> dict[str, Any]:
        seeds, settings = seed_range(self.seeds), self.controller_arguments()
        if self.out.suffix.lower() != ".json" or self.out.is_dir():
            raise InputError(f"--out must name a .json file, such as {self.out / 'certificate.json'}.")
        from surehand.evaluation.certification import Certification

        job = Certification.checked(
            self.risk, self.confidence, names(self.tasks), seeds, self.engine, settings, self.workers
        )
        prepare_folder(self.out.parent, [self.out.name], self.overwrite)
        journal = job.suite.journal(self.out.with_suffix(".progress.jsonl"), self.overwrite)
        trials = job.trials(journal)
        if (certificate := job.certificate(trials)) is not None:
            certificate.save(self.out)
        journal.close()
        needed = _tell(job, trials, certificate.passed if certificate else [])
        if certificate is not None:
            print(f"alpha_final = {certificate.alpha_final:g}. Use: --gate {self.out}")
        return {
            "alpha": job.alpha if certificate else None,
            "alpha_final": certificate.alpha_final if certificate else None,
            "risk": self.risk,
            "confidence": self.confidence,
            "episodes": len(job.suite.jobs()),
            "episodes_needed": needed,
            "trials": [trial.model_dump() for trial in trials],
            "certificate": str(self.out) if certificate else None,
        }


def _tell(job: "Certification", trials: "list[Trial]", passed: list[float]) -> int | None:
    """Print the trials. Returns about how many episodes in all would certify the strictest, or None if none would."""
    from rich.console import Console

    from surehand.calibration.risk import rows_needed, upper_bound
    from surehand.evaluation.tables import Cell, Column, Table

    n = len(job.suite.jobs())
    rows: list[list[Cell]] = [
        [
            t.alpha_final,
            t.wrong,
            upper_bound(t.wrong, n, job.confidence),
            t.success / n,
            t.extra_calls,
            t.alpha_final in passed,
        ]
        for t in trials
    ]
    columns = [Column("alpha_final", "g"), Column("wrong"), Column("upper bound", ".2%"), Column("success", ".1%")]
    columns += [Column("extra calls", ".2f"), Column("certified")]
    Console().print(Table("trials", f"{n} episodes at alpha {job.alpha:g}", columns, rows).rich())
    more = rows_needed(trials[0].wrong, n, job.risk, job.confidence)
    if not passed:
        advice = (
            "Even the strictest setting is wrong too often, so more episodes will not help. Raise --risk."
            if more is None
            else f"About {n + more} episodes would be needed: give that many fresh ones with --seeds."
        )
        print(f"Nothing can be certified for a risk of {job.risk:g}, and no file was written. {advice}")
    return None if more is None else n + more
