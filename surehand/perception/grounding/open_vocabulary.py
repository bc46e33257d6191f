"""A grounder for any words, built on any OpenCLIP model with that model's own preprocessing and tokenizer."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from scipy.special import logsumexp, softmax

from surehand.errors import InputError
from surehand.forking import SharedOnFork
from surehand.perception.belief.tracks import Sighting
from surehand.perception.grounding import captions
from surehand.perception.grounding.base import checked_masks
from surehand.perception.grounding.captions import Thing
from surehand.perception.grounding.cutout import both_ways_up, on_table
from surehand.perception.grounding.encoder import Encoder
from surehand.perception.grounding.exposure import brightened
from surehand.perception.grounding.identity import Reading, cohort_of, score_cues
from surehand.perception.grounding.novelty import camera_failed
from surehand.perception.grounding.portrait import Portrait, direction_of, shows_lying_box, worth
from surehand.robot.frame import Frame
from surehand.robot.poses import Array, unit

PRETRAINED = "hf-hub:timm/ViT-B-16-SigLIP"  # the default model for real scenes; see docs/models.md
MAX_MARGIN = 16.0  # logits; a larger lead over the rivals, or lag behind them, adds no information
# An unlisted name takes its expected size from everyday things, weighted by a softmax of caption similarity times this.
SIZE_SOFTMAX_SCALE = 40.0
ODD_SIZE_PROBABILITY = 0.1  # the probability that an object is not of the size that its name suggests
SIZE_MEASUREMENT_SIGMA = 0.15  # the standard deviation of the logarithm of a measured length
UNFAMILIAR_NAME_DISTANCE = 0.2  # a name is entirely unfamiliar at this cosine distance from the nearest everyday name
MIN_COLOR_FIT = 0.01
MIN_MARGIN_TO_TURN = -7.0  # an object with a lower margin is something else, whichever way up its print is
MIN_GAIN_TO_TURN_AGAIN = 1.8  # a later sighting is turned too only if it shows the top this many times as well


@dataclass(frozen=True, eq=False)
class _Candidates:
    """A `Contest` as arrays, with one row for each thing. The first row is the phrase itself."""

    texts: Array
    priors: Array
    """The log of each thing's prior weight. It is below 0 for the packages that the phrase may stand for."""
    sizes: Array
    fitting: Array
    rivals: Array
    labelled: bool
    """Whether the phrase may name packaged goods, whose label tells what they are."""
    size_weights: Array
    """The weight of each everyday thing in the phrase's expected size."""
    familiar: float
    """0 for an everyday name, down to -1 for a name unlike any. A low score for a rare name is weak evidence."""
    colors: Array
    """(C, D) embeddings of the phrase with its own colour, then with each other colour. Empty if it names none."""
    attraction: float = 0.0
    """`attraction_of` the phrase for the stored cohort; 0 if there is no cohort."""


