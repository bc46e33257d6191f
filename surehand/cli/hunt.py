"""`surehand hunt`."""

import math
import shlex
from dataclasses import dataclass, fields
from pathlib import Path

from surehand.cli.options import ControllerOptions, PolicyOptions, WorkerOptions, names
from surehand.cli.output import narration, print_json
from surehand.errors import InputError

DEFAULT_MINUTES = 10.0
FOUND_STATUS, INTERRUPTED_STATUS = 3, 130


@dataclass(kw_only=True)
class Hunt(WorkerOptions, PolicyOptions, ControllerOptions):
    """Search for scenes in which the robot is confidently wrong, and shrink each to a small scene file.

    The exit status is 3 if a mistake within the profile's limits was found, and 0 if none was. The time limit and
    Ctrl-C keep what has been found.
    """

    out: Path
    """A folder for report.html, hunt.json and the scene files."""
    tasks: str = "all,wild"
    """Where the search starts, separated by commas: task names, all, module:name, scene files or folders of them."""
    gate: str = "threshold"
    """The gate to test, as `run --gate` takes it."""
    budget_minutes: float | None = None
    """The time limit, including shrinking (10 if neither this nor --episodes is given)."""
    episodes: int | None = None
    """Stop the search after this many episodes. Given enough time, the hunt is then repeatable."""
    seed: int = 0
    """Fixes the search. Its first scenes are those of this seed and the following ones."""
    min_confidence: float = 0.8
    """The p_right from which a mistake counts as confident. Mistakes below it are reported too, and marked."""
    no_shrink: bool = False
    """Save each scene as it was found, and spend all the time on the search."""
    json: bool = False
    """Print the content of hunt.json as one JSON object."""

    def execute(self) -> int:
        self._check()
        from surehand.evaluation.hunting import hunt
        from surehand.evaluation.parallel import Pool
        from surehand.evaluation.suite import Suite

        minutes = self.budget_minutes or (DEFAULT_MINUTES if self.episodes is None else None)
        limits = hunt.Limits(minutes, self.episodes, self.min_confidence, not self.no_shrink)
        with narration(self.json), Pool(self.workers, self.ray) as pool:
            seeds = range(self.seed, self.seed + 1)
            suite = Suite.checked(names(self.tasks), [self.gate], seeds, self.engine, self.suite_settings())
            summary = hunt.Hunt(suite, limits, self.out, self._command).run(pool, self.overwrite)
            for found in summary["findings"]:
                print(f"{found['kind']}, at confidence {found['confidence']:.3f}: {'; '.join(found['faults'])}.")
                if found["outside"]:
                    print(f"  Outside the limits. {found['outside']}")
                print(f"  {found['command']}{'' if found['reproduced'] else '  # did not happen again when checked'}")
            print(f"{summary['conclusion']}\nReport: {self.out / 'report.html'}")
        if self.json:
            print_json(summary)
        if summary["stopped"] == "interrupted":
            return INTERRUPTED_STATUS
        return FOUND_STATUS if any(not found["outside"] for found in summary["findings"]) else 0

    def _check(self) -> None:
        if self.budget_minutes is not None and not 0 < self.budget_minutes < math.inf:
            raise InputError(f"--budget-minutes must be above 0, not {self.budget_minutes:g}.")
        if self.episodes is not None and self.episodes < 1:
            raise InputError(f"--episodes must be 1 or more, not {self.episodes}.")
        if not 0 <= self.min_confidence <= 1:
            raise InputError(f"--min-confidence is a probability from 0 to 1, not {self.min_confidence:g}.")
        if self.gate.strip().lower() == "all" or len(names(self.gate)) != 1:
            raise InputError(f"--gate takes one gate, not {self.gate!r}. Run a hunt for each gate.")

    def _command(self, scene: Path, seed: int) -> str:
        """Return the command that plays a scene file with this hunt's gate and options."""
        defaults = {field.name: field.default for field in (*fields(ControllerOptions), *fields(PolicyOptions))}
        given = {name: getattr(self, name) for name in defaults if name not in ("overwrite", "objects")}
        given["grounder"] = self.controller_arguments().get("grounder")  # --objects changes the default
        words = ["surehand", "run", "--scene", str(scene), "--seed", str(seed), "--gate", self.gate]
        for name, value in given.items():
            words += [f"--{name.replace('_', '-')}", str(value)] if value != defaults[name] else []
        return shlex.join(words)
