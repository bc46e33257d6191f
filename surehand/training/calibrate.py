"""Fits the parts that need whole episodes: the Platt scaling of the probabilities, and the audit's reference.

The `fixed-K` gates commit after K calls however uncertain they are, so their episodes show how commits turn out at
every level of confidence.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from surehand.calibration.probability import Platt, ece
from surehand.controller.estimator import solvability
from surehand.controller.estimator.features import Evidence
from surehand.controller.estimator.head import Head
from surehand.controller.estimator.judgement import judge
from surehand.controller.estimator.solvability import Solvability
from surehand.controller.gates import make_gate
from surehand.evaluation import reference
from surehand.evaluation.branching import play_together
from surehand.evaluation.effort import commit_of
from surehand.evaluation.parallel import Workers, in_parallel
from surehand.training.fit import fit_head
from surehand.training.labels import Bench

FIRST_SEED = 900_000  # training seeds that the estimator is not fitted on
GATES = ("threshold", "never", "fixed-1", "fixed-2")
MIN_P_RIGHT = 0.9  # at or above this `p_right`, a failed commit is attributed to the pick


@dataclass(frozen=True)
class Commit:
    """The evidence at one commit, and whether the episode succeeded at the first attempt and at all."""

    evidence: Evidence
    first_try: bool
    success: bool


def calibrate(path: Path, reference_path: Path, tasks: Sequence[str], seeds: int, workers: Workers) -> dict[str, float]:
    """Write the scaling into the model at `path`, and the reference estimator to `reference_path`."""
    bench = Bench(path.read_bytes())
    jobs = [(task, FIRST_SEED + seed, bench) for seed in range(seeds) for task in tasks]
    commits = [commit for found in in_parallel(commits_in, jobs, workers, "Committing") for commit in found]
    model = unscaled(bench.estimator)
    before = _ece(model, commits)
    model.scaling |= fit_scaling(model, commits)
    model.save(path)
    reference.save(fit_reference(model, commits), reference_path)
    return {"commits": len(commits), "ece_before": before, "ece_after": _ece(model, commits)}


def commits_in(job: tuple[str, int, Bench]) -> list[Commit]:
    """Play one task and seed with each of `GATES`, and return the distinct commits."""
    task, seed, bench = job
    robot, setup = bench.start(task, seed, unscaled(bench.estimator))
    found = {}
    for played in play_together(robot, [replace(setup, gate=make_gate(gate)) for gate in GATES]):
        if (assessment := commit_of(played.result)) is not None:
            success = played.verdict.success
            found[assessment] = Commit(assessment.evidence, success and played.result.first_try, success)
    return list(found.values())


def fit_scaling(model: Solvability, commits: Sequence[Commit], min_commits: int = 1) -> dict[str, Platt]:
    """Fit the Platt scalings, leaving out any that has fewer than `min_commits` examples."""
    judged = [(judge(commit.evidence, model), commit) for commit in commits]
    absent = [(now.p_right, commit.first_try) for now, commit in judged if now.absent]
    works = [
        (math.prod(now.factors[name] for name in ("grasp", "path", "freshness")), commit.first_try)
        for now, commit in judged
        if commit.evidence.stages and not now.absent and now.p_right >= MIN_P_RIGHT
    ]
    # The target is absent more often in the fitting mix than in the tasks. That difference only shifts the log-odds.
    return {
        name: Platt.fit([p for p, _ in rows], [came_true for _, came_true in rows], shift_only=name == "absent")
        for name, rows in (("absent", absent), ("works", works))
        if len(rows) >= min_commits
    }


def fit_reference(model: Solvability, commits: Sequence[Commit]) -> Head:
    torch.manual_seed(0)
    judged = [judge(commit.evidence, model) for commit in commits]
    rows = [reference.features(c.evidence, j.absent, j.p_right, j.p_int) for c, j in zip(commits, judged, strict=True)]
    success = torch.tensor([[float(commit.success)] for commit in commits])
    return fit_head(rows, ["success"], lambda out: binary_cross_entropy_with_logits(out, success, reduction="sum"))


def unscaled(estimator: bytes) -> Solvability:
    """Load an estimator without its Platt scalings."""
    model = solvability.load(estimator)
    model.scaling = dict.fromkeys(model.scaling, Platt())
    return model


def _ece(model: Solvability, commits: Sequence[Commit]) -> float:
    return ece([judge(commit.evidence, model).p_int for commit in commits], [commit.first_try for commit in commits])
