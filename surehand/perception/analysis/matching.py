"""Scores how well each tracked object matches the words, by its appearance, its printed label and its weight.

A "reading" is the grounder's log-odds for one sighting. The "body" of a query is its words without the label and the
weight, such as "red can".
"""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, exprel, logit

from surehand.errors import InputError
from surehand.forking import SharedOnFork
from surehand.instruction import ANY_KIND, COLORS, SYNONYMS, Query
from surehand.perception.analysis import printed_labels
from surehand.perception.analysis.earlier_pictures import with_earlier_pictures
from surehand.perception.analysis.solids import is_misshapen
from surehand.perception.belief.association import SAME_SURFACE_DISTANCE
from surehand.perception.belief.contact import Held
from surehand.perception.belief.occupancy import Space
from surehand.perception.belief.tracks import Sighting, Track
from surehand.perception.geometry.resolution import standard_pixels
from surehand.perception.grounding.base import Grounder, clipped_by_novelty
from surehand.perception.grounding.embedded import ClipGrounder
from surehand.perception.grounding.identity import DEFAULT_MAPS, Reading, maps_of, score_cues
from surehand.perception.grounding.novelty import MAX_TRUSTED_NOVELTY, camera_failed
from surehand.perception.grounding.open_vocabulary import OpenClipGrounder
from surehand.perception.grounding.portrait import clarity_of, worth
from surehand.perception.grounding.recognition import SCORE_CLIP, Embedder, Recogniser
from surehand.perception.grounding.taught import TaughtGrounder
from surehand.perception.view import View
from surehand.robot.frame import Frame
from surehand.robot.poses import Array

FULL_WEIGHT_PIXELS = 400  # a sighting of this many pixels gets full weight; a closer view adds nothing
MIN_LABEL_PIXELS = 8  # a smaller patch of another colour is noise
CERTAIN_LABEL_PIXELS = 40  # a patch of this size is a label, whatever the grounder says
MIN_LABEL_ODDS = -1.5  # a patch between those sizes is a label if the grounder's log-odds for "label" exceed this
MIN_BODY_ODDS = -5  # an object's label is examined only if a reading of its body exceeds these log-odds
CONTRADICTION_ODDS = -0.5  # a label or a weight with lower log-odds contradicts the words
# The minimum probability that a covered object of the right colour is of the right kind. With its top hidden, a can
# looks like a box or a mug, and the grounder is overconfident about which.
MIN_COVERED_SHAPE_CHANCE = 0.12
COVERED_SIGHTING_WEIGHT = 0.05  # the weight of a sighting with the top hidden, relative to a sighting that shows it
# A segment is accounted for if it is at least this likely to be one object of a known kind. Two touching objects of one
# colour often form one segment, which the grounder then takes for neither.
MIN_EXPLAINED_SCORE = 0.6
# A segment with these log-odds, and with this share of its points on a track, keeps the track in doubt.
MIN_PART_ODDS, MIN_PART_SHARE = 1.0, 0.7
NO_SIDES = (np.empty((0, 3)), np.empty((0, 3)))
MIN_UNSEGMENTED_PIXELS = 400  # a view with no objects is checked for novelty if it has this much foreground
# The threshold between "full" and "empty", in kilograms per cubic metre of bounding box: the density of a cylinder that
# is half full of water.
HALF_FULL_DENSITY = 1000 * np.pi / 4 / 2
VOLUME_ERROR = 0.12  # the standard deviation of the log of a measured volume, for an object the size of a can
WEIGHT_ODDS_PER_SIGMA = 0.72  # log-odds for each standard error between a density and `HALF_FULL_DENSITY`
# A track is as likely to be an object as not if it spans this share of the smallest object, or has this many points.
MIN_SEEN_SIZE, MIN_SEEN_POINTS = 0.5, 15
SIZE_ODDS = 12.0  # log-odds for each factor of e above or below those limits
MAX_WEIGHT_ODDS = 8  # the log-odds from a weighing are clipped to this size


