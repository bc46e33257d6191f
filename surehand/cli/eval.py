"""`surehand eval`."""

import json
import re
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path

from surehand.cli.options import ControllerOptions, names
from surehand.errors import InputError
from surehand.files import prepare_folder


@dataclass(kw_only=True)
class Eval(ControllerOptions):
    """Compare gates over many seeds of many tasks, in parallel."""

    out: Path
    """A folder for episodes.jsonl and report.html."""
    tasks: str = "all"
    """all (the eleven), or names separated by commas, mixed among them; your own as module:name."""
    gates: str = "threshold,never"
    """Names separated by commas; your own as module:name."""
    seeds: str = "2000000:2000100"
    """A:B runs seeds A to B-1 of each task. Test seeds start at 2000000."""
    workers: int | None = None
    """Processes to use (one a core if not given). The episodes do not depend on it."""
    json: bool = False
    """Print the summary as one JSON object."""

    def execute(self) -> int:
        seeds = seed_range(self.seeds)
        from rich.console import Console

        from surehand.evaluation import eval_report
        from surehand.evaluation.suite import Suite
        from surehand.evaluation.summary import summarise

        with redirect_stdout(sys.stderr if self.json else sys.stdout):
            suite = Suite.checked(
                names(self.tasks), names(self.gates), seeds, self.engine, self.controller_arguments(), self.workers
            )
            prepare_folder(self.out, eval_report.FILES, self.overwrite)
            episodes = suite.run(self.out / eval_report.EPISODES)
            rows = summarise(episodes)
            eval_report.write_eval(self.out, suite, episodes)
            for table in eval_report.terminal_tables(suite, episodes):
                Console().print(table.rich(), "")
            print(f"Report: {self.out / 'report.html'}")
        if self.json:
            print(json.dumps({"episodes": len(episodes), "out": str(self.out), "summary": rows}))
        return 0


def seed_range(text: str) -> range:
    found = re.fullmatch(r"\s*(\d+)\s*:\s*(\d+)\s*", text.replace("_", ""))
    if found is None or int(found[1]) >= int(found[2]):
        raise InputError(f"--seeds takes A:B with A below B, such as 2000000:2000100, and runs A to B-1; got {text!r}.")
    return range(int(found[1]), int(found[2]))
