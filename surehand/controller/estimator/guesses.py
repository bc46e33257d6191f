"""The objects most likely to be the target, for the person who takes over when the robot gives up."""

from dataclasses import dataclass, field, replace

from surehand.perception.belief.tracks import Track
from surehand.perception.grounding.portrait import picture_of
from surehand.robot.operator import in_words
from surehand.robot.poses import Array
from surehand.skills.situation import Situation

MAX_GUESSES, MIN_PROBABILITY = 3, 0.03


@dataclass(frozen=True, eq=False)
class Guess:
    object: int
    probability: float
    """The probability that this object is the target, judged from the objects seen so far."""
    position: tuple[float, float, float]
    """The object's centre in the base frame, in metres."""
    _track: Track = field(repr=False)

    @property
    def picture(self) -> Array:
        """An upright (H, W, 3) uint8 picture of the object, with its surroundings faded."""
        return picture_of(self._track)

    def describe(self) -> str:
        return f"object {self.object} ({self.probability:.2f}), {in_words(self.position)}"


def guesses_in(situation: Situation) -> tuple[Guess, ...]:
    """Return the guesses, most likely first. Each keeps a copy of its track, so later views do not change it."""
    likely = sorted(situation.chances.items(), key=lambda pair: -pair[1])[:MAX_GUESSES]
    return tuple(_guess(match.track, p) for match, p in likely if p >= MIN_PROBABILITY and not match.novelty)


def _guess(track: Track, probability: float) -> Guess:
    x, y, z = track.cloud.center.round(3).tolist()
    return Guess(track.id, probability, (x, y, z), replace(track, sightings=list(track.sightings)))
