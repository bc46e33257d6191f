"""Builds the tables of eval's report. Gates and tasks keep the episodes' order; the first gate is the reference."""

import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from surehand.calibration.probability import BINS
from surehand.evaluation import fallbacks, policy_tables
from surehand.evaluation.health import versions
from surehand.evaluation.suite import FORMAT, Row
from surehand.evaluation.summary import Calibration, Difference, Field, Scores, grouped, in_words, is_judged, scene_of
from surehand.evaluation.tables import Cell, Column, Estimate, Table
from surehand.sim_envs.scene_tasks import is_scene_path

SCORE_COLUMNS = {
    "success": Column("success", ".1%"),
    "wrong": Column("wrong", ".1%"),
    "gave_up": Column("gave up", ".1%"),
    "extra_calls": Column("extra calls", ".2f"),
    "internal_calls": Column("internal calls", ".2f"),
    "robot_seconds": Column("robot seconds", ".1f"),
    "questions": Column("questions", ".2f"),
}
DIFFERENCE_COLUMNS = (
    Column("success, points", "+.1f"),
    Column("wrong, points", "+.1f"),
    Column("extra calls", "+.2f"),
    Column("robot seconds", "+.1f"),
    Column("robot time", "+.1%"),
)
INTERVALS_NOTE = "Brackets hold 95% intervals: Wilson's for rates, Student's for means that varied."
PAIRED_NOTE = (
    "Each gate minus {first}, on the episodes that both played. Brackets hold 95% intervals, not adjusted for the "
    "number of comparisons: Tango's for rates, Student's for means that varied, and Fieller's for robot time, which is "
    "the difference as a share of the time under {first}. Giving up also saves time, so read it with success."
)


def gates(episodes: Sequence[Row]) -> Table:
    rows = [[gate, *_scores(own)] for gate, own in grouped(episodes, "gate").items()]
    note = f"Rates are shares of all episodes; the rest are means per episode. {INTERVALS_NOTE} {caveats(episodes)}"
    return Table("gates", "Results by gate", ["gate", "episodes", *SCORE_COLUMNS.values()], rows, note.strip())


def tasks(episodes: Sequence[Row]) -> Table:
    rows = [
        [task, gate, *_scores(own)]
        for task, played in grouped(episodes, "task").items()
        for gate, own in grouped(played, "gate").items()
    ]
    return Table(
        "tasks", "Results by task and gate", ["task", "gate", "episodes", *SCORE_COLUMNS.values()], rows, INTERVALS_NOTE
    )


def grid(episodes: Sequence[Row], key: str) -> Table:
    """Tabulate the score `key`, with a row for each gate and a column for each task."""
    names, score = list(grouped(episodes, "task")), SCORE_COLUMNS[key]
    rows: list[list[Cell]] = []
    for gate, own in grouped(episodes, "gate").items():
        values = {task: getattr(Scores.of(played), key).value for task, played in grouped(own, "task").items()}
        rows.append([gate, *map(values.get, names)])
    columns = [Column(task, score.format) for task in names]
    return Table(f"{key}_by_task", f"{score.title.capitalize()} by task", ["gate", *columns], rows)


def worst_task(episodes: Sequence[Row]) -> Table:
    """Tabulate, for each gate, the task with the highest rate of wrong outcomes."""
    rows: list[list[Cell]] = []
    for gate, own in grouped(episodes, "gate").items():
        scores = {task: Scores.of(played) for task, played in grouped(own, "task").items()}
        task = max(scores, key=lambda task: scores[task].wrong.value)
        rows.append([gate, task if scores[task].wrong.value else None, scores[task].episodes, scores[task].wrong])
    columns: list[Column | str] = ["gate", "task", "episodes", SCORE_COLUMNS["wrong"]]
    return Table("worst_task", "The task that ends wrong most often", columns, rows)


