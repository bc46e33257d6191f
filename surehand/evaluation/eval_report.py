"""Writes a suite's episodes, report, tables and figures, and builds its tables for the terminal."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from surehand.evaluation import eval_tables, fallbacks, policy_tables, team_tables
from surehand.evaluation.pages import REPORT, embedded_svg, write_page
from surehand.evaluation.suite import Row, Suite
from surehand.evaluation.summary import Calibration, Field, fields, grouped, in_words, scene_of
from surehand.evaluation.tables import Cell, Estimate, Table
from surehand.evaluation.team_suite import TeamSuite
from surehand.files import write_atomically
from surehand.overwriting import Backup, backup_name

EPISODES = "episodes.jsonl"
TABLES = "tables"
FIGURES = "figures"
FILES = (EPISODES, REPORT, TABLES, FIGURES, backup_name("eval"))
MAX_GATES_BY_TASK = 3  # with more gates, the terminal's table by task would push the totals off the screen
EXPORT_LIST = ".exported"  # names the tables and figures, so that a later report removes only those files


@dataclass(frozen=True)
class Chart:
    name: str
    caption: str
    svg: bytes
    pdf: bytes
    scenes: str = ""


def write_eval(
    folder: Path,
    suite: Suite,
    episodes: Sequence[Row],
    audit: Sequence[Table] = (),
    divide: tuple[float, float] | None = None,
) -> None:
    """Write `episodes.jsonl`, `report.html`, the tables and the figures, in place of an earlier evaluation's.

    The episodes may come in any order, and a gate may lack some. With `audit` the report also has those tables and the
    plane of the four regimes, cut at `divide`: the mean internal and extra calls above which effort counts as high.
    """
    with Backup(folder, "eval").replacing([EPISODES, REPORT, *_exported_earlier(folder)]) as draft:
        write_atomically(draft / EPISODES, "".join(json.dumps(row) + "\n" for row in episodes))
        _write_report(draft, suite, _ordered(suite, episodes), audit, divide)


def _write_report(
    folder: Path, suite: Suite, episodes: Sequence[Row], audit: Sequence[Table], divide: tuple[float, float] | None
) -> None:
    gates, shared = grouped(episodes, "gate"), fields(episodes)
    calibrated = {gate: Calibration.of(own) for gate, own in gates.items()}
    tables = [
        *(_team_results if isinstance(suite, TeamSuite) else _results)(episodes),
        *fallbacks.tables(episodes),
        *policy_tables.tables(episodes),
        eval_tables.certificates(episodes),
        eval_tables.calibration(calibrated),
        eval_tables.reliability(calibrated),
        eval_tables.failures(episodes, suite.settings),
        eval_tables.setup(episodes, suite.settings),
        *audit,
    ]
    if any(field.scores[gate].episodes != len(gates[gate]) for field in shared for gate in field.scores):
        tables.append(eval_tables.charted(shared))
    named = {table.name: table for table in tables}
    if len(named) < len(tables):
        raise ValueError(f"Each table needs a name of its own; got {', '.join(table.name for table in tables)}.")
    charts = list(_charts(list(gates), shared, calibrated, bool(audit), divide))
    _export(folder, tables, charts)
    failed = [
        {**episode, "command": eval_tables.replay_command(episode, suite.settings)}
        for episode in episodes
        if not episode["success"]
    ]
    write_page(
        folder,
        "eval.html",
        episodes=len(episodes),
        gates=len(gates),
        engine=", ".join(grouped(episodes, "engine")),
        scenes=in_words(set(map(scene_of, episodes))),
        caveats=eval_tables.caveats(episodes),
        tables=named,
        audit=audit,
        charts=charts,
        embedded_svg=embedded_svg,
        failed={gate: grouped(own, "task") for gate, own in grouped(failed, "gate").items()},
    )


def _results(episodes: Sequence[Row]) -> list[Table]:
    tables, several_gates = [eval_tables.gates(episodes), eval_tables.tasks(episodes)], _several(episodes, "gate")
    if several_gates:
        tables += [eval_tables.paired(episodes), eval_tables.savings(episodes)]
    if _several(episodes, "task"):
        tables += [eval_tables.grid(episodes, key) for key in ("success", "wrong", "extra_calls", "robot_seconds")]
        tables += [eval_tables.paired_by_task(episodes)] if several_gates else []
    return tables


def _team_results(episodes: Sequence[Row]) -> list[Table]:
    tables = [team_tables.tasks(episodes), team_tables.gates(episodes)]
    if _several(episodes, "gate"):
        tables += [team_tables.paired_by_task(episodes)] if _several(episodes, "task") else []
        tables.append(team_tables.paired(episodes))
    return tables + ([team_tables.cases(episodes)] if any(episode["case"] for episode in episodes) else [])


def _several(episodes: Sequence[Row], key: str) -> bool:
    return len(grouped(episodes, key)) > 1


def terminal_tables(suite: Suite, episodes: Sequence[Row]) -> list[Table]:
    """Return the report's main tables, shortened to fit a terminal. Print each table's `rich()`."""
    episodes = _ordered(suite, episodes)
    if isinstance(suite, TeamSuite):
        return _team_terminal_tables(episodes)
    gates, several_tasks = grouped(episodes, "gate"), len(grouped(episodes, "task")) > 1
    totals = replace(eval_tables.gates(episodes), note=eval_tables.caveats(episodes))
    least_needed = "episodes" if suite.settings.get("operator_cost") else "questions"
    tables = [_brief(totals, intervals={"success"}, without={"internal calls", least_needed})]
    if len(gates) > 1:
        paired = replace(eval_tables.paired(episodes), note="On shared episodes, with 95% intervals.")
        tables.append(_brief(paired, intervals={"success, points", "robot time"}, without={"episodes"}))
        savings = replace(eval_tables.savings(episodes), note="")
        tables.append(_brief(savings, intervals=set(), without={"episodes"}))
    if several_tasks and len(gates) <= MAX_GATES_BY_TASK:
        by_task = replace(eval_tables.tasks(episodes), note="")
        tables.insert(0, _brief(by_task, intervals=set(), without={"internal calls", "questions"}))
    elif several_tasks:
        tables.insert(0, eval_tables.worst_task(episodes))
    tables += fallbacks.tables(episodes)
    tables += [_brief(replace(table, note=""), set(), set()) for table in policy_tables.tables(episodes)[:-1]]
    calibration = eval_tables.calibration({gate: Calibration.of(own) for gate, own in gates.items()})
    return [*tables, _brief(replace(calibration, note=""), intervals=set(), without=set())]


def _team_terminal_tables(episodes: Sequence[Row]) -> list[Table]:
    tables = {table.name: replace(table, note="") for table in _team_results(episodes)}
    tables["gates"] = replace(tables["gates"], note=eval_tables.caveats(episodes))
    details = {"episodes", "extra calls"}
    without = {"tasks": details | {"contacts"}}  # the totals show contacts, and this table must fit 80 columns
    shown = ["tasks"] * _several(episodes, "task") + ["gates", "paired_by_task", "paired"]
    return [_brief(tables[name], set(), without.get(name, details)) for name in shown if name in tables]


def _ordered(suite: Suite, episodes: Sequence[Row]) -> list[Row]:
    """Sort episodes by gate and task, in the suite's order, and then by seed."""
    if not episodes:
        raise ValueError("A report needs at least one episode.")
    gates, tasks = (
        {name: rank for rank, name in enumerate(dict.fromkeys([*names, *grouped(episodes, key)]))}
        for key, names in (("gate", suite.gates), ("task", suite.tasks))
    )
    return sorted(episodes, key=lambda episode: (gates[episode["gate"]], tasks[episode["task"]], episode["seed"]))


