"""The simulator's ground truth, and the verdict on an episode. The controller never sees either."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from surehand.instruction import ANY_KIND, SYNONYMS, Query, parse
from surehand.robot.operator import Question
from surehand.robot.poses import transform
from surehand.robot.profile import Profile
from surehand.sim_envs.scenes.scene import UNNAMED_KIND, Placed, Scene
from surehand.sim_envs.scenes.shapes import COLORS, KINDS
from surehand.sim_envs.world import Body

MAX_REST_SPEED = 0.03  # metres per second
OFF_TABLE_HEIGHT = -0.02  # metres; an object whose centre is lower has fallen off the table
MAX_POINTING_DISTANCE = 0.025  # metres; a point in a question refers to an object that is this close


@dataclass(frozen=True)
class Verdict:
    """The simulator's judgement of an episode. A robot that gives up is neither a success nor wrong."""

    success: bool
    """True if nothing is wrong, and either the right objects rest in the bin or the claim `absent` was true."""
    wrong: bool
    """True if a wrong object is in the bin, the claim `absent` or `done` was false, or an object left the table."""
    delivered: tuple[str, ...]
    """The names of the objects in the bin."""
    judged: bool = True
    """False if the verdict depends on words that the simulator does not know. `success` and `wrong` are then false."""


@dataclass(frozen=True, eq=False)
class Truth:
    """The true state of the simulated world at one moment."""

    scene: Scene
    profile: Profile
    bodies: list[Body]
    """One body for each of the scene's objects, in the same order."""

    @property
    def at_rest(self) -> bool:
        return all(body.speed < MAX_REST_SPEED / 3 for body in self.bodies)

    def placed(self) -> list[Placed]:
        return [Placed(item, body.T_base_object) for item, body in zip(self.scene.objects, self.bodies, strict=True)]

    def judge(self, outcome: str, queries: Sequence[Query]) -> Verdict:
        """Judge the `outcome` that the controller claims for the steps `queries`.

        A claim of `absent` applies to the first step that was not delivered.
        """
        bin_, delivered, resting, fallen = self.profile.bin, [], True, False
        for item, body in zip(self.scene.objects, self.bodies, strict=True):
            center = transform(body.T_base_object, np.array([0, 0, item.extents[2] / 2]))
            fallen |= bool(center[2] < OFF_TABLE_HEIGHT)
            over_bin = np.all((center[:2] > bin_.low[:2]) & (center[:2] < bin_.high[:2]))
            if over_bin and center[2] > OFF_TABLE_HEIGHT and not body.touched:
                delivered.append(item.name)
                resting &= body.speed < MAX_REST_SPEED
        unclaimed, owed = set(delivered), None
        for query in queries:
            answers = self.scene.answers(query) - (set(delivered) - unclaimed)
            if not answers & unclaimed:
                owed = answers
                if not (fallen or self.knows(query)) and (unclaimed or outcome == "absent"):
                    return Verdict(False, False, tuple(delivered), judged=False)
                break
            unclaimed.remove(min(answers & unclaimed))
        false_claim = (outcome == "done" and owed is not None) or (outcome == "absent" and owed != set())
        wrong = fallen or false_claim or bool(unclaimed)
        return Verdict(not wrong and resting and outcome in ("done", "absent"), wrong, tuple(delivered))

    def knows(self, query: Query) -> bool:
        """Whether the simulator can tell which objects, if any, the words refer to."""
        scene = self.scene
        if scene.answers(query) or (scene.answer == () and query == parse(scene.instruction)[0]):
            return True
        # No object fits. That proves the target absent only if every object could be described in words of this kind.
        if any(item.mesh and (item.names or item.kind == UNNAMED_KIND) for item in scene.objects):
            return False
        words = {SYNONYMS.get(word, word) for word in query.body.split()} | ({query.label} - {None})
        colors = COLORS if all(item.color for item in scene.objects) else ()
        return words <= {*colors, *KINDS, *ANY_KIND, *(item.kind for item in scene.objects)}

    def meant(self, question: Question) -> int | None:
        """The simulated operator's answer: the number of the candidate that is the target, or None.

        The operator answers only if several objects really fit the words, or if the robot says that it is unsure.
        """
        fitting = [placed for placed in self.placed() if placed.item.fits(question.query)]
        for placed in fitting if len(fitting) > 1 or question.unsure else ():
            gaps = {number: float(placed.distance(np.array(point))) for number, point in question.candidates.items()}
            nearest = min(gaps, key=gaps.__getitem__)
            if placed.item.name in self.scene.answers(question.query) and gaps[nearest] < MAX_POINTING_DISTANCE:
                return nearest
        return None