@dataclass(frozen=True, eq=False)
class Match:
    """The evidence that one tracked object is the target, mostly as log-odds.

    `fit` only ranks objects. `controller/estimator/whereabouts.py` turns the evidence into probabilities.
    """

    track: Track
    query: Query
    readings: Array
    """The log-odds that the body matches, for each sighting. All are equal with an identity map, which pools them."""
    label: float | None
    """The log-odds that the seen label has the requested colour. None if no label was requested or seen."""
    unseen_sides: tuple[Array, Array]
    """The points and normals of the sides on which the requested label could still be."""
    weight: float | None
    """The log-odds that the object is full or empty as requested. None if not requested or not yet weighed."""
    eliminated: bool
    novelty: float = 0.0
    """In [0, 1]: how unfamiliar the grounder finds the object's appearance."""

    def completed(self, told: Mapping[str, float]) -> "Match":
        """Return the match with another arm's log-odds for a `label` or a `weight` that this arm has not read."""
        match = self
        if self.query.label and self.label is None and "label" in told:
            match = replace(match, label=told["label"], unseen_sides=NO_SIDES)
        if self.query.weight and self.weight is None and "weight" in told:
            match = replace(match, weight=told["weight"])
        return match

    @cached_property
    def odds(self) -> float:
        """The log-odds that the body matches, over all sightings."""
        return mean_over_sightings(self.track, self.readings)

    @cached_property
    def score(self) -> float:
        """`odds` as a probability."""
        return float(expit(self.odds))

    @property
    def unseen_share(self) -> float:
        """The share of the object's sides on which the requested label could still be."""
        return len(self.unseen_sides[0]) / printed_labels.SIDE_BINS

    @property
    def details(self) -> float:
        """In [0, 1]: how well the label and the weight match. Each contributes up to about a half while unknown."""
        fit = 1.0
        if self.query.label:
            fit *= 0.001 + self.unseen_share**0.5 / 2 if self.label is None else expit(self.label)
        if self.query.weight:
            fit *= 0.5 if self.weight is None else expit(self.weight)
        return float(fit)

    @property
    def contradicted(self) -> bool:
        """Whether the object's label or weight contradicts the words, or no side bears the requested label."""
        refuted = any(evidence is not None and evidence < CONTRADICTION_ODDS for evidence in (self.label, self.weight))
        return refuted or (self.query.label is not None and self.label is None and self.unseen_share == 0)

    @cached_property
    def fit(self) -> float:
        """In [0, 1]: how well body, label and weight match together. It is near zero for an eliminated object."""
        return self.score * self.details * (SCORE_CLIP if self.eliminated else 1)

    @property
    def pixels(self) -> int:
        """The size of the object's largest sighting."""
        return max(sighting.pixels for sighting in self.track.sightings)

    @property
    def doubt(self) -> float:
        """In [0, 1]: how undecided the match of the body is. It is 1 at even odds."""
        softened = expit(self.odds / 2)
        return 0.0 if self.eliminated else float(4 * softened * (1 - softened))


def mean_over_sightings(track: Track, readings: Array) -> float:
    """Return the weighted mean of one value for each sighting. A sum would treat the views as independent."""
    weights = np.array([min(sighting.pixels, FULL_WEIGHT_PIXELS) ** 2 for sighting in track.sightings], float)
    if track.covered:
        weights[[sighting in track.covered for sighting in track.sightings]] *= COVERED_SIGHTING_WEIGHT
    return float(weights @ readings / weights.sum())


