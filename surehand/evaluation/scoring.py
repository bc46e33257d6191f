"""Judges a finished episode against the simulator's ground truth."""

from typing import Any

from surehand.controller.instruction import target_words
from surehand.controller.trace import Result
from surehand.errors import InputError
from surehand.perception.grounding import embedded_grounder
from surehand.sim_envs.mujoco_robot import MujocoRobot
from surehand.sim_envs.scene import Scene
from surehand.sim_envs.truth import Verdict

SETTLING = (0.3, 10)  # seconds between checks that the objects have come to rest, and how many checks


def score(robot: MujocoRobot, result: Result) -> Verdict:
    """Let the simulated world settle, and say whether the result is a success, wrong, or neither."""
    for _ in range(SETTLING[1]):
        robot.wait(SETTLING[0])
        if robot.truth().at_rest:
            break
    return robot.truth().judge(result.outcome, answers(robot.scene, result.instruction))


def answers(scene: Scene, instruction: str) -> set[str]:
    """The objects that satisfy an instruction: the scene's own answer, or for other words, all that truly fit them."""
    words, vocabulary = target_words(instruction), embedded_grounder().vocabulary
    if words == target_words(scene.instruction):
        return {scene.answer} if scene.answer else set()
    try:
        fitting = vocabulary.fitting(words)[1]
    except InputError:
        raise InputError(f"Cannot score {instruction!r}. Make it the scene's instruction, with its answer.") from None
    return {item.name for item in scene.objects if fitting[vocabulary.captions.index(item.words)]}


def summary(robot: MujocoRobot, result: Result) -> dict[str, Any]:
    """The result and its verdict, as `run --json` prints them."""
    verdict, claimed = score(robot, result), result.to_dict()
    calls = claimed.pop("calls")
    return {
        "engine": robot.engine,
        **claimed,
        "success": verdict.success,
        "wrong": verdict.wrong,
        "delivered": list(verdict.delivered),
        "commit_ok": None if result.p_commit is None else verdict.success and result.first_try,
        "calls": calls,
    }


def in_words(scored: dict[str, Any]) -> str:
    """The verdict in a `summary`, for people."""
    verdict = "success" if scored["success"] else "wrong" if scored["wrong"] else "not done, but nothing wrong"
    return f"{verdict}; the bin holds {', '.join(scored['delivered']) or 'nothing'}"
