"""How well each track fits the words, from the grounder's reading of every distinct view of it."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from surehand.errors import InputError
from surehand.perception.grounding import Grounder
from surehand.perception.tracks import Track
from surehand.perception.view import View
from surehand.robot.poses import Array

SUREST = 1e-4  # no single reading counts as nearer than this to 0 or 1
FULL_VIEW = 400  # pixels beyond which a closer view is no more telling


@dataclass(frozen=True, eq=False)
class Match:
    """Raw evidence, as log-odds. The solvability model turns it into probabilities."""

    track: Track
    readings: Array
    """One for each sighting."""

    @property
    def weights(self) -> Array:
        return np.minimum([sighting.pixels for sighting in self.track.sightings], FULL_VIEW).astype(float) ** 2

    @property
    def odds(self) -> float:
        return float(np.average(self.readings, weights=self.weights))

    @property
    def score(self) -> float:
        return float(expit(self.odds))

    @property
    def pixels(self) -> int:
        return max(sighting.pixels for sighting in self.track.sightings)

    @property
    def doubt(self) -> float:
        """In [0, 1]: high when the readings are undecided."""
        softened = expit(self.odds / 2)
        return float(4 * softened * (1 - softened))


class Matcher:
    """Asks the grounder once for each view and phrase."""

    def __init__(self, grounder: Grounder) -> None:
        self._grounder = grounder
        self._readings: dict[tuple[View, str], dict[int, float]] = {}

    def __deepcopy__(self, memo: object) -> "Matcher":
        return self

    def check(self, words: str) -> None:
        if hasattr(self._grounder, "check"):
            self._grounder.check(words)

    def readings(self, track: Track, words: str) -> Array:
        """The log-odds that each of the track's sightings fits the words."""
        return np.array([self._read(sighting.view, words)[sighting.label] for sighting in track.sightings])

    def _read(self, view: View, words: str) -> dict[int, float]:
        if (view, words) not in self._readings:
            labels = list(view.clouds)
            scores = np.asarray(self._grounder(view.frame, view.labels == np.reshape(labels, (-1, 1, 1)), words), float)
            if scores.shape != (len(labels),) or not np.all((scores >= 0) & (scores <= 1 + 1e-6)):
                raise InputError(
                    f"The grounder must return one probability in [0, 1] for each of its {len(labels)} masks; "
                    f"it returned {scores}."
                )
            self._readings[view, words] = dict(zip(labels, logit(np.clip(scores, SUREST, 1 - SUREST)), strict=True))
        return self._readings[view, words]
