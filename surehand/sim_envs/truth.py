"""What really happened, as only the simulator knows it."""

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

AT_REST = 0.03  # metres a second
OFF_TABLE = -0.02  # a centre below this height has left the table
POINTING = 0.025  # metres within which a point in a question refers to an object


@dataclass(frozen=True)
class Verdict:
    success: bool
    """The right objects rest in the bin, or `absent` was true; and nothing is wrong."""
    wrong: bool
    """Another object is in the bin, `absent` or `done` was false, or something left the table."""
    delivered: tuple[str, ...]
    """The names of the objects in the bin."""
    judged: bool = True
    """False if the outcome turns on words that the simulator does not know. It is then neither a success nor wrong."""


@dataclass(frozen=True, eq=False)
class Truth:
    """The world at one moment."""

    scene: Scene
    profile: Profile
    bodies: list[Body]
    """In the order of the scene's objects."""

    @property
    def at_rest(self) -> bool:
        return all(body.speed < AT_REST / 3 for body in self.bodies)

    def placed(self) -> list[Placed]:
        return [Placed(item, body.T_base_object) for item, body in zip(self.scene.objects, self.bodies, strict=True)]

    def judge(self, outcome: str, queries: Sequence[Query]) -> Verdict:
        """Score an outcome that is claimed for these steps. `absent` is claimed of the first step not delivered."""
        bin_, delivered, resting, fallen = self.profile.bin, [], True, False
        for item, body in zip(self.scene.objects, self.bodies, strict=True):
            center = transform(body.T_base_object, np.array([0, 0, item.extents[2] / 2]))
            fallen |= bool(center[2] < OFF_TABLE)
            over_bin = np.all((center[:2] > bin_.low[:2]) & (center[:2] < bin_.high[:2]))
            if over_bin and center[2] > OFF_TABLE and not body.touched:
                delivered.append(item.name)
                resting &= body.speed < AT_REST
        strays, owed = set(delivered), None
        for query in queries:
            answers = self.scene.answers(query) - (set(delivered) - strays)
            if not answers & strays:
                owed = answers
                if not (fallen or self.knows(query)) and (strays or outcome == "absent"):
                    return Verdict(False, False, tuple(delivered), judged=False)
                break
            strays.remove(min(answers & strays))
        false_claim = (outcome == "done" and owed is not None) or (outcome == "absent" and owed != set())
        wrong = fallen or false_claim or bool(strays)
        return Verdict(not wrong and resting and outcome in ("done", "absent"), wrong, tuple(delivered))

    def knows(self, query: Query) -> bool:
        """Whether the simulator can tell which objects, if any, the words mean."""
        scene = self.scene
        if scene.answers(query) or (scene.answer == () and query == parse(scene.instruction)[0]):
            return True
        # Nothing fits. That shows the target to be absent only if these words could have described each object.
        if any(item.mesh and (item.names or item.kind == UNNAMED_KIND) for item in scene.objects):
            return False
        words = {SYNONYMS.get(word, word) for word in query.body.split()} | ({query.label} - {None})
        colors = COLORS if all(item.color for item in scene.objects) else ()
        return words <= {*colors, *KINDS, *ANY_KIND, *(item.kind for item in scene.objects)}

    def meant(self, question: Question) -> int | None:
        """The candidate that was meant, if another object truly fits the words too or the robot says it is unsure."""
        fitting = [placed for placed in self.placed() if placed.item.fits(question.query)]
        for placed in fitting if len(fitting) > 1 or question.unsure else ():
            gaps = {number: float(placed.distance(np.array(point))) for number, point in question.candidates.items()}
            nearest = min(gaps, key=gaps.__getitem__)
            if placed.item.name in self.scene.answers(question.query) and gaps[nearest] < POINTING:
                return nearest
        return None
