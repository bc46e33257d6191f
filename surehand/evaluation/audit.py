"""The audit's tables of effort, for each gate."""

from collections.abc import Sequence

import numpy as np

from surehand.calibration.probability import brier, ece
from surehand.evaluation import intervals
from surehand.evaluation.effort import HIGH, LOW, RISE
from surehand.evaluation.suite import Row
from surehand.evaluation.summary import grouped, is_judged
from surehand.evaluation.tables import Cell, Column, Table

DIVIDE = (1.0, 2.0)
"""Internal and extra calls an episode above which effort is high. Two looks are what a three-view scan costs."""
ERRORS = ("over_acting", "under_acting", "over_thinking", "under_thinking")


def tables(episodes: Sequence[Row]) -> list[Table]:
    gates = grouped(episodes, "gate")
    return [
        Table(
            "misjudged",
            "Misjudged effort, in calls an episode",
            ["gate", *(Column(name.replace("_", "-"), ".3f") for name in ERRORS)],
            [
                [gate, *(intervals.mean([e["audit"][name] for e in own]) for name in ERRORS)]
                for gate, own in gates.items()
            ],
            f"Over-acting is an extra call at q >= {HIGH}; under-acting a commit at q < {LOW}; over-thinking an "
            f"internal call that raised q by less than {RISE}; under-thinking an external call where thinking would "
            f"have taken q to {LOW}. q estimates, from the belief alone, whether committing now ends in success.",
        ),
        Table(
            "effort",
            "Effort and regime",
            ["gate", *(Column(name, ".2f") for name in ("internal calls", "extra calls", "productivity")), "regime"],
            [[gate, *_effort(own)] for gate, own in gates.items()],
            "Productivity is successes for each external call, the pick and the place included. Internal effort is "
            f"high above {DIVIDE[0]:g} call an episode, and external effort above {DIVIDE[1]:g} extra calls.",
        ),
        Table(
            "reference",
            "How good the reference q is on these episodes",
            ["gate", "commits", "mean q", "success", "ECE", "Brier"],
            [[gate, *_quality(own)] for gate, own in gates.items()],
            "q at each commit against the episode's success. It was fitted on the built-in tasks in MuJoCo: where "
            "it is poor, so are the counts of misjudged effort.",
        ),
    ]


def regime(internal: float, extra: float) -> str:
    return f"{'high' if internal > DIVIDE[0] else 'low'} internal, {'high' if extra > DIVIDE[1] else 'low'} external"


def _effort(episodes: Sequence[Row]) -> list[Cell]:
    internal, extra, external, success = (
        float(np.mean([episode[key] for episode in episodes]))
        for key in ("internal_calls", "extra_calls", "external_calls", "success")
    )
    return [internal, extra, success / external if external else None, regime(internal, extra)]


def _quality(episodes: Sequence[Row]) -> list[Cell]:
    commits = [
        (e["audit"]["q_commit"], e["success"])
        for e in filter(is_judged, episodes)
        if e["audit"]["q_commit"] is not None
    ]
    if not commits:
        return [0, None, None, None, None]
    q, success = np.array(commits, dtype=float).T
    return [len(q), float(q.mean()), float(success.mean()), ece(q, success), brier(q, success)]
