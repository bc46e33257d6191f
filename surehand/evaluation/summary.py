"""Summarises episodes: each gate's scores, its differences from another gate, and its calibration."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from surehand.calibration import probability
from surehand.evaluation import intervals
from surehand.evaluation.suite import Row
from surehand.evaluation.tables import Estimate

OVERALL = "all"
COMPARED_KEYS = ("success", "wrong", "extra_calls", "robot_seconds", "time_change")
Scene = tuple[str, int]
"""A task and a seed."""


@dataclass(frozen=True)
class Scores:
    """One gate's results. Rates are shares of all episodes, and the other scores are means per episode."""

    episodes: int
    success: Estimate
    wrong: Estimate
    gave_up: Estimate
    extra_calls: Estimate
    internal_calls: Estimate
    robot_seconds: Estimate
    questions: float

    @staticmethod
    def of(episodes: Sequence[Row]) -> "Scores":
        return Scores(
            len(episodes),
            success=intervals.rate(_column(episodes, "success")),
            wrong=intervals.rate(_column(episodes, "wrong")),
            gave_up=intervals.rate([episode["outcome"] == "gave_up" for episode in episodes]),
            extra_calls=intervals.mean(_column(episodes, "extra_calls")),
            internal_calls=intervals.mean(_column(episodes, "internal_calls")),
            robot_seconds=intervals.mean(_column(episodes, "robot_seconds")),
            questions=sum(map(_questions, episodes)) / len(episodes),
        )


@dataclass(frozen=True)
class Difference:
    """A gate's scores minus a reference gate's scores, on the scenes that both played."""

    episodes: int
    success: Estimate
    wrong: Estimate
    extra_calls: Estimate
    robot_seconds: Estimate
    saving: Estimate | None
    """The share of the reference's extra calls that the gate saves. None if the reference makes no extra calls."""
    reference_saving: Estimate | None
    """The share of the gate's extra calls that the reference saves."""
    time_change: Estimate | None
    """`robot_seconds` as a share of the reference's robot seconds. It is negative if the gate is faster."""

    @staticmethod
    def of(episodes: Sequence[Row], reference: Sequence[Row]) -> "Difference | None":
        """Compare a gate's episodes with the reference's. Return None if they share no scene."""
        partners = {_pairing(episode): episode for episode in reference}
        own = [episode for episode in episodes if _pairing(episode) in partners]
        if not own:
            return None
        others = [partners[_pairing(episode)] for episode in own]
        success, wrong, calls, seconds = (
            (_column(own, key), _column(others, key)) for key in ("success", "wrong", "extra_calls", "robot_seconds")
        )
        return Difference(
            len(own),
            success=intervals.rate_difference(*success),
            wrong=intervals.rate_difference(*wrong),
            extra_calls=intervals.mean(np.subtract(*calls)),
            robot_seconds=intervals.mean(np.subtract(*seconds)),
            saving=intervals.saving(*calls),
            reference_saving=intervals.saving(*reversed(calls)),
            time_change=intervals.relative_change(*seconds),
        )


@dataclass(frozen=True)
class Calibration:
    """How well `p_commit` predicted `commit_ok`, in the episodes that committed."""

    commits: int
    predicted: float
    observed: Estimate
    ece: float
    floor: float
    """The mean expected calibration error (ECE) that a perfect estimator would show with these predictions."""
    brier: float
    bins: list[probability.Bin]

    @staticmethod
    def of(episodes: Sequence[Row]) -> "Calibration | None":
        """Measure the calibration. Return None if no episode with a verdict committed."""
        commits = [episode for episode in episodes if episode["p_commit"] is not None and is_judged(episode)]
        if not commits:
            return None
        p, ok = np.clip(_column(commits, "p_commit"), 0.0, 1.0), _column(commits, "commit_ok")
        return Calibration(
            len(commits),
            predicted=float(p.mean()),
            observed=intervals.rate(ok),
            ece=probability.ece(p, ok),
            floor=probability.ece_floor(p),
            brier=probability.brier(p, ok),
            bins=probability.reliability(p, ok),
        )


@dataclass(frozen=True)
class Field:
    """A set of gates that are scored on the same scenes, so that they can share a chart."""

    scenes: frozenset[Scene]
    scores: dict[str, Scores]


def fields(episodes: Sequence[Row]) -> list[Field]:
    """Return a `Field` for each set of scenes that a gate played, with every gate that played all of those scenes.

    The largest set comes first. A set with one gate is left out if that gate is compared in another set.
    """
    gates = grouped(episodes, "gate")
    played = {gate: frozenset(map(scene_of, own)) for gate, own in gates.items()}
    found = []
    for scenes in dict.fromkeys(played.values()):
        within = {gate: [e for e in own if scene_of(e) in scenes] for gate, own in gates.items()}
        found.append(Field(scenes, {gate: Scores.of(own) for gate, own in within.items() if scenes <= played[gate]}))
    found.sort(key=lambda field: -len(field.scenes))
    compared = {gate for field in found if len(field.scores) > 1 for gate in field.scores}
    return [field for field in found if len(field.scores) > 1 or compared.isdisjoint(field.scores)]