class OpenClipGrounder(SharedOnFork):
    """Scores a region by the softmax mass of the words against rival captions, so every region can score low.

    `model` is a checkpoint folder, `hf-hub:ORG/REPO`, `NAME:TAG` or `NAME:FILE`. `others` names things in your cell
    that the model should tell apart from the target, such as "box of tea". `device` is a torch device. By default the
    model runs on a GPU if there is one.
    """

    def __init__(
        self, model: str | Path = PRETRAINED, *, others: Sequence[str] = (), device: str | None = None
    ) -> None:
        if isinstance(others, str) or not all(isinstance(name, str) and name.strip() for name in others):
            raise InputError(f"others must be a list of names, such as ['box of tea'], not {others!r}.")
        self.name, self.others, self.encoder = str(model), tuple(others), Encoder(model, device)
        self.map_key = self.encoder.digest
        """The key of the identity maps. Unlike `digest`, it does not depend on `others`."""
        self._cohort = cohort_of(self)
        self._candidates_by_words: dict[str, _Candidates] = {}

    @property
    def digest(self) -> str:
        """A hash of the model and of the rival captions."""
        rivals = [*(thing.name for thing in captions.everyday_things()), *captions.PROMPTS, *self.others]
        return hashlib.sha256(f"{self.encoder.digest}{rivals}".encode()).hexdigest()

    def check(self, words: str) -> None:
        """Raise `InputError` for unusable words. Also encode the captions, which is slow, before the robot moves."""
        if self.encoder.drops_the_end_of(captions.PROMPTS[0].format(words)):
            raise InputError(f"{words!r} is too long for {self.name}, which would drop its end. Use fewer words.")
        self._candidates(words)
        self._candidates("cover")

    def __call__(self, frame: Frame, masks: Array, words: str) -> Array:
        self.check(words)
        return self.score(self.embed(frame, masks), words) if len(masks) else np.zeros(0)

    def novelty(self, frame: Frame, masks: Array) -> Array:
        return np.full(len(masks), float(camera_failed(frame.rgb)))

    def embed(self, frame: Frame, masks: Array) -> Array:
        frame = brightened(frame)
        return self.encoder.pictures([on_table(frame, mask) for mask in checked_masks(frame, masks)])

    def score(self, embeddings: Array, words: str) -> Array:
        candidates = self._candidates(words)
        if not len(candidates.texts):
            return softmax(self._logits(embeddings, candidates.colors), axis=1)[:, 0]
        weighed = candidates.fitting | candidates.rivals
        logits = self._logits(embeddings, candidates.texts) + candidates.priors
        shares = softmax(logits[:, weighed], axis=1)[:, candidates.fitting[weighed]]
        return np.minimum(shares.sum(axis=1), 1) * self._color_fit(embeddings, candidates)

    def read(self, portrait: Portrait, words: str) -> list[Reading]:
        """The cues, for the identity map, that the portrayed object fits the words."""
        candidates, embedding = self._candidates(words), portrait.embedding[None]
        if not len(candidates.texts):  # only a colour was named
            colors = self._logits(embedding, candidates.colors)[0]
            return [Reading("score", score_cues(float(colors[0] - logsumexp(colors[1:]))))]
        logits, sizes = self._logits(embedding, candidates.texts), _size_fits(candidates.sizes, portrait)
        sizes[0] = logsumexp(_size_fits(_everyday_sizes(), portrait), b=candidates.size_weights)
        sizes = np.logaddexp(sizes + np.log1p(-ODD_SIZE_PROBABILITY), np.log(ODD_SIZE_PROBABILITY))

        margin, whole = self._margin(portrait, candidates, sizes), portrait.visible_share - 1
        cues = {
            "margin": margin,
            "familiar": candidates.familiar,
            "margin*familiar": margin * candidates.familiar,
            "whole": whole,
            "margin*whole": margin * whole,
            "attraction": candidates.attraction,
            "recognised": float(logits[0, candidates.rivals].max() - logits[0].mean()),
        }
        return [Reading("words", cues, float(self._color_fit(embedding, candidates)[0]))]

    def _margin(self, portrait: Portrait, candidates: _Candidates, sizes: Array) -> float:
        """The log-odds of the words against their rivals, given each thing's log-likelihood for the measured size.

        The mean of the pictures is best for a shape. A label is on one side only, and the mean would dilute it. So for
        packaged goods the pictures' odds are averaged too, which lets one legible picture decide, and the higher margin
        counts.
        """
        pooled = float(self._margins(portrait.embedding[None], candidates, sizes)[0])
        if not candidates.labelled:
            return pooled
        each, weights = self._margins(portrait.embeddings, candidates, sizes), [*map(worth, portrait.sightings)]
        needed = 0.0
        for index, sighting in enumerate(portrait.sightings):
            legible = weights[index] * direction_of(sighting)[2] ** 2  # the top is foreshortened in a low view
            if legible > needed and each[index] > MIN_MARGIN_TO_TURN and shows_lying_box(sighting):
                needed = MIN_GAIN_TO_TURN_AGAIN * legible
                each[index] = max(each[index], *self._margins(_turned(sighting, self.encoder), candidates, sizes))
        return max(pooled, float(np.log(np.average(np.exp(each), weights=weights))))

    def _margins(self, embeddings: Array, candidates: _Candidates, sizes: Array | float = 0.0) -> Array:
        """(N,) the log-odds of the fitting things against their rivals."""
        logits = self._logits(embeddings, candidates.texts) + candidates.priors + sizes
        fitting, rivals = (np.logaddexp.reduce(logits[:, each], 1) for each in (candidates.fitting, candidates.rivals))
        return (fitting - rivals).clip(-MAX_MARGIN, MAX_MARGIN)

    def attraction_of(self, words: str, cohort: Array) -> float:
        """The margin that a fifth of the `cohort` reaches for these words.

        Some names score high on any plain object.
        """
        return self._attraction(cohort, self._candidates(words))

    def _attraction(self, cohort: Array | None, candidates: _Candidates) -> float:
        if cohort is None or not len(candidates.texts):
            return 0.0
        return float(np.quantile(self._margins(cohort, candidates), 0.8))

    def _color_fit(self, embeddings: Array, candidates: _Candidates) -> Array:
        """(N,) factors: 1 where the phrase's own colour fits best, otherwise its probability relative to the best."""
        if not len(candidates.colors):
            return np.ones(len(embeddings))
        logits = self._logits(embeddings, candidates.colors)
        return np.maximum(np.exp(logits[:, 0] - logits.max(axis=1)), MIN_COLOR_FIT)

    def _logits(self, embeddings: Array, texts: Array) -> Array:
        return self.encoder.scale * (embeddings @ texts.T).astype(float)

    def _candidates(self, words: str) -> _Candidates:
        if words not in self._candidates_by_words:
            found = self._candidates_of(captions.contest(words, self.others))
            self._candidates_by_words[words] = replace(found, attraction=self._attraction(self._cohort, found))
        return self._candidates_by_words[words]

    def _candidates_of(self, contest: captions.Contest) -> _Candidates:
        groups = (contest.fitting, contest.packaged, contest.broader, contest.siblings, contest.strangers)
        things, group = [thing for each in groups for thing in each], np.repeat(range(5), [*map(len, groups)])
        texts = self._texts([thing.name for thing in things])
        everyday = self._texts([thing.name for thing in captions.everyday_things()])
        similarities = everyday @ texts[0] if things else np.ones(len(everyday))
        nearest = np.max(texts[group == 1] @ everyday.T, initial=similarities.max()) if things else 1.0
        # The more the phrase resembles the names of packaged goods, the likelier it is to stand for a package.
        packed = softmax(SIZE_SOFTMAX_SCALE * similarities) @ [each.is_package for each in captions.everyday_things()]
        return _Candidates(
            texts,
            priors=np.where(group == 1, np.log(packed), 0.0),
            sizes=np.array([thing.size for thing in things]),
            fitting=group <= 1,
            rivals=group >= 3,
            labelled=any(thing.is_package for thing in (*contest.fitting[:1], *contest.packaged)),
            size_weights=_size_weights(similarities, (*contest.fitting, *contest.broader)),
            familiar=max(-1.0, (float(nearest) - 1) / UNFAMILIAR_NAME_DISTANCE),
            colors=self._texts(contest.colored),
        )

    def _texts(self, names: Sequence[str]) -> Array:
        """(N, D) the embedding of each name, averaged over the prompts."""
        if not names:
            return np.empty((0, 0), np.float32)
        each = self.encoder.captions([prompt.format(name) for prompt in captions.PROMPTS for name in names])
        return unit(each.reshape(len(captions.PROMPTS), len(names), -1).sum(axis=0))


