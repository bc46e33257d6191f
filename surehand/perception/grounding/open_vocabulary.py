"""Grounds any words through any OpenCLIP model, with that model's own preprocessing and tokenizer."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from scipy.special import logsumexp, softmax

from surehand.errors import InputError
from surehand.forking import SharedOnFork
from surehand.perception.grounding import captions
from surehand.perception.grounding.base import checked_masks
from surehand.perception.grounding.captions import Thing
from surehand.perception.grounding.cutout import on_table
from surehand.perception.grounding.encoder import Encoder
from surehand.perception.grounding.exposure import brightened
from surehand.perception.grounding.identity import Reading, cohort_of, score_cues
from surehand.perception.grounding.novelty import camera_failed
from surehand.perception.grounding.portrait import Portrait
from surehand.robot.frame import Frame
from surehand.robot.poses import Array, unit

PRETRAINED = "hf-hub:timm/ViT-B-16-SigLIP"  # docs/models.md says why
WIDEST_MARGIN = 16.0  # logits; a wider lead over the rivals, or lag behind them, tells nothing more
KINSHIP = 40.0  # how sharply an unlisted name takes its size from the everyday things with the most similar captions
ODD_SIZE = 0.1  # the chance that a thing is not of the size that its name suggests
MEASURING = 0.15  # one sigma of the logarithm of a measured length
UNFAMILIAR_NAME = 0.2  # cosine distance from the nearest everyday name at which a name counts as wholly unfamiliar
LEAST_COLOR_FIT = 0.01


@dataclass(frozen=True, eq=False)
class _Field:
    """A `Contest` as arrays, with a row for each thing. The first row is the phrase itself."""

    texts: Array
    sizes: Array
    fitting: Array
    rivals: Array
    size_weights: Array
    """The share of each everyday thing in the phrase's expected size."""
    familiar: float
    """0 for an everyday name, and down to -1 for one unlike them all. A model's "no" to a rare name says little."""
    attraction: float
    """As `attraction_of`, for the stored cohort; 0 without one."""
    colors: Array
    """(C, D) the phrase in its own colour and then in the others; no rows if it names none."""