def summarise(episodes: Sequence[Row]) -> list[Row]:
    """Return a JSON row for each task and gate. With several tasks, each gate also gets a row for `OVERALL`."""
    rows = []
    for task, played in with_overall(episodes).items():
        for gate, own in grouped(played, "gate").items():
            row: Row = {"task": task, "gate": gate, **vars(Scores.of(own))}
            row["unjudged"] = sum(not is_judged(episode) for episode in own)
            if of_model := [episode for episode in own if "model_steps" in episode]:
                row["model_steps"] = sum(len(episode["model_steps"]) for episode in of_model)
                row["fallbacks"] = sum(episode["fallbacks"] for episode in of_model)
            row |= policy_counts(own) if "policy" in own[0] else {}
            rates = {f"{key}_interval": [row[key].low, row[key].high] for key in ("success", "wrong", "gave_up")}
            rows.append({key: cell.value if isinstance(cell, Estimate) else cell for key, cell in row.items()} | rates)
    return rows


def policy_counts(episodes: Sequence[Row]) -> Row:
    """Count a learned policy's tries by how they ended, and the deliveries of objects that it picked."""
    endings = Counter(each["status"] for episode in episodes for each in episode.get("policy_tries", ()))
    rested = endings.pop("rested", 0)
    return {
        "policy_tries": endings.total(),
        "policy_rested": rested,
        "policy_endings": dict(endings.most_common()),
        "policy_deliveries": sum(episode.get("policy_deliveries", 0) for episode in episodes),
        "deliveries": sum(step["delivered"] for episode in episodes for step in episode["steps"]),
    }


def compare(episodes: Sequence[Row], first: str) -> list[Row]:
    """Return a JSON row of paired differences from the gate `first`, for each other gate and each task."""
    rows = []
    for task, played in with_overall(episodes).items():
        gates = grouped(played, "gate")
        reference = gates.pop(first, [])
        for gate, own in gates.items():
            if (found := Difference.of(own, reference)) is not None:
                row: Row = {"task": task, "gate": gate, "reference": first, "episodes": found.episodes}
                for key in COMPARED_KEYS:
                    row |= with_interval(key, getattr(found, key))
                rows.append(row)
    return rows


def with_interval(key: str, estimate: Estimate | None) -> Row:
    """Return an estimate as two JSON values."""
    interval = None if estimate is None or np.isnan(estimate.low) else [estimate.low, estimate.high]
    return {key: None if estimate is None else estimate.value, f"{key}_interval": interval}


def with_overall(episodes: Sequence[Row]) -> dict[str, list[Row]]:
    """Group episodes by task. With several tasks, add the group `OVERALL`."""
    tasks = grouped(episodes, "task")
    return tasks | ({OVERALL: list(episodes)} if len(tasks) > 1 else {})


def grouped(episodes: Iterable[Row], key: str) -> dict[str, list[Row]]:
    """Group episodes by their value of `key`, in order of first appearance."""
    groups: dict[str, list[Row]] = {}
    for episode in episodes:
        groups.setdefault(episode[key], []).append(episode)
    return groups


def is_judged(episode: Row) -> bool:
    """Return whether the episode has a verdict. Older rows lack the key, and always had a verdict."""
    return bool(episode.get("judged", True))


def _questions(episode: Row) -> int:
    """Return the number of questions to the operator. Older rows lack the key, and list their calls."""
    return int(episode.get("questions", episode.get("tools", []).count("Ask")))


def scene_of(episode: Row) -> Scene:
    return episode["task"], episode["seed"]


def _pairing(episode: Row) -> tuple[Scene, int]:
    """A key that two gates' episodes share if they are the same order on the same scene."""
    return scene_of(episode), episode.get("order", 1)


def in_words(scenes: Iterable[Scene]) -> str:
    """Describe a set of scenes, as in "clear, weigh: seeds 0 to 199"."""
    seeds: dict[str, list[int]] = {}
    for task, seed in sorted(scenes):
        seeds.setdefault(task, []).append(seed)
    tasks: dict[str, list[str]] = {}
    for task, own in seeds.items():
        span = f"seeds {own[0]} to {own[-1]}" if len(own) > 1 else f"seed {own[0]}"
        tasks.setdefault(span if len(own) == own[-1] - own[0] + 1 else f"{len(own)} of {span}", []).append(task)
    return "; ".join(f"{', '.join(names)}: {span}" for span, names in tasks.items())


def _column(episodes: Sequence[Row], key: str) -> probability.Floats:
    return np.array([episode[key] for episode in episodes], dtype=float)