@lru_cache(maxsize=32)
def _turned(sighting: Sighting, encoder: Encoder) -> Array:
    """(2, D) the embeddings of a sighting's pictures `both_ways_up`."""
    view = sighting.view
    return encoder.pictures(both_ways_up(brightened(view.frame), view.labels == sighting.label))


def _size_weights(similarities: Array, listed: Sequence[Thing]) -> Array:
    """The weight of each everyday thing in a phrase's expected size.

    The things `listed` for the phrase share the weight. If there are none, the weights follow the captions'
    `similarities` to the phrase.
    """
    known = np.array([thing in listed for thing in captions.everyday_things()], float)
    return known / known.sum() if known.any() else softmax(SIZE_SOFTMAX_SCALE * similarities)


@cache
def _everyday_sizes() -> Array:
    return np.array([thing.size for thing in captions.everyday_things()])


def _size_fits(sizes: Array, portrait: Portrait) -> Array:
    """(N,) log-likelihood ratios of the measured length and width: each of `sizes` (N, 3) against a generic object."""
    sizes = np.vstack([sizes, Thing("any").size])
    spread = np.hypot(sizes[:, 2:], SIZE_MEASUREMENT_SIGMA)
    errors = (np.log(portrait.size[:2]) - sizes[:, :2]) / spread
    # A partly hidden object may be larger than measured.
    errors = np.where(errors < 0, errors * portrait.visible_share**2, errors)
    fits = -(errors**2).sum(axis=1) / 2 - portrait.visible_share**2 * np.log(spread[:, 0])
    return fits[:-1] - fits[-1]
