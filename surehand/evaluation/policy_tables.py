"""Tabulates a learned policy's tries: how many there were, what they achieved, and why the others were stopped."""

from collections.abc import Sequence

from surehand.evaluation import intervals
from surehand.evaluation.suite import Row
from surehand.evaluation.summary import grouped, policy_counts
from surehand.evaluation.tables import Cell, Column, Estimate, Table

NO_ANSWER = ("bad_chunk", "stalled", "lost", "raised")  # a try that ends so got no usable actions from the policy
COLUMNS: tuple[Column | str, ...] = ("tries", Column("held", ".1%"), "rested", Column("share of deliveries", ".1%"))
NOTE = (
    "Held is the share of its tries that ended with the target in the gripper. Rested counts the picks that went by "
    "without it, because it had kept failing. The last column is the share of delivered objects that it had picked. "
    "Each scene starts with no record of the policy. Brackets hold Wilson's 95% intervals."
)


def tables(episodes: Sequence[Row]) -> list[Table]:
    """Return the totals, the reasons for any stops, and the totals by task. Without a policy, return nothing."""
    if not (gates := grouped((episode for episode in episodes if "policy" in episode), "gate")):
        return []
    totals: list[list[Cell]] = [[gate, *_cells(own)] for gate, own in gates.items()]
    by_task: list[list[Cell]] = [
        [task, gate, *_cells(played)] for gate, own in gates.items() for task, played in grouped(own, "task").items()
    ]
    counts = {gate: policy_counts(own) for gate, own in gates.items()}
    stops: list[list[Cell]] = [
        [gate, status, count, count / counted["policy_tries"]]
        for gate, counted in counts.items()
        for status, count in counted["policy_endings"].items()
        if status != "held"
    ]
    columns: list[Column | str] = ["gate", "status", "tries", Column("share of tries", ".1%")]
    return [
        Table("policy", "The learned policy's tries", ["gate", *COLUMNS], totals, NOTE),
        *([Table("policy_stops", "Why the policy was stopped", columns, stops)] if stops else []),
        Table("policy_by_task", "The learned policy's tries by task", ["task", "gate", *COLUMNS], by_task),
    ]


def caveats(episodes: Sequence[Row]) -> list[str]:
    """Return a warning if tries ended for want of an answer, since the results are then partly Surehand's alone."""
    counts = policy_counts([episode for episode in episodes if "policy" in episode])
    silent = {status: count for status, count in counts["policy_endings"].items() if status in NO_ANSWER}
    if not silent:
        return []
    how = ", ".join(f"{status} {count}" for status, count in silent.items())
    return [f"The policy gave no usable actions in {sum(silent.values())} of {counts['policy_tries']} tries ({how})."]


def _cells(episodes: Sequence[Row]) -> list[Cell]:
    counts = policy_counts(episodes)
    held = _share(counts["policy_endings"].get("held", 0), counts["policy_tries"])
    delivered = _share(counts["policy_deliveries"], counts["deliveries"])
    return [counts["policy_tries"], held, counts["policy_rested"], delivered]


def _share(part: int, whole: int) -> Estimate | None:
    return intervals.rate([True] * part + [False] * (whole - part)) if whole else None
