"""The audit's reference estimator q: the probability that committing now ends in success, with retries allowed.

q uses only the belief. Forking the simulation would judge a call badly, because a lucky guess succeeds in every fork.
"""

import json
from functools import cache
from pathlib import Path

import numpy as np
import safetensors.numpy
from scipy.special import expit, logit

from surehand.controller.estimator.assessment import Assessment
from surehand.controller.estimator.features import Evidence, Features
from surehand.controller.estimator.head import Head, read_weights
from surehand.files import WEIGHTS, write_atomically

FORMAT = 1
SHIPPED = WEIGHTS / "reference.safetensors"
PROBABILITY_MARGIN = 1e-4  # probabilities are kept this far from 0 and 1, so that their log-odds are finite
PICK_FEATURES = ("score", "gripper_gap", "robot_gap", "tilt", "guessed", "unseen_at_fingers", "depth_doubt")


def features(evidence: Evidence, absent: bool, p_right: float, p_int: float) -> Features:
    """Return the inputs of q: the controller's own probabilities, and the evidence with which q may correct them."""
    sure = dict(
        zip(
            ("p_right", "p_int"),
            logit(np.clip([p_right, p_int], PROBABILITY_MARGIN, 1 - PROBABILITY_MARGIN)).tolist(),
            strict=True,
        )
    )
    pick = {f"pick_{name}": (evidence.stages or {}).get(name, 0.0) for name in PICK_FEATURES}
    return {**sure, "absent": float(absent), "picks": float(evidence.stages is not None), **evidence.search, **pick}


def q(assessment: Assessment) -> float:
    if not assessment.plan.ready:
        return 0.0
    row = features(assessment.evidence, assessment.plan.kind == "absent", assessment.p_right, assessment.p_int)
    return expit(_shipped()(row)).item()


def save(head: Head, path: Path) -> None:
    description = json.dumps({"version": FORMAT, "inputs": head.inputs})
    write_atomically(path, safetensors.numpy.save(dict(head.weights), {"surehand": description}))


@cache
def _shipped() -> Head:
    stored, arrays = read_weights(SHIPPED, "reference estimator", FORMAT)
    return Head.stored(stored["inputs"], ["success"], arrays)