class OpenClipGrounder(SharedOnFork):
    """A region's probability is the softmax mass of the words against rival captions, so all may be low at once.

    `model` is a checkpoint folder, `hf-hub:ORG/REPO`, `NAME:TAG` or `NAME:FILE`. `others` names things in your cell
    that the model should tell the target from, such as "box of tea". `device` is torch's.
    """

    def __init__(self, model: str | Path = PRETRAINED, *, others: Sequence[str] = (), device: str = "cpu") -> None:
        if isinstance(others, str) or not all(isinstance(name, str) and name.strip() for name in others):
            raise InputError(f"others must be a list of names, such as ['box of tea'], not {others!r}.")
        self.name, self.others, self.encoder = str(model), tuple(others), Encoder(model, device)
        self.map_key = self.encoder.digest
        """Its identity maps hold whatever the `others`."""
        self._cohort = cohort_of(self)
        self._fields: dict[str, _Field] = {}

    @property
    def digest(self) -> str:
        """A hash of the model and of the rival captions."""
        rivals = [*(thing.name for thing in captions.everyday_things()), *captions.PROMPTS, *self.others]
        return hashlib.sha256(f"{self.encoder.digest}{rivals}".encode()).hexdigest()

    def check(self, words: str) -> None:
        """Also encodes the captions, so that those seconds pass before the robot moves."""
        if self.encoder.drops_the_end_of(captions.PROMPTS[0].format(words)):
            raise InputError(f"{words!r} is too long for {self.name}, which would drop its end. Use fewer words.")
        self._field(words)
        self._field("cover")

    def __call__(self, frame: Frame, masks: Array, words: str) -> Array:
        self.check(words)
        return self.score(self.embed(frame, masks), words) if len(masks) else np.zeros(0)

    def novelty(self, frame: Frame, masks: Array) -> Array:
        return np.full(len(masks), float(camera_failed(frame.rgb)))

    def embed(self, frame: Frame, masks: Array) -> Array:
        frame = brightened(frame)
        return self.encoder.pictures([on_table(frame, mask) for mask in checked_masks(frame, masks)])

    def score(self, embeddings: Array, words: str) -> Array:
        field = self._field(words)
        if not len(field.texts):
            return softmax(self._logits(embeddings, field.colors), axis=1)[:, 0]
        weighed = field.fitting | field.rivals
        shares = softmax(self._logits(embeddings, field.texts[weighed]), axis=1)[:, field.fitting[weighed]]
        return np.minimum(shares.sum(axis=1), 1) * self._color_fit(embeddings, field)

    def read(self, portrait: Portrait, words: str) -> list[Reading]:
        field, embedding = self._field(words), portrait.embedding[None]
        if not len(field.texts):  # only a colour was named
            colors = self._logits(embedding, field.colors)[0]
            return [Reading("score", score_cues(float(colors[0] - logsumexp(colors[1:]))))]
        logits, sizes = self._logits(embedding, field.texts), _size_fits(field.sizes, portrait)
        sizes[0] = logsumexp(_size_fits(_everyday_sizes(), portrait), b=field.size_weights)
        sizes = np.logaddexp(sizes + np.log1p(-ODD_SIZE), np.log(ODD_SIZE))

        margin, whole = float(_margins(logits + sizes, field.fitting, field.rivals)[0]), portrait.whole - 1
        cues = {
            "margin": margin,
            "familiar": field.familiar,
            "margin*familiar": margin * field.familiar,
            "whole": whole,
            "margin*whole": margin * whole,
            "attraction": field.attraction,
            "recognised": float(logits[0, field.rivals].max() - logits[0].mean()),
        }
        return [Reading("words", cues, float(self._color_fit(embedding, field)[0]))]

    def attraction_of(self, words: str, cohort: Array) -> float:
        """The margin that a fifth of assorted objects reach for these words. Some names draw every plain thing."""
        field = self._field(words)
        return self._attraction(cohort, field.texts, field.fitting, field.rivals)

    def _attraction(self, cohort: Array | None, texts: Array, fitting: Array, rivals: Array) -> float:
        if cohort is None or not len(texts):
            return 0.0
        return float(np.quantile(_margins(self._logits(cohort, texts), fitting, rivals), 0.8))

    def _color_fit(self, embeddings: Array, field: _Field) -> Array:
        """(N,): 1 where no other colour suits the phrase better, and less by as much as one does."""
        if not len(field.colors):
            return np.ones(len(embeddings))
        logits = self._logits(embeddings, field.colors)
        return np.maximum(np.exp(logits[:, 0] - logits.max(axis=1)), LEAST_COLOR_FIT)

    def _logits(self, embeddings: Array, texts: Array) -> Array:
        return self.encoder.scale * (embeddings @ texts.T).astype(float)

    def _field(self, words: str) -> _Field:
        if words not in self._fields:
            contest = captions.contest(words, self.others)
            groups = (contest.fitting, contest.broader, contest.siblings, contest.strangers)
            things, group = [thing for each in groups for thing in each], np.repeat(range(4), [*map(len, groups)])
            texts = self._texts([thing.name for thing in things])
            everyday = self._texts([thing.name for thing in captions.everyday_things()])
            kinship = everyday @ texts[0] if things else np.ones(len(everyday))
            self._fields[words] = _Field(
                texts,
                np.array([thing.size for thing in things]),
                fitting=group == 0,
                rivals=group >= 2,
                size_weights=_size_weights(kinship, (*contest.fitting, *contest.broader)),
                familiar=max(-1.0, (float(kinship.max()) - 1) / UNFAMILIAR_NAME),
                attraction=self._attraction(self._cohort, texts, group == 0, group >= 2),
                colors=self._texts(contest.colored),
            )
        return self._fields[words]

    def _texts(self, names: Sequence[str]) -> Array:
        """(N, D): each name's embedding, averaged over the prompts."""
        if not names:
            return np.empty((0, 0), np.float32)
        each = self.encoder.captions([prompt.format(name) for prompt in captions.PROMPTS for name in names])
        return unit(each.reshape(len(captions.PROMPTS), len(names), -1).sum(axis=0))


def _margins(logits: Array, fitting: Array, rivals: Array) -> Array:
    """(N,) the log-odds of the fitting things against their rivals, from logits (N, things)."""
    leads = np.logaddexp.reduce(logits[:, fitting], axis=1) - np.logaddexp.reduce(logits[:, rivals], axis=1)
    return leads.clip(-WIDEST_MARGIN, WIDEST_MARGIN)


def _size_weights(kinship: Array, listed: Sequence[Thing]) -> Array:
    """`kinship` holds the similarity of the phrase's caption to each everyday thing's."""
    known = np.array([thing in listed for thing in captions.everyday_things()], float)
    return known / known.sum() if known.any() else softmax(KINSHIP * kinship)


@cache
def _everyday_sizes() -> Array:
    return np.array([thing.size for thing in captions.everyday_things()])


def _size_fits(sizes: Array, portrait: Portrait) -> Array:
    """(N,) log-likelihood ratios of the measured length and width: for each of `sizes` (N, 3) against any thing."""
    sizes = np.vstack([sizes, Thing("any").size])
    spread = np.hypot(sizes[:, 2:], MEASURING)
    errors = (np.log(portrait.size[:2]) - sizes[:, :2]) / spread
    errors = np.where(errors < 0, errors * portrait.whole**2, errors)  # a thing that is partly hidden may be larger
    fits = -(errors**2).sum(axis=1) / 2 - portrait.whole**2 * np.log(spread[:, 0])
    return fits[:-1] - fits[-1]
