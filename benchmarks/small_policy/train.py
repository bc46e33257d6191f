"""Trains the small policy by imitation, on one core.

    surehand export lerobot --tasks clear --seeds 0:900 --picks --width 224 --fps 3 --jpeg --out runs/picks
    python -m benchmarks.small_policy.train --data runs/picks --out runs/policy.safetensors

These two commands rebuild policy.safetensors, in about 25 minutes of one core.
"""

import math
import sys
from pathlib import Path

import torch
import tyro

from surehand.errors import InputError

from .demonstrations import read
from .networks import Networks
from .optimizer import fit
from .reaches import Reaches
from .views import Views, vocabulary_of

REACHER_STEPS, FINDER_STEPS, INSPECTOR_STEPS = 1500, 2500, 7000
REACHER_BATCH, FINDER_BATCH, INSPECTOR_BATCH = 256, 32, 72
CHUNKS_PER_STEP = 24  # the reacher's chunks are drawn beforehand, so each is used about ten times


def train(data: Path, out: Path, length: float = 1.0) -> None:
    """Train the small policy.

    Args:
        data: A dataset from `surehand export lerobot --picks --width 224`.
        out: The safetensors file to write.
        length: A factor on the number of steps.
    """
    if not 0 < length < math.inf:
        raise InputError(f"--length must be a positive number, not {length}.")
    if out.is_dir() or not out.parent.is_dir():
        raise InputError(f"--out must be a file in a folder that exists, not {out}.")
    reacher_steps, finder_steps, inspector_steps = (
        math.ceil(length * steps) for steps in (REACHER_STEPS, FINDER_STEPS, INSPECTOR_STEPS)
    )
    torch.manual_seed(0)
    demonstrations = read(data)
    networks = Networks(vocabulary_of(demonstrations))
    views, reaches = Views(demonstrations, networks), Reaches(demonstrations, networks, CHUNKS_PER_STEP * reacher_steps)
    networks.heights[:] = torch.stack(views.points[:, 2].aminmax())
    print(f"{len(demonstrations)} picks and {len(views.pictures)} frames. Words: {', '.join(networks.vocabulary)}.")
    fit(networks.reacher, lambda: reaches.loss(REACHER_BATCH), reacher_steps)
    fit(networks.finder, lambda: views.finder_loss(FINDER_BATCH), finder_steps)
    views.find_decoys()
    fit(networks.inspector, lambda: views.inspector_loss(INSPECTOR_BATCH), inspector_steps)
    networks.save(out)
    print(f"Weights: {out}")


if __name__ == "__main__":
    torch.set_num_threads(1)
    try:
        tyro.cli(train)
    except InputError as error:
        sys.exit(str(error))
