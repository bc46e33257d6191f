"""Turns what a grounder says of each object into the probability that the object is the one meant."""

import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import safetensors.numpy
from platformdirs import user_data_path
from pydantic import FiniteFloat, TypeAdapter, ValidationError
from scipy.special import expit, logit

from surehand.errors import InputError, describe
from surehand.files import WEIGHTS, read_bytes, read_versioned, write_atomically
from surehand.robot.poses import Array

FORMAT = 1
SHIPPED = WEIGHTS / "identity"
COHORT = ".safetensors"  # the suffix of the file that lies beside a grounder's maps
SUREST_ODDS = 7.0  # log-odds; a few dozen objects cannot bear out a map that is surer than 1 in 1,000
TWINS = 0.05  # the prior odds that a second object fits the words too
FIX = "Make it again with `surehand calibrate grounder`."
_MAPS = TypeAdapter(dict[str, dict[str, FiniteFloat]])

Cues = dict[str, float]
"""Named measurements of how well one object fits some words."""


@dataclass(frozen=True)
class Reading:
    """What a grounder makes of one object."""

    kind: str
    """The kind of its cues, which selects the identity map: `score`, `words`, or a taught part's source."""
    cues: Cues
    ceiling: float = 1.0
    """A factor on the probability, for a condition that must hold as well, such as the colour."""


@dataclass(frozen=True)
class IdentityMap:
    """A logistic model. Its odds compare "this object fits the words" with "no object on the table does"."""

    weights: Mapping[str, float]

    def odds(self, reading: Reading, clarity: float) -> float:
        cues = with_clarity(reading.cues, clarity)
        total = sum(weight * cues.get(name, 0.0) for name, weight in self.weights.items())
        return float(np.clip(logit(expit(total) * reading.ceiling), -SUREST_ODDS, SUREST_ODDS))


def with_clarity(cues: Cues, clarity: float) -> Cues:
    """The inputs of a map. A cue may count for more, the clearer the pictures that it comes from."""
    cues = cues | {"bias": 1.0}
    return cues | {f"{name}*clarity": value * clarity for name, value in cues.items()}


# For a grounder that nobody has measured. A score is believed only where it is plain: 0.8 counts as 0.73, and 0.98
# as 0.99. An OpenCLIP model's words must beat every other everyday name by a wide margin, and so must lose by one.
CAUTIOUS = {
    "score": IdentityMap({"score": 0.7, "plainness": 1.8}),
    "words": IdentityMap({"margin": 0.6, "bias": -0.5}),
    **dict.fromkeys(("photos", "scan", "cad"), IdentityMap({"similarity": 3.0, "beaten": 3.0, "misfit": -4.0})),
}


def score_cues(odds: float) -> Cues:
    """The cues of a grounder that gives only a probability, from its log-odds."""
    return {"score": odds, "plainness": math.copysign(min(max(abs(odds) - 1.4, 0.0), 1.0), odds)}


def chances(odds: Sequence[float], unseen: float = 1.0) -> tuple[Array, float]:
    """The probability that each object is the one meant, and that none of them is.

    `odds` are the objects' log-odds, and `unseen` is the weight of "none of them". The objects compete, so a tie
    is doubt however high both score. If two objects truly fit, either is as likely to be meant.
    """
    alone = np.exp(np.asarray(odds, float))
    weights = alone * (1 + TWINS * (alone.sum() - alone) / 2)
    total = weights.sum() + unseen
    return weights / total, float(unseen / total)


def key_of(grounder: object) -> str:
    """What a grounder's maps are stored under; empty if it has no digest."""
    return str(getattr(grounder, "map_key", None) or getattr(grounder, "digest", ""))


def maps_of(grounder: object) -> dict[str, IdentityMap]:
    """A grounder's fitted maps, by kind of cue. The user's own replace the shipped ones."""
    digest = key_of(grounder)
    paths = [path_of(digest, folder) for folder in (SHIPPED, users_folder())]
    found = [_read(path, path.stat().st_mtime_ns) for path in paths if digest and path.is_file()]
    return {kind: each for maps in found for kind, each in maps.items()}


def cohort_of(grounder: object) -> Array | None:
    """(N, D) embeddings of assorted objects that were stored with a grounder's maps, if any."""
    paths = [path_of(key_of(grounder), folder).with_suffix(COHORT) for folder in (users_folder(), SHIPPED)]
    if (path := next((path for path in paths if path.is_file()), None)) is None:
        return None
    try:
        return safetensors.numpy.load(read_bytes(path))["embeddings"].astype(np.float32)
    except (KeyError, safetensors.SafetensorError) as error:
        raise InputError(f"{path} is damaged ({error}). {FIX}") from None


def users_folder() -> Path:
    return user_data_path("surehand") / "identity"


def path_of(digest: str, folder: Path) -> Path:
    """A user's digest may be any text, so it is hashed again."""
    return folder / f"{hashlib.sha256(digest.encode()).hexdigest()[:16]}.json"


def save_maps(
    path: Path, maps: Mapping[str, IdentityMap], about: Mapping[str, object], cohort: Array | None = None
) -> None:
    """`about` tells people how the maps were made."""
    weights = {kind: {name: round(value, 4) for name, value in each.weights.items()} for kind, each in maps.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    if cohort is not None:
        write_atomically(path.with_suffix(COHORT), safetensors.numpy.save({"embeddings": cohort.astype(np.float16)}))
    write_atomically(path, json.dumps({"version": FORMAT, "maps": weights, "about": about}, indent=1) + "\n")


@lru_cache(maxsize=8)
def _read(path: Path, modified: int) -> dict[str, IdentityMap]:
    stored = read_versioned(path, "a grounder's identity map", FORMAT, FIX)
    try:
        maps = _MAPS.validate_python(stored.get("maps"))
    except ValidationError as error:
        raise InputError(f"{path} is damaged or was edited: {describe(error)}. {FIX}") from None
    return {kind: IdentityMap(weights) for kind, weights in maps.items()}
