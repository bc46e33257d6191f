"""What the simulator will not judge, and which runs a certificate covers."""

import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import PLAIN, PROFILE, Wrapper, plain, scene, thing
from scans import box, write_mesh

import surehand as sh
from surehand.cli.main import main
from surehand.controller.controller import setup_of
from surehand.controller.gates.stored import StoredGate
from surehand.controller.results.certificate import shipped_certificate
from surehand.controller.scope import scope_of
from surehand.instruction import Query
from surehand.robot.poses import yawed
from surehand.sim_envs.scenes.scene_file import load_scene, save_scene
from surehand.sim_envs.tasks import TASKS
from surehand.sim_envs.truth import Truth

IN_BIN, FLOOR, TABLE = (*PROFILE.bin.center[:2], 0), (1.2, 0, -0.7), (0.5, 0, 0)
CAN = thing("can", "red can", (0.5, 0))


def verdict(made, where, outcome, words):
    (body,) = sh.sim(made).truth().bodies
    found = Truth(made, PROFILE, [replace(body, T_base_object=yawed(where, 0), speed=0)]).judge(outcome, [Query(words)])
    assert found.judged or not (found.success or found.wrong)
    return "success" if found.success else "wrong" if found.wrong else "neither" if found.judged else "no verdict"


@pytest.mark.parametrize(
    ("words", "answer", "where", "outcome", "expected"),
    [
        ("red soda can", None, TABLE, "absent", "no verdict"),
        ("shiny red can", None, TABLE, "absent", "no verdict"),
        ("pink can", None, TABLE, "absent", "no verdict"),
        ("red soda can", None, IN_BIN, "done", "no verdict"),
        ("red soda can", None, TABLE, "gave_up", "neither"),
        ("red soda can", None, TABLE, "done", "wrong"),
        ("red soda can", None, FLOOR, "absent", "wrong"),
        ("red soda can", "can", TABLE, "absent", "wrong"),
        ("red soda can", "can", IN_BIN, "done", "success"),
        ("banana", (), TABLE, "absent", "success"),
        ("banana", (), IN_BIN, "done", "wrong"),
        ("blue tin", None, TABLE, "absent", "success"),
    ],
)
def test_unknown_words_get_a_verdict_only_from_the_scenes_answer(words, answer, where, outcome, expected):
    made = sh.Scene(instruction=f"put the {words} in the bin", objects=(CAN,), answer=answer)
    assert verdict(made, where, outcome, words) == expected


def test_a_scan_may_be_what_plain_words_describe(tmp_path):
    mesh = write_mesh(tmp_path / "it.ply", box(0.05, 0.05, 0.05))
    made = scene(sh.SceneObject(name="it", mesh=mesh, names=("soup can",), position=(0.5, 0)), words="banana")
    assert verdict(made.model_copy(update={"answer": ()}), TABLE, "absent", "red can") == "no verdict"
    assert verdict(made, TABLE, "absent", "soup can") == "wrong"


def test_a_file_can_say_that_its_target_is_absent(tmp_path):
    save_scene(sh.Scene(instruction="the banana", objects=(CAN,), answer=()), tmp_path / "scene.toml")
    assert "answer = []" in (tmp_path / "scene.toml").read_text() and load_scene(tmp_path / "scene.toml").answer == ()


def soda(rng):
    return scene(CAN, words="red soda can")


def credulous(frame, masks, words):
    return np.ones(len(masks))


@pytest.mark.usefixtures("no_charts")
def test_the_commands_say_when_there_is_no_verdict(tmp_path, capsys):
    own, task = ["--grounder", "test_verdicts:credulous"], "test_verdicts:soda"
    assert main(["run", "--task", task, "--json", *own]) == 0
    out, narration = capsys.readouterr()
    assert [json.loads(out)[key] for key in ("judged", "success", "wrong", "commit_ok")] == [False, False, False, None]
    assert "no verdict" in narration
    many = ["--tasks", task, "--workers", "1", *own]
    assert main(["eval", "--seeds", "0:1", "--gates", "threshold", "--out", str(tmp_path), "--json", *many]) == 0
    out, narration = capsys.readouterr()
    assert json.loads(out)["summary"][0]["unjudged"] == 1 and "no verdict" in " ".join(narration.split())
    for command in (["calibrate", "gate", "--risk", "0.3"], ["train", "--out", str(tmp_path / "gate")]):
        assert main([*command, *many]) == 2 and "cannot judge" in capsys.readouterr().err


def leaking(robot):
    """A wrapper that passes on the identity, as a user's may."""
    return type("Named", (Wrapper,), {"identity": robot.identity})(robot)


@pytest.mark.parametrize(
    ("task", "words", "wrap", "reason"),
    [
        ("Clear", None, None, None),
        (TASKS["clear"], None, sh.Guard, None),
        ("helpers:plain", None, leaking, None),
        (plain, "Put the red can in the bin, please.", None, None),
        (plain, "the green box", None, "helpers:plain with other words"),
        ("helpers:hidden", None, None, "helpers:hidden"),
        ("mixed", None, sh.Guard, "mixed"),
        (PLAIN, None, None, "a scene of your own"),
        ("file", None, None, "the scene file"),
    ],
)
def test_a_result_is_certified_only_on_the_certificates_tasks(task, words, wrap, reason, tmp_path):
    if task == "file":
        save_scene(PLAIN, task := tmp_path / "clear.toml")
    robot = sh.sim(task)
    scope = scope_of(setup_of(sh.Controller(robot)), robot)
    made = shipped_certificate().model_copy(update={"scope": scope, "tasks": (*TASKS, "helpers:plain")})
    wrapped = sh.Guard(robot, dry_run=True) if wrap is sh.Guard else wrap(robot) if wrap else robot
    controller = sh.Controller(wrapped, StoredGate("threshold", certificate=made))
    result = controller.run(words or robot.scene.instruction, record=tmp_path / "record")
    assert result.certified is (reason is None) and (reason or "Certified") in result.certificate
