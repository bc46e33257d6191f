"""How well each track fits the words: by its look in every distinct view, by its label and by its weight."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, exprel, logit

from surehand.errors import InputError
from surehand.forking import SharedOnFork
from surehand.instruction import COLORS, Query
from surehand.perception.analysis import printed_labels
from surehand.perception.analysis.solids import is_misshapen
from surehand.perception.belief.contact import Held
from surehand.perception.belief.occupancy import Space
from surehand.perception.belief.tracks import Sighting, Track
from surehand.perception.geometry.resolution import standard_pixels
from surehand.perception.grounding.base import Grounder, clipped_by_novelty
from surehand.perception.grounding.embedded import ClipGrounder
from surehand.perception.grounding.identity import DEFAULT_MAPS, Reading, maps_of, score_cues
from surehand.perception.grounding.novelty import MAX_TRUSTED_NOVELTY, camera_failed
from surehand.perception.grounding.portrait import clarity_of, worth
from surehand.perception.grounding.recognition import SCORE_CLIP, Embedder, Recogniser
from surehand.perception.view import View
from surehand.robot.frame import Frame
from surehand.robot.poses import Array

FULL_VIEW = 400  # pixels beyond which a closer view is no more telling
FAINT_PRINT, PLAIN_PRINT = (
    8,
    40,
)  # pixels of another colour: fewer are noise, more are a label whatever the grounder says
# With its top hidden, a can looks like a box or a mug, and the grounder is surer of its guess than it should be.
ANY_SHAPE = 0.12  # the least chance that such a thing, if of the right colour, is of the right kind
COVERED_VIEW = 0.05  # what such a sighting counts for beside one that shows the top
NO_SIDES = (np.empty((0, 3)), np.empty((0, 3)))
UNSEGMENTED = 400  # pixels of foreground that are worth judging although no object was found in them
# In kilograms a cubic metre of bounding box: the density of a round container that is half full of water.
HALF_FULL_DENSITY = 1000 * np.pi / 4 / 2
VOLUME_ERROR = 0.12  # one sigma of the log of a measured volume, for an object the size of a can
WEIGHT_ODDS_PER_SIGMA = 0.72  # log-odds for each standard error between a density and `HALF_FULL_DENSITY`


@dataclass(frozen=True, eq=False)
class Match:
    """Evidence, as log-odds. `fit` only ranks tracks; `controller/estimator/whereabouts.py` gives the probabilities."""

    track: Track
    query: Query
    readings: Array
    """Of the body, one for each sighting. An identity map judges all sightings together, so they are then equal."""
    label: float | None
    """That the label seen is the one asked for; None if none was seen."""
    unseen_sides: tuple[Array, Array]
    """Points and normals where a label that matters could still be."""
    weight: float | None
    """That it weighs as the words say; None until it is weighed."""
    eliminated: bool
    novelty: float = 0.0
    """In [0, 1]: how far its looks lie beyond what the grounder can judge."""

    @cached_property
    def odds(self) -> float:
        return pooled(self.track, self.readings)

    @cached_property
    def score(self) -> float:
        return float(expit(self.odds))

    @property
    def unseen_share(self) -> float:
        return len(self.unseen_sides[0]) / printed_labels.SIDE_BINS

    @property
    def details(self) -> float:
        """In [0, 1]: how well label and weight fit; a half for each that is unknown."""
        fit = 1.0
        if self.query.label:
            fit *= 0.001 + self.unseen_share**0.5 / 2 if self.label is None else expit(self.label)
        if self.query.weight:
            fit *= 0.5 if self.weight is None else expit(self.weight)
        return float(fit)

    @property
    def contradicted(self) -> bool:
        """Whether what was seen or felt of it goes against the words."""
        refuted = any(evidence is not None and evidence < -0.5 for evidence in (self.label, self.weight))
        return refuted or (self.query.label is not None and self.label is None and self.unseen_share == 0)

    @cached_property
    def fit(self) -> float:
        return self.score * self.details * (SCORE_CLIP if self.eliminated else 1)

    @property
    def pixels(self) -> int:
        return max(sighting.pixels for sighting in self.track.sightings)

    @property
    def doubt(self) -> float:
        """In [0, 1]: high when the readings of the body are undecided."""
        softened = expit(self.odds / 2)
        return 0.0 if self.eliminated else float(4 * softened * (1 - softened))


def pooled(track: Track, readings: Array) -> float:
    """A weighted mean and no sum, since views of one object are far from independent."""
    weights = np.array([min(sighting.pixels, FULL_VIEW) ** 2 for sighting in track.sightings], float)
    if track.covered:
        weights[[sighting in track.covered for sighting in track.sightings]] *= COVERED_VIEW
    return float(weights @ readings / weights.sum())


class Matcher(SharedOnFork):
    """Asks the grounder once for each view and phrase."""

    def __init__(self, grounder: Grounder) -> None:
        self._grounder, self._maps = grounder, DEFAULT_MAPS | maps_of(grounder)
        self.mapped = not isinstance(grounder, ClipGrounder)
        """Whether an identity map gives the odds. The embedded model's readings go to the fitted search as they are."""
        self.recogniser = Recogniser(grounder, self._maps) if isinstance(grounder, Embedder) else None
        self._readings: dict[tuple[View, str], dict[int, float]] = {}
        self._novelties: dict[View, dict[int, float]] = {}
        self._prints: dict[tuple[Sighting, str], tuple[int, float]] = {}

    def odds(self, track: Track, words: str) -> float:
        """The grounder's own log-odds, with no identity map."""
        if self.recogniser is not None:
            return self.recogniser.first_impression(track, words)
        return pooled(track, self._each(track, words))

    def score_reading(self, track: Track, words: str) -> tuple[Reading, float]:
        """What a grounder that gives only probabilities makes of an object, and the clarity of its pictures."""
        cues = score_cues(pooled(track, self._body(track, words)))
        return Reading("score", cues), clarity_of(sum(map(worth, track.sightings)))

    def match(self, track: Track, query: Query, space: Space, eliminated: bool, held: Held | None = None) -> Match:
        """`held` describes the object in the gripper, which has left `space`."""
        shape, base = space.shapes.get(track.id, track.cloud), space.base_of(track)
        shape, base = (held.shape, held.base) if held and held.track is track else (shape, base)
        novelty = pooled(track, np.array([self._novelty(seen.view)[seen.label] for seen in track.sightings]))
        readings, label, sides, weight = self._readings_of(track, query.body, base), None, NO_SIDES, None
        if self.mapped and novelty > 0:
            readings = logit(clipped_by_novelty(expit(readings), np.array(novelty)))
        if query.label and readings.max() > -5:
            pixels, odds = max(self._print(sighting, query.label) for sighting in track.sightings)
            label = odds if pixels else None
            sides = sides if pixels else printed_labels.unseen_sides(track.cloud, shape, base)
        if query.weight and track.density is not None:
            full = WEIGHT_ODDS_PER_SIGMA * _sigmas_above_half_full(track.density, track.density_error)
            weight = float(np.clip(full if query.weight == "full" else -full, -8, 8))
        return Match(track, query, readings, label, sides, weight, eliminated, novelty)

    def unsegmented_novelty(self, views: Iterable[View]) -> float:
        """The least novelty of what stands on the table, if no view found an object in it; otherwise 0."""
        return min((self._novelty(view).get(0, 0.0) for view in views), default=0.0)

    def _novelty(self, view: View) -> dict[int, float]:
        """By label. A view without objects has its foreground judged, as label 0."""
        if view not in self._novelties:
            numbers, masks = (list(view.clouds), view.masks) if view.clouds else ([0], view.foreground[None])
            values = np.zeros(len(masks))
            if hasattr(self._grounder, "novelty") and (view.clouds or masks.sum() >= UNSEGMENTED):
                values = _one_each(self._grounder.novelty(view.frame, masks), masks, "The grounder's novelty", "number")
            self._novelties[view] = dict(zip(numbers, np.minimum(values, 1).tolist(), strict=True))
        return self._novelties[view]

    def _readings_of(self, track: Track, words: str, base: float) -> Array:
        if not self.mapped:
            readings = self._body(track, words)
            return np.minimum(readings, 0.0) if readings.max() > 0 and is_misshapen(track, words) else readings
        if self.recogniser is None:
            return np.full(len(track.sightings), self._maps["score"].odds(*self.score_reading(track, words)))
        return np.full(len(track.sightings), self.recogniser.odds(track, words, base))

    def _body(self, track: Track, words: str) -> Array:
        """The readings of an object's body. Beneath a lid its colour can rule it out, and its shape cannot."""
        readings, colors = self._each(track, words), [word for word in words.split() if word in COLORS]
        if not (track.covered and len(colors) == 1):
            return readings
        least = logit(ANY_SHAPE * expit(self._each(track, f"{colors[0]} thing")))
        covered = [sighting in track.covered for sighting in track.sightings]
        return np.where(covered, np.maximum(readings, least), readings)

    def _each(self, track: Track, words: str) -> Array:
        return np.array([self._read(sighting.view, words)[sighting.label] for sighting in track.sightings])

    def _read(self, view: View, words: str) -> dict[int, float]:
        if (view, words) not in self._readings:
            odds = self._ask(view.frame, view.masks, words, list(self._novelty(view).values()))
            self._readings[view, words] = dict(zip(view.clouds, odds, strict=True))
        return self._readings[view, words]

    def _print(self, sighting: Sighting, color: str) -> tuple[int, float]:
        """The pixels of label in a sighting (0 for none), and the log-odds that it has this colour."""
        if (sighting, color) not in self._prints:
            view, patch, found = sighting.view, printed_labels.print_on(sighting), (0, 0.0)
            pixels = standard_pixels(int(patch.sum()), view.frame)
            if pixels >= PLAIN_PRINT or (pixels >= FAINT_PRINT and self._read(view, "label")[sighting.label] > -1.5):
                mask = view.labels[None] == sighting.label
                novelty = [self._novelty(view)[sighting.label]]
                found = (
                    pixels,
                    float(self._ask(printed_labels.swatch(sighting, patch), mask, f"{color} thing", novelty)[0]),
                )
            self._prints[sighting, color] = found
        return self._prints[sighting, color]

    def _ask(self, frame: Frame, masks: Array, words: str, novelty: list[float]) -> Array:
        scores = _one_each(self._grounder(frame, masks, words), masks, "The grounder", "probability")
        return logit(np.clip(clipped_by_novelty(scores, np.array(novelty)), SCORE_CLIP, 1 - SCORE_CLIP))