def _brief(table: Table, intervals: set[str], without: set[str]) -> Table:
    """Drop the columns named in `without`, and keep intervals only in the columns named in `intervals`."""
    titles = [column if isinstance(column, str) else column.title for column in table.columns]
    kept = [index for index, title in enumerate(titles) if title not in without]

    def cell(value: Cell, index: int) -> Cell:
        return value.value if isinstance(value, Estimate) and titles[index] not in intervals else value

    rows = [[cell(row[index], index) for index in kept] for row in table.rows]
    return replace(table, columns=[table.columns[index] for index in kept], rows=rows)


def _charts(
    gates: list[str],
    shared: Sequence[Field],
    calibrated: Mapping[str, Calibration | None],
    audited: bool,
    divide: tuple[float, float] | None,
) -> Iterator[Chart]:
    from surehand.evaluation import charts  # matplotlib is slow to import

    for number, field in enumerate(shared, 1):
        suffix = f"_{number}" if number > 1 else ""
        scenes = in_words(field.scenes)
        scope = f"Every point is scored on the same episodes ({scenes}). Bars are 95% intervals."
        yield Chart(f"tradeoff{suffix}", scope, **vars(charts.tradeoff(field.scores, gates)), scenes=scenes)
        if audited:
            cuts = divide or charts.halfway(field.scores)
            lines = f"The dashed lines lie at {cuts[0]:.3g} internal and {cuts[1]:.3g} extra calls"
            caption = f"The four regimes of effort. {lines}{'' if divide else ', half the highest means'}. {scope}"
            yield Chart(f"regimes{suffix}", caption, **vars(charts.regimes(field.scores, gates, cuts)), scenes=scenes)
    if committed := {gate: found for gate, found in calibrated.items() if found}:
        caption = "Equal-mass bins with Wilson's 95% intervals. Below the diagonal the estimate was overconfident."
        yield Chart("reliability", caption, **vars(charts.reliability(committed)))


def _exported_earlier(folder: Path) -> list[str]:
    """Return the tables and figures that an earlier report wrote. The user's own files beside them are left out."""
    if not (folder / EXPORT_LIST).exists():
        return []
    listed = (folder / EXPORT_LIST).read_text(errors="replace").splitlines()
    present = (path.relative_to(folder).as_posix() for kind in (TABLES, FIGURES) for path in (folder / kind).glob("*"))
    return [name for name in present if name in listed]


def _export(folder: Path, tables: Sequence[Table], charts: Sequence[Chart]) -> None:
    names = [f"{TABLES}/{table.name}.{kind}" for table in tables for kind in ("csv", "tex")]
    names += [f"{FIGURES}/{chart.name}.pdf" for chart in charts]
    (folder / FIGURES).mkdir(parents=True, exist_ok=True)
    write_atomically(folder / EXPORT_LIST, "\n".join(names))
    for table in tables:
        table.write(folder / TABLES)
    for chart in charts:
        write_atomically(folder / FIGURES / f"{chart.name}.pdf", chart.pdf)