def charted(fields: Sequence[Field]) -> Table:
    """Tabulate the points of the charts. The report needs this when the gates played different scenes."""
    rows: list[list[Cell]] = [
        [number, gate, scores.episodes, *(getattr(scores, key) for key in SCORE_COLUMNS)]
        for number, field in enumerate(fields, 1)
        for gate, scores in field.scores.items()
    ]
    sets = " ".join(f"Set {number} is {in_words(field.scenes)}." for number, field in enumerate(fields, 1))
    columns: list[Column | str] = ["set", "gate", "episodes", *SCORE_COLUMNS.values()]
    return Table("shared", "Results on shared episodes", columns, rows, f"{sets} {INTERVALS_NOTE}")


def paired(episodes: Sequence[Row]) -> Table:
    (first, reference), *others = grouped(episodes, "gate").items()
    rows = [[gate, *_differences(Difference.of(own, reference))] for gate, own in others]
    columns: list[Column | str] = ["gate", "episodes", *DIFFERENCE_COLUMNS]
    return Table("paired", f"Paired differences from {first}", columns, rows, PAIRED_NOTE.format(first=first))


def paired_by_task(episodes: Sequence[Row]) -> Table:
    (first, reference), *others = grouped(episodes, "gate").items()
    partners = grouped(reference, "task")
    rows = [
        [gate, task, *_differences(Difference.of(played, partners.get(task, [])))]
        for gate, own in others
        for task, played in grouped(own, "task").items()
    ]
    title, note = f"Paired differences from {first}, by task", PAIRED_NOTE.format(first=first)
    return Table("paired_by_task", title, ["gate", "task", "episodes", *DIFFERENCE_COLUMNS], rows, note)


def savings(episodes: Sequence[Row]) -> Table:
    (first, reference), *others = grouped(episodes, "gate").items()
    rows: list[list[Cell]] = []
    for gate, own in others:
        found = Difference.of(own, reference)
        rows.append([gate, found.episodes, found.reference_saving, found.saving] if found else [gate, 0, None, None])
    shares = [Column(f"fewer under {first}", ".1%"), Column("fewer under the gate", ".1%")]
    note = (
        "A saving is a share of the other gate's extra calls, on the episodes that both played. A negative share "
        "means more calls. Brackets hold Fieller's 95% intervals."
    )
    return Table("fewer_calls", f"Extra calls saved, against {first}", ["gate", "episodes", *shares], rows, note)


def calibration(found: Mapping[str, Calibration | None]) -> Table:
    rows: list[list[Cell]] = [
        [gate, c.commits, c.predicted, c.observed, c.ece, c.floor, c.brier] if c else [gate, 0, *[None] * 5]
        for gate, c in found.items()
    ]
    note = (
        f"Only episodes that committed count. The expected calibration error (ECE) uses {BINS} equal-mass bins. Its "
        "floor is the mean ECE that a perfect estimator would show with the same predictions. "
        "Brackets hold Wilson's 95% intervals."
    )
    columns = ["gate", "commits", "predicted", "observed", "ECE", "floor", "Brier"]
    return Table("calibration", "Calibration of p_commit against commit_ok", columns, rows, note)


def reliability(found: Mapping[str, Calibration | None]) -> Table:
    rows: list[list[Cell]] = [
        [gate, each.count, each.predicted, Estimate(each.observed, *each.interval)]
        for gate, calibrated in found.items()
        for each in (calibrated.bins if calibrated else [])
    ]
    note = "Tied predictions share a bin. Brackets hold Wilson's 95% intervals."
    return Table("reliability", "Reliability bins", ["gate", "commits", "predicted", "observed"], rows, note)


def certificates(episodes: Sequence[Row]) -> Table:
    counts = Counter((episode["gate"], episode.get("certified"), episode.get("certificate")) for episode in episodes)
    status = {True: "certified", False: "uncertified", None: "not recorded"}
    rows = [[gate, status[certified], why or "", count] for (gate, certified, why), count in counts.items()]
    return Table("certificates", "Certification", ["gate", "status", "certificate", "episodes"], rows)


