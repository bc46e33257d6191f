"""Fine-tunes the shipped estimator on labelled states from a user's tasks."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from surehand.controller.estimator import solvability
from surehand.controller.estimator.features import Evidence
from surehand.training.calibrate import Commit, fit_scaling, unscaled
from surehand.training.fit import fit
from surehand.training.labels import State

MIN_COMMITS = 100  # a Platt scaling is refitted only from this many commits or more


def to_json(scenes: Sequence[Sequence[Any]]) -> str:
    """Serialise each scene's states or commits."""
    return json.dumps([[asdict(row) for row in rows] for rows in scenes], default=float)


def refitted(batches: Sequence[bytes]) -> bytes:
    """Return the shipped estimator, fine-tuned on stored batches of states."""
    return fit(_from_json(State, batches), solvability.shipped()).to_bytes()


def rescaled(estimator: bytes, batches: Sequence[bytes]) -> bytes:
    """Return `estimator` with its Platt scalings refitted on stored batches of commits."""
    commits = [commit for commits in _from_json(Commit, batches) for commit in commits]
    model = solvability.load(estimator)
    model.scaling |= fit_scaling(unscaled(estimator), commits, MIN_COMMITS)
    return model.to_bytes()


def _from_json(kind: type, batches: Sequence[bytes]) -> list[list[Any]]:
    scenes = [rows for batch in batches for rows in json.loads(batch)]
    return [[kind(**row | {"evidence": Evidence(**row["evidence"])}) for row in rows] for rows in scenes]
