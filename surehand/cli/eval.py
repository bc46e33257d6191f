"""`surehand eval`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from surehand.cli.options import (
    NOT_FOR_TEAMS,
    ControllerOptions,
    PolicyOptions,
    WorkerOptions,
    names,
    refuse_idle,
    seed_range,
)
from surehand.cli.output import narration, print_json
from surehand.errors import InputError
from surehand.files import prepare_folder

if TYPE_CHECKING:
    from surehand.evaluation.parallel import Pool
    from surehand.evaluation.suite import Row, Suite

PROGRESS_FILE = "progress.jsonl"
DEFAULT_GATES, DEFAULT_TEAM_GATES = "threshold,never", "threshold,solo,broadcast"


@dataclass(kw_only=True)
class Eval(WorkerOptions, PolicyOptions, ControllerOptions):
    """Compare gates over many seeds of many tasks, in parallel.

    After an interruption, the same command resumes where it stopped.
    """

    out: Path
    """A folder for episodes.jsonl and report.html."""
    tasks: str = "all"
    """Task names separated by commas, or all (eleven; nine with --objects). Give your own as a scene file, a folder of
    them or module:name. These are not in all: mixed, wild, fragile, kit, stack, spatial, clear-all, tote and shift.
    For several arms, give teams, or any of team-clear, team-view, team-reach, team-scale and team-split."""
    gates: str | None = None
    """all, or names separated by commas, as `run --gate` takes them: threshold, learned, never, always, fixed-K,
    scripted, lazy, info-gain, a folder, module:name or llm:URL. Each gate is compared with the first. The default is
    threshold,never, and for teams threshold,solo,broadcast."""
    sweep: bool = False
    """Add the threshold gate at five other values of alpha, and fixed-0 to fixed-5. The report draws them as curves."""
    audit: bool = False
    """Also count each gate's needless and missing calls, and measure the task sets of two agents."""
    memory: bool = False
    """In a task with several orders, such as shift, let each order start from what the earlier ones saw."""
    seeds: str = "2000000:2000100"
    """A:B runs seeds A to B-1 of each task, 100,000 at most. Test seeds start at 2000000."""
    json: bool = False
    """Print the summary as one JSON object."""

    def execute(self) -> int:
        seeds = seed_range(self.seeds)
        from surehand.evaluation import summary, team_tables
        from surehand.evaluation.parallel import Pool
        from surehand.evaluation.team_suite import are_team_tasks

        with narration(self.json):
            of_teams = are_team_tasks(names(self.tasks), seeds[0])
            suite = self._team_suite(seeds) if of_teams else self._suite(seeds)
            with Pool(self.workers, self.ray) as pool:
                episodes = self._evaluate(suite, pool)
            print(f"Report: {self.out / 'report.html'}")
        if self.json:
            kind = team_tables if of_teams else summary
            found = {"summary": kind.summarise(episodes), "paired": kind.compare(episodes, suite.gates[0])}
            print_json({"episodes": len(episodes), "out": str(self.out), **found})
        return 0

    def _suite(self, seeds: range) -> "Suite":
        from surehand.evaluation.suite import SWEEP_GATES, Suite

        gates = [*names(DEFAULT_GATES if self.gates is None else self.gates), *(SWEEP_GATES if self.sweep else ())]
        settings = self.suite_settings() | ({"memory": True} if self.memory else {})
        suite = Suite.checked(names(self.tasks), gates, seeds, self.engine, settings, self.audit)
        if self.memory and not any(suite.robot(task, seeds[0]).scene.orders for task in suite.tasks):
            raise InputError("--memory does nothing in tasks that have one order. Drop it, or add shift to --tasks.")
        return suite

    def _team_suite(self, seeds: range) -> "Suite":
        from surehand.evaluation.team_suite import TeamSuite

        refuse_idle(self, NOT_FOR_TEAMS, "a team's tasks")
        gates = names(DEFAULT_TEAM_GATES if self.gates is None else self.gates)
        return TeamSuite.of(names(self.tasks), gates, seeds, self.engine, self.suite_settings())

    def _evaluate(self, suite: "Suite", pool: "Pool") -> "list[Row]":
        from rich.console import Console

        from surehand.evaluation import audit, eval_report, task_sets

        prepare_folder(self.out, (*eval_report.FILES, PROGRESS_FILE), overwrite=True)  # lock before the journal is read
        journal = suite.journal(self.out / PROGRESS_FILE, self.overwrite)
        prepare_folder(self.out, eval_report.FILES, self.overwrite or journal.resumes)
        episodes = suite.run(pool, journal)
        audited = [*audit.tables(episodes), *task_sets.tables(suite, pool, journal)] if self.audit else []
        eval_report.write_eval(self.out, suite, episodes, audited, audit.HIGH_EFFORT_CALLS)
        journal.close()
        for table in (*eval_report.terminal_tables(suite, episodes), *audited):
            Console().print(table.rich(), "")
        notable = (row for row in episodes if row["certified"] or row["gate"] == suite.gates[0])
        for statement in dict.fromkeys(f"{row['gate']}: {row['certificate']}" for row in notable):
            print(statement)
        return episodes