def setup(episodes: Sequence[Row], settings: Mapping[str, Any]) -> Table:
    given = {"engine": ", ".join(grouped(episodes, "engine")), "scenes": in_words(set(map(scene_of, episodes)))}
    given |= {key: _as_argument(value) for key, value in settings.items()} | versions() | {"format": str(FORMAT)}
    return Table(
        "setup", "Settings and versions", ["name", "value"], list(given.items()), "Other settings are defaults."
    )


def failures(episodes: Sequence[Row], settings: Mapping[str, Any]) -> Table:
    keys = ["gate", "task", "seed", *["order"] * any("order" in episode for episode in episodes), "outcome"]
    rows = [[*map(e.get, keys), bool(e["wrong"]), replay_command(e, settings)] for e in episodes if not e["success"]]
    columns = [*keys, "wrong", "command"]
    return Table("failures", "Episodes that did not succeed", columns, rows)


def replay_command(episode: Row, settings: Mapping[str, Any]) -> str:
    """Return the `surehand run` command that repeats an episode, quoted for a POSIX shell.

    `settings` are the suite's settings, whose keys are also options of `run`. For one of a scene's several orders, the
    command repeats them all.
    """
    words, options = (
        ["surehand", "run"],
        {key: episode[key] for key in ("task", "seed", "gate", "engine")} | dict(settings),
    )
    if is_scene_path(options["task"]):
        options = {"scene": options.pop("task")} | options
    if not options.pop("memory", False) and "order" in episode:
        words.append("--no-memory")
    for key, value in options.items():
        flag, text = f"--{key.replace('_', '-')}", _as_argument(value)
        words += [f"{flag}={text}"] if text.startswith("-") else [flag, text]
    return shlex.join(words)


def caveats(episodes: Sequence[Row]) -> str:
    """Return warnings about comparing the gates' totals, or an empty string if there are none."""
    everything = set(map(scene_of, episodes))
    partial: dict[str, list[str]] = {}
    for gate, own in grouped(episodes, "gate").items():
        if (played := set(map(scene_of, own))) != everything:
            partial.setdefault(in_words(played), []).append(gate)
    said = [f"{', '.join(names)} played only {scenes}." for scenes, names in partial.items()]
    if said:
        said.insert(0, "The gates played different episodes, so compare their paired differences and not their totals.")
    if errors := Counter(episode["gate"] for episode in episodes if episode["outcome"] == "error"):
        counts = ", ".join(f"{count} under {gate}" for gate, count in errors.items())
        said.append(f"Episodes that ended in an error are counted: {counts}.")
    if unjudged := Counter(episode["gate"] for episode in episodes if not is_judged(episode)):
        counts = ", ".join(f"{count} under {gate}" for gate, count in unjudged.items())
        said.append(
            f"Episodes with no verdict count as neither success nor wrong: {counts}. The simulator does not know their "
            "words, so give their scenes an `answer`."
        )
    if any(is_scene_path(task) for task, _ in everything):
        said.append(
            "The seeds of a scene file change only the sensor noise, so its intervals say nothing about other layouts."
        )
    if several := grouped((episode for episode in episodes if "order" in episode), "task"):
        said.append(
            f"In {', '.join(several)}, each order counts as an episode. Orders on one table are not independent, so "
            "their intervals are too narrow."
        )
    return " ".join([*said, *fallbacks.caveats(episodes), *policy_tables.caveats(episodes)])


def in_points(share: Estimate) -> Estimate:
    return Estimate(100 * share.value, 100 * share.low, 100 * share.high)


def _scores(episodes: Sequence[Row]) -> list[Cell]:
    scores = Scores.of(episodes)
    return [scores.episodes, *(getattr(scores, key) for key in SCORE_COLUMNS)]


def _differences(found: Difference | None) -> list[Cell]:
    if found is None:
        return [0, *[None] * len(DIFFERENCE_COLUMNS)]
    points = map(in_points, (found.success, found.wrong))
    return [found.episodes, *points, found.extra_calls, found.robot_seconds, found.time_change]


def _as_argument(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
