"""Builds the tables of `eval --audit`, which count each gate's needless and missing calls."""

from collections.abc import Sequence

import numpy as np

from surehand.calibration.probability import brier, ece
from surehand.evaluation import intervals
from surehand.evaluation.effort import HIGH_Q, LOW_Q, MIN_Q_RISE
from surehand.evaluation.suite import Row
from surehand.evaluation.summary import grouped, is_judged
from surehand.evaluation.tables import Cell, Column, Table

HIGH_EFFORT_CALLS = (1.0, 2.0)
"""Effort is high above these mean internal and extra calls per episode. A three-view scan costs two extra calls."""
ERROR_KINDS = ("over_acting", "under_acting", "over_thinking", "under_thinking")


def tables(episodes: Sequence[Row]) -> list[Table]:
    gates = grouped(episodes, "gate")
    return [
        Table(
            "misjudged",
            "Misjudged effort, in calls per episode",
            ["gate", *(Column(name.replace("_", "-"), ".3f") for name in ERROR_KINDS)],
            [
                [gate, *(intervals.mean([e["audit"][name] for e in own]) for name in ERROR_KINDS)]
                for gate, own in gates.items()
            ],
            f"Over-acting is an extra call at q >= {HIGH_Q}; under-acting a commit at q < {LOW_Q}; over-thinking an "
            f"internal call that raised q by less than {MIN_Q_RISE}; under-thinking an external call where "
            f"thinking would have taken q to {LOW_Q}. q is the probability, from the belief alone, that committing now "
            "ends in success.",
        ),
        Table(
            "effort",
            "Effort and regime",
            ["gate", *(Column(name, ".2f") for name in ("internal calls", "extra calls", "productivity")), "regime"],
            [[gate, *_effort_cells(own)] for gate, own in gates.items()],
            "Productivity is successes per external call, including the pick and the place. Internal effort is "
            f"high above {HIGH_EFFORT_CALLS[0]:g} call per episode, and external effort above "
            f"{HIGH_EFFORT_CALLS[1]:g} extra calls.",
        ),
        Table(
            "reference",
            "How good the reference q is on these episodes",
            ["gate", "commits", "mean q", "success", "ECE", "Brier"],
            [[gate, *_reference_quality_cells(own)] for gate, own in gates.items()],
            "This compares q at each commit with the episode's success. q was fitted on the built-in tasks in MuJoCo. "
            "Where q predicts poorly, the counts of misjudged effort are unreliable too.",
        ),
    ]


def regime(internal: float, extra: float) -> str:
    """Name the regime of effort for these mean numbers of internal and extra calls."""
    max_internal, max_extra = HIGH_EFFORT_CALLS
    return f"{'high' if internal > max_internal else 'low'} internal, {'high' if extra > max_extra else 'low'} external"


def _effort_cells(episodes: Sequence[Row]) -> list[Cell]:
    internal, extra, external, success = (
        float(np.mean([episode[key] for episode in episodes]))
        for key in ("internal_calls", "extra_calls", "external_calls", "success")
    )
    return [internal, extra, success / external if external else None, regime(internal, extra)]


def _reference_quality_cells(episodes: Sequence[Row]) -> list[Cell]:
    commits = [
        (e["audit"]["q_commit"], e["success"])
        for e in filter(is_judged, episodes)
        if e["audit"]["q_commit"] is not None
    ]
    if not commits:
        return [0, None, None, None, None]
    q, success = np.array(commits, dtype=float).T
    return [len(q), float(q.mean()), float(success.mean()), ece(q, success), brier(q, success)]
