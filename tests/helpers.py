"""Small scenes and episodes that tests share."""

import numpy as np

import surehand as sh
from surehand.controller.controller import episode_of
from surehand.perception.analysis.matching import Matcher
from surehand.perception.belief.belief import Belief
from surehand.perception.grounding.embedded import embedded_grounder
from surehand.robot.arm import arm_for
from surehand.skills.situation import add_frame

PROFILE = sh.load_profile()
ARM = arm_for(PROFILE)


def thing(name, words, position=None, **fields):
    color, kind = words.split()
    return sh.SceneObject(name=name, kind=kind, color=color, position=position, **fields)


def scene(*objects, words="red can", **fields):
    answer = "target" if any(item.name == "target" for item in objects) else None
    return sh.Scene(instruction=f"put the {words} in the bin", objects=objects, answer=answer, **fields)


WALL = thing("wall", "blue box", (0.46, 0.0), size=(0.03, 0.2, 0.2), mass=0.8)
PLAIN = scene(thing("target", "red can", (0.5, 0.1)), thing("other", "green box", (0.48, -0.12)))
HIDDEN = scene(WALL, thing("target", "red can", (0.56, 0.0), size=(0.045, 0.045, 0.055)))
MISSING = scene(WALL, thing("other", "green can", (0.56, 0.0), size=(0.045, 0.045, 0.055)))


def started(scene, seed=0, **settings):
    """A robot, and an episode on it that has taken its first frame."""
    robot = sh.sim(scene, seed)
    episode = episode_of(sh.Controller(robot, **settings), scene.instruction)
    episode.start()
    return robot, episode


def played(scene, seed=0, **settings):
    robot = sh.sim(scene, seed)
    result = sh.Controller(robot, **settings).run(robot.scene.instruction)
    return result, sh.score(robot, result)


def use(episode, tool, **arguments):
    """Run one tool alone, with no gate, contract or budget."""
    result = episode.setup.registry.call(tool, arguments, episode.robot, episode.situation)
    episode.observe()
    return result


def belief_of(frames, segmenter=None):
    """A belief that has seen these frames, with the embedded grounder."""
    belief, matcher = Belief(PROFILE), Matcher(embedded_grounder())
    for frame in frames:
        add_frame(belief, frame, ARM, matcher, segmenter)
    return belief


def track_at(episode, xy):
    return min(episode.belief.tracks.values(), key=lambda t: np.linalg.norm(t.cloud.center[:2] - xy))


def tools(result):
    return [call.tool for call in result.calls]


def position(robot, name):
    return next(p.T_base_object[:3, 3] for p in robot.truth().placed() if p.item.name == name)


class Wrapper:
    """Nothing but the protocol: the robot inside lives in closures, and no attribute leads to it."""

    __slots__ = ("capture", "follow", "grip", "profile", "state", "stop")

    def __init__(self, robot, **replaced):
        self.profile = robot.profile
        for name in ("state", "capture", "follow", "grip", "stop"):
            setattr(self, name, replaced.get(name) or (lambda *args, name=name: getattr(robot, name)(*args)))


def plain(rng):
    return PLAIN


def hostile(rng):
    name = "<script>alert(1)</script>"
    return sh.Scene(instruction="the red can", answer=name, objects=[thing(name, "red can", (0.5, 0.0))])


def hidden(rng):
    return HIDDEN