class Matcher(SharedOnFork):
    """Matches tracks against queries with a grounder, and caches its scores for each view and phrase."""

    def __init__(self, grounder: Grounder) -> None:
        self._grounder, self._maps = grounder, DEFAULT_MAPS | maps_of(grounder)
        self.mapped = not isinstance(grounder, ClipGrounder)
        """Whether an identity map calibrates the scores. The embedded grounder's go to the `search` head instead."""
        self.built_in = type(grounder) in (ClipGrounder, OpenClipGrounder, TaughtGrounder)
        """Whether the grounder is Surehand's own. A user's may not expect to be called from another thread."""
        self.recogniser = Recogniser(grounder, self._maps) if isinstance(grounder, Embedder) else None
        self._reading_cache: dict[tuple[View, str], dict[int, float]] = {}
        self._novelty_cache: dict[View, dict[int, float]] = {}
        self._label_cache: dict[tuple[Sighting, str], tuple[int, float]] = {}

    def odds(self, track: Track, words: str) -> float:
        """Return the grounder's own log-odds that the object matches `words`, without an identity map."""
        if self.recogniser is not None:
            return self.recogniser.first_impression(track, words)
        return mean_over_sightings(track, self._raw_readings(track, words))

    def score_reading(self, track: Track, words: str) -> tuple[Reading, float]:
        """Return the identity map's inputs for a grounder that gives only probabilities: its cues and clarity."""
        cues = score_cues(mean_over_sightings(track, self._body_readings(track, words)))
        return Reading("score", cues), clarity_of(sum(map(worth, track.sightings)))

    def match(self, track: Track, query: Query, space: Space, eliminated: bool, held: Held | None = None) -> Match:
        """Return the evidence for one object. `held` gives the held object's shape, which `space` no longer has."""
        shape, base = space.shapes.get(track.id, track.cloud), space.base_of(track)
        shape, base = (held.shape, held.base) if held and held.track is track else (shape, base)
        novelty, label, sides, weight = 0.0, None, NO_SIDES, None
        if query.excluded or query.label or not names_anything(query.body):
            each = np.array([self._novelty(seen.view)[seen.label] for seen in track.sightings])
            novelty = mean_over_sightings(track, each)
        if names_anything(query.body):
            readings = np.full(len(track.sightings), _odds_of_being_an_object(track, space))
        else:
            readings = self._match_readings(track, query.body, base)
        for exception in query.excluded:
            both = expit(readings) * expit(-self._match_readings(track, exception.body, base))
            readings = logit(np.clip(both, SCORE_CLIP, 1 - SCORE_CLIP))
        if self.mapped and novelty > 0:
            readings = logit(clipped_by_novelty(expit(readings), np.array(novelty)))
        if query.label and readings.max() > MIN_BODY_ODDS:
            pixels, odds = max(self._label_reading(sighting, query.label) for sighting in track.sightings)
            label = odds if pixels else None
            sides = sides if pixels else printed_labels.unseen_sides(track.cloud, shape, base)
        if query.weight and track.density is not None:
            full = WEIGHT_ODDS_PER_SIGMA * _sigmas_above_half_full(track.density, track.density_error)
            # A piece of a neighbour spoils a segment's looks and swells its volume, so that it may only seem light.
            if is_misshapen(track, query.body) or (not self.mapped and mean_over_sightings(track, readings) < 0):
                full = max(full, 0.0)
            weight = float(np.clip(full if query.weight == "full" else -full, -MAX_WEIGHT_ODDS, MAX_WEIGHT_ODDS))
        return Match(track, query, readings, label, sides, weight, eliminated, novelty)

    def may_include(self, track: Track, words: str) -> bool:
        """Whether a track has the colour that `words` name, and is not clearly a single object of some other kind.

        Only the embedded grounder has a closed list of kinds, so this is false with any other.
        """
        said = [SYNONYMS.get(word, word) for word in words.split()]
        if not isinstance(self._grounder, ClipGrounder) or said[-1] not in self._grounder.vocabulary.kinds:
            return False
        if any(self._raw_readings(track, f"{word} thing").max() < 0 for word in said if word in COLORS):
            return False
        if any(self._shows_apart(sighting.view, track, words) for sighting in track.sightings):
            return True
        others = [kind for kind in self._grounder.vocabulary.kinds if kind != said[-1]]
        for sighting, kind in itertools.product(track.sightings, others):  # in this order, each view is embedded once
            self._view_readings(sighting.view, kind)
        clear = (kind for kind in others if expit(self.odds(track, kind)) > MIN_EXPLAINED_SCORE)
        return all(is_misshapen(track, kind) for kind in clear)

    def _shows_apart(self, view: View, track: Track, words: str) -> bool:
        """Whether a view showed a part of the track as a segment of its own, which clearly fitted the words."""
        return any(
            odds > MIN_PART_ODDS and view.clouds[label].share_near(track.cloud, SAME_SURFACE_DISTANCE) > MIN_PART_SHARE
            for label, odds in self._view_readings(view, words).items()
        )

    def unsegmented_novelty(self, views: Iterable[View]) -> float:
        """Return the lowest novelty of the views' foregrounds, or 0 if any view has a segmented object."""
        return min((self._novelty(view).get(0, 0.0) for view in views), default=0.0)

    def _novelty(self, view: View) -> dict[int, float]:
        """Return the novelty of each segment by its number. In a view with no segments, 0 stands for the foreground."""
        if view not in self._novelty_cache:
            numbers, masks = (list(view.clouds), view.masks) if view.clouds else ([0], view.foreground[None])
            values = np.zeros(len(masks))
            if hasattr(self._grounder, "novelty") and (view.clouds or masks.sum() >= MIN_UNSEGMENTED_PIXELS):
                values = _validated_scores(
                    self._grounder.novelty(view.frame, masks), masks, "The grounder's novelty", "number"
                )
            self._novelty_cache[view] = dict(zip(numbers, np.minimum(values, 1).tolist(), strict=True))
        return self._novelty_cache[view]

    def _match_readings(self, track: Track, words: str, base: float) -> Array:
        """Return `Match.readings`, with what earlier orders saw of an object that has not changed."""
        return with_earlier_pictures(track, words, lambda t: self._own_readings(t, words, base), mean_over_sightings)

    def _own_readings(self, track: Track, words: str, base: float) -> Array:
        """Return each sighting's log-odds. With the embedded grounder, a wrong shape gets at most even odds."""
        if not self.mapped:
            readings = self._body_readings(track, words)
            return np.minimum(readings, 0.0) if readings.max() > 0 and is_misshapen(track, words) else readings
        if self.recogniser is None:
            return np.full(len(track.sightings), self._maps["score"].odds(*self.score_reading(track, words)))
        return np.full(len(track.sightings), self.recogniser.odds(track, words, base))

    def _body_readings(self, track: Track, words: str) -> Array:
        """Return the readings of an object's body. A covered object can be ruled out by colour, but not by shape."""
        readings, colors = self._raw_readings(track, words), [word for word in words.split() if word in COLORS]
        if not (track.covered and len(colors) == 1):
            return readings
        least = logit(MIN_COVERED_SHAPE_CHANCE * expit(self._raw_readings(track, f"{colors[0]} thing")))
        covered = [sighting in track.covered for sighting in track.sightings]
        return np.where(covered, np.maximum(readings, least), readings)

    def _raw_readings(self, track: Track, words: str) -> Array:
        """Return the grounder's log-odds for each sighting of the object."""
        return np.array([self._view_readings(sighting.view, words)[sighting.label] for sighting in track.sightings])

    def _view_readings(self, view: View, words: str) -> dict[int, float]:
        """Return the grounder's log-odds for each segment of the view, by its number."""
        if (view, words) not in self._reading_cache:
            odds = self._ask_grounder(view.frame, view.masks, words, list(self._novelty(view).values()))
            self._reading_cache[view, words] = dict(zip(view.clouds, odds, strict=True))
        return self._reading_cache[view, words]

    def _label_reading(self, sighting: Sighting, color: str) -> tuple[int, float]:
        """Return the pixel count of the label in a sighting (0 for none), and the log-odds that it has this colour."""
        if (sighting, color) not in self._label_cache:
            view, patch, found = sighting.view, printed_labels.print_on(sighting), (0, 0.0)
            pixels = standard_pixels(int(patch.sum()), view.frame)
            if pixels >= CERTAIN_LABEL_PIXELS or (
                pixels >= MIN_LABEL_PIXELS and self._view_readings(view, "label")[sighting.label] > MIN_LABEL_ODDS
            ):
                mask = view.labels[None] == sighting.label
                novelty = [self._novelty(view)[sighting.label]]
                odds = self._ask_grounder(printed_labels.swatch(sighting, patch), mask, f"{color} thing", novelty)
                found = (pixels, float(odds[0]))
            self._label_cache[sighting, color] = found
        return self._label_cache[sighting, color]

    def _ask_grounder(self, frame: Frame, masks: Array, words: str, novelty: list[float]) -> Array:
        """Call the grounder, and return log-odds for each mask that are limited by the mask's novelty."""
        scores = _validated_scores(self._grounder(frame, masks, words), masks, "The grounder", "probability")
        return logit(np.clip(clipped_by_novelty(scores, np.array(novelty)), SCORE_CLIP, 1 - SCORE_CLIP))


