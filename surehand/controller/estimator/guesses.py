"""The robot's best guesses at the target, for the person who takes over."""

from dataclasses import dataclass, field, replace

from surehand.perception.belief.tracks import Track
from surehand.perception.grounding.portrait import picture_of
from surehand.robot.operator import in_words
from surehand.robot.poses import Array
from surehand.skills.situation import Situation

MOST, LEAST_CHANCE = 3, 0.03


@dataclass(frozen=True, eq=False)
class Guess:
    object: int
    probability: float
    """That it is the object meant, going by the objects seen so far."""
    position: tuple[float, float, float]
    """Its centre in the base frame."""
    _track: Track = field(repr=False)

    @property
    def picture(self) -> Array:
        """(H, W, 3) uint8, upright, with its surroundings faded."""
        return picture_of(self._track)

    def describe(self) -> str:
        return f"object {self.object} ({self.probability:.2f}), {in_words(self.position)}"


def guesses_in(situation: Situation) -> tuple[Guess, ...]:
    """The likeliest first. Each keeps a copy of its track, which later views do not change."""
    likely = sorted(situation.chances.items(), key=lambda pair: -pair[1])[:MOST]
    return tuple(_guess(match.track, p) for match, p in likely if p >= LEAST_CHANCE and not match.novelty)


def _guess(track: Track, probability: float) -> Guess:
    x, y, z = track.cloud.center.round(3).tolist()
    return Guess(track.id, probability, (x, y, z), replace(track, sightings=list(track.sightings)))
