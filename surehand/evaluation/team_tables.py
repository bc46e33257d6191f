"""The tables and JSON rows of a team's evaluation, which count messages and compare a gate with its baselines."""

from collections.abc import Iterator, Sequence

from surehand.evaluation import intervals, summary
from surehand.evaluation.eval_tables import INTERVALS_NOTE, SCORE_COLUMNS, caveats, in_points
from surehand.evaluation.suite import Row
from surehand.evaluation.summary import OVERALL, Difference, Scores, grouped, scene_of, with_overall
from surehand.evaluation.tables import Cell, Column, Estimate, Table

BASELINES = ("solo", "broadcast")
SCORES = {key: SCORE_COLUMNS[key] for key in ("success", "wrong", "robot_seconds")}
COUNTS = {
    "extra_calls": SCORE_COLUMNS["extra_calls"],
    "messages": Column("messages", ".1f"),
    "bytes": Column("bytes", ".0f"),
    "delegations": Column("delegations", ".2f"),
}
CHANGES = {
    "both_solved": Column("both solved"),
    "time_change_both_solved": Column("time, both solved", "+.1%"),
    "messages_change": Column("messages", "+.1%"),
}
SCORES_NOTE = (
    "Rates are shares of all episodes, contacts counts the episodes in which arms touched, and the rest are means per "
    f"episode. {INTERVALS_NOTE}"
)
PAIRED_NOTE = (
    "The gate minus its reference, on the same scenes. Robot time and messages are shares of the reference's. "
    "Giving up also saves time, so robot time is given again for the scenes that both solved. Brackets hold 95% "
    "intervals, not adjusted for the number of comparisons: Tango's for rates and Fieller's for shares."
)


def gates(episodes: Sequence[Row]) -> Table:
    return _scored("gates", "Results by gate", episodes, ["gate"], f"{SCORES_NOTE} {caveats(episodes)}".strip())


def tasks(episodes: Sequence[Row]) -> Table:
    return _scored("tasks", "Results by task and gate", episodes, ["task", "gate"], SCORES_NOTE)


def cases(episodes: Sequence[Row]) -> Table:
    return _scored("cases", "Results by a task's case and gate", episodes, ["task", "case", "gate"], SCORES_NOTE)


def paired(episodes: Sequence[Row]) -> Table:
    return _compared("paired", "Paired differences", {OVERALL: list(episodes)})


def paired_by_task(episodes: Sequence[Row]) -> Table:
    return _compared("paired_by_task", "Paired differences, by task", grouped(episodes, "task"))


def summarise(episodes: Sequence[Row]) -> list[Row]:
    """Return the rows of `summary.summarise`, with the means of the team's counts."""
    groups = (own for played in with_overall(episodes).values() for own in grouped(played, "gate").values())
    return [
        row | {key: _mean(own, key) for key in (*COUNTS, "arm_contacts")}
        for row, own in zip(summary.summarise(episodes), groups, strict=True)
    ]


def compare(episodes: Sequence[Row], first: str) -> list[Row]:
    """Return the rows of `summary.compare` for the pairs of `paired`, with the keys of `CHANGES`."""
    rows = []
    for task, played in with_overall(episodes).items():
        for own, reference in _pairs(played, first):
            row = summary.compare([*own, *reference], reference[0]["gate"])[-1] | {"task": task}
            count, *shares = _changes(own, reference)
            rows.append(row | {"both_solved": count})
            for key, share in zip(list(CHANGES)[1:], shares, strict=True):
                rows[-1] |= summary.with_interval(key, share)
    return rows


def _pairs(episodes: Sequence[Row], first: str) -> Iterator[tuple[list[Row], list[Row]]]:
    """Yield each gate's episodes and its reference's. The first gate is the reference, except against a baseline."""
    others = grouped(episodes, "gate")
    firsts = others.pop(first, [])
    for gate, own in others.items() if firsts else ():
        yield (firsts, own) if gate in BASELINES and first not in BASELINES else (own, firsts)


def _changes(own: Sequence[Row], reference: Sequence[Row]) -> tuple[int, Estimate | None, Estimate | None]:
    partners = {scene_of(episode): episode for episode in reference}
    pairs = [(episode, partners[scene_of(episode)]) for episode in own if scene_of(episode) in partners]
    solved = [pair for pair in pairs if pair[0]["success"] and pair[1]["success"]]

    def change(key: str, among: Sequence[tuple[Row, Row]]) -> Estimate | None:
        return intervals.relative_change([a[key] for a, _ in among], [b[key] for _, b in among]) if among else None

    return len(solved), change("robot_seconds", solved), change("messages", pairs)


def _compared(name: str, title: str, by_task: dict[str, list[Row]]) -> Table:
    rows: list[list[Cell]] = []
    for task, played in by_task.items():
        for own, reference in _pairs(played, played[0]["gate"]):
            if found := Difference.of(own, reference):
                rows.append([task, own[0]["gate"], reference[0]["gate"], in_points(found.success)])
                rows[-1] += [found.time_change, *_changes(own, reference)]
    scores = [Column("success, points", "+.1f"), Column("robot time", "+.1%")]
    columns: list[Column | str] = ["task", "gate", "reference", *scores, *CHANGES.values()]
    skipped = int(OVERALL in by_task)
    return Table(name, title, columns[skipped:], [row[skipped:] for row in rows], PAIRED_NOTE)


def _scored(name: str, title: str, episodes: Sequence[Row], keys: Sequence[str], note: str) -> Table:
    groups = [list(episodes)]
    for key in keys:
        groups = [own for group in groups for own in grouped(group, key).values()]
    rows: list[list[Cell]] = []
    for own in groups:
        scores = Scores.of(own)
        rows.append([*(own[0][key] for key in keys), len(own), *(getattr(scores, key) for key in SCORES)])
        rows[-1] += [*(_mean(own, key) for key in COUNTS), sum(bool(each["arm_contacts"]) for each in own)]
    return Table(name, title, [*keys, "episodes", *SCORES.values(), *COUNTS.values(), "contacts"], rows, note)


def _mean(episodes: Sequence[Row], key: str) -> float:
    return sum(episode[key] for episode in episodes) / len(episodes)