def names_anything(words: str) -> bool:
    """Whether the words, such as "thing", fit every object, so that no grounder is needed."""
    return set(words.split()) <= {*ANY_KIND}


def _odds_of_being_an_object(track: Track, space: Space) -> float:
    """Return the log-odds that a track is an object, rather than a speck of noise or a sliver left by a lifted one."""
    cloud = track.cloud
    size = max(cloud.diameter, cloud.top - cloud.bottom) / space.profile.smallest_object
    odds = SIZE_ODDS * np.log(max(min(size / MIN_SEEN_SIZE, len(cloud.points) / MIN_SEEN_POINTS), 1e-3))
    return float(np.clip(odds, logit(SCORE_CLIP), -logit(SCORE_CLIP)))


def _sigmas_above_half_full(density: float, error: float) -> float:
    """Return by how many standard errors a measured density exceeds `HALF_FULL_DENSITY`.

    The scale's `error` adds to the density, and the volume's error multiplies it. Real densities lie within a few times
    `HALF_FULL_DENSITY`, so even an extreme reading from a much noisier scale says little. A normal prior of that width,
    centred on the threshold, shrinks the result accordingly.
    """
    ratio = max(density, 1.0) / HALF_FULL_DENSITY
    between = HALF_FULL_DENSITY * exprel(np.log(ratio))  # the logarithmic mean of the two densities
    shrinkage = HALF_FULL_DENSITY / np.hypot(HALF_FULL_DENSITY, error)
    return float(shrinkage * (density - HALF_FULL_DENSITY) / np.hypot(error, VOLUME_ERROR * between))


def check_words(grounder: Grounder, query: Query) -> None:
    """Raise `InputError` if the grounder says that it does not understand the query."""
    if hasattr(grounder, "check"):
        for words in (query.body, *(exception.body for exception in query.excluded)):
            if not names_anything(words):
                grounder.check(words)
        if query.label:
            grounder.check(f"{query.label} label")


def _validated_scores(returned: object, masks: Array, who: str, what: str) -> Array:
    """Return what a grounder `returned` as an array, or raise `InputError` unless each mask has a value in [0, 1]."""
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
    """Whether an object is unfamiliar to the grounder that made the matches, although the camera works."""
    return any(match.novelty > MAX_TRUSTED_NOVELTY for match in matches) and not camera_failed(view.frame.rgb)