def _sigmas_above_half_full(density: float, error: float) -> float:
    """The scale's error adds to the density, and the volume's error multiplies it.

    Real densities lie within a few times `HALF_FULL_DENSITY`, so even an extreme reading from a far noisier scale
    says little. A normal prior of that width about the dividing line shrinks the result accordingly.
    """
    ratio = max(density, 1.0) / HALF_FULL_DENSITY
    between = HALF_FULL_DENSITY * exprel(np.log(ratio))  # the logarithmic mean of the two densities
    shrinkage = HALF_FULL_DENSITY / np.hypot(HALF_FULL_DENSITY, error)
    return float(shrinkage * (density - HALF_FULL_DENSITY) / np.hypot(error, VOLUME_ERROR * between))


def check_words(grounder: Grounder, query: Query) -> None:
    """Raise `InputError` if the grounder says that it does not understand the query."""
    if hasattr(grounder, "check"):
        grounder.check(query.body)
        if query.label:
            grounder.check(f"{query.label} label")


def _one_each(returned: object, masks: Array, who: str, what: str) -> Array:
    wanted = f"{who} must return one {what} in [0, 1] for each of its {len(masks)} masks"
    try:
        values = np.asarray(returned, float)
    except (TypeError, ValueError, RuntimeError):
        raise InputError(
            f"{wanted}, as a list or a NumPy array; it returned a {type(returned).__name__}. "
            "For a tensor, use .detach().cpu().numpy()."
        ) from None
    if values.shape != (len(masks),):
        raise InputError(f"{wanted}; it returned {'None' if returned is None else f'the shape {values.shape}'}.")
    if not np.all((values >= 0) & (values <= 1 + 1e-6)):
        raise InputError(f"{wanted}; it returned {values}. Turn logits or similarities into probabilities first.")
    return values


def needs_pretrained(view: View, matches: Sequence[Match]) -> bool:
    """Whether the camera works, and yet something in its picture is beyond the grounder that made the matches."""
    return any(match.novelty > MAX_TRUSTED_NOVELTY for match in matches) and not camera_failed(view.frame.rgb)
