"""Reads objects with a grounder that embeds pictures. It embeds each sighting once, and only while there is doubt."""

from collections.abc import Iterator
from typing import Protocol, runtime_checkable

import numpy as np
from scipy.special import logit

from surehand.perception.belief.tracks import Sighting, Track
from surehand.perception.grounding.identity import SUREST_ODDS, IdentityMap, Reading, score_cues
from surehand.perception.grounding.portrait import Portrait, worth
from surehand.robot.frame import Frame
from surehand.robot.poses import Array

RULED_OUT = -4.7  # log-odds below which further pictures of an object are not worth their processor time
WORTH_READING = 0.4  # a sighting must add this share to the worth of those that were read before it
SUREST = 1e-4  # no single reading counts as nearer than this to 0 or 1


@runtime_checkable
class Embedder(Protocol):
    def embed(self, frame: Frame, masks: Array) -> Array:
        """(N, D) unit vectors for masks (N, H, W)."""

    def score(self, embeddings: Array, words: str) -> Array:
        """(N,) probabilities that each of the embeddings (N, D) fits the words."""


class Recogniser:
    """Forks of an episode share it, so no answer depends on what it happens to have embedded already."""

    def __init__(self, grounder: Embedder, maps: dict[str, IdentityMap]) -> None:
        self._grounder, self._maps = grounder, maps
        self._embeddings: dict[tuple[int, Sighting], Array] = {}

    def odds(self, track: Track, words: str, base: float) -> float:
        """The log-odds, by the grounder's identity map, that an object fits the words."""
        odds = 0.0
        for portrait in self.portraits(track, words, base):
            odds = self._odds_of(portrait, words)
            if odds >= RULED_OUT and hasattr(reader := self._reader(words), "nearest_rivals"):
                # An object is one part only. It loses as much as another taught part explains it better.
                rivals = [self._odds_of(portrait, name) for name in reader.nearest_rivals(portrait, words)]
                odds = max(odds - max([0.0, *(rival - max(odds, 0.0) for rival in rivals)]), -SUREST_ODDS)
            if odds < RULED_OUT:
                break
        return odds

    def _odds_of(self, portrait: Portrait, words: str) -> float:
        return max(self._maps[each.kind].odds(each, portrait.clarity) for each in self.read(portrait, words))

    def portraits(self, track: Track, words: str, base: float) -> Iterator[Portrait]:
        """From the first sighting alone, and then with each later one that adds enough."""
        read: list[Sighting] = []
        for sighting in track.sightings:
            if worth(sighting) >= WORTH_READING * sum(map(worth, read)):
                read.append(sighting)
                yield Portrait(
                    tuple(read), np.array([self._embedding(each, words) for each in read]), track.cloud, base
                )

    def read(self, portrait: Portrait, words: str) -> list[Reading]:
        """The object fits the words if it bears out any one of the readings."""
        if hasattr(reader := self._reader(words), "read"):
            return list(reader.read(portrait, words))
        return [Reading("score", score_cues(self._score(portrait.embedding, words)))]

    def first_impression(self, track: Track, words: str) -> float:
        """The grounder's own log-odds from the first sighting, which every question about an object reads."""
        return self._score(self._embedding(track.sightings[0], words), words)

    def _score(self, embedding: Array, words: str) -> float:
        return float(logit(np.clip(self._grounder.score(embedding[None], words)[0], SUREST, 1 - SUREST)))

    def _reader(self, words: str) -> Embedder:
        """A grounder with taught parts leaves all other words to its base."""
        return self._grounder.reader_of(words) if hasattr(self._grounder, "reader_of") else self._grounder

    def _embedding(self, sighting: Sighting, words: str) -> Array:
        reader = self._reader(words)
        if (key := (id(reader), sighting)) not in self._embeddings:
            mask = sighting.view.labels[None] == sighting.label
            self._embeddings[key] = np.asarray(reader.embed(sighting.view.frame, mask), np.float32)[0]
        return self._embeddings[key]
