import json
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest
import torch
from folders import EXAMPLES
from helpers import HIDDEN, PLAIN, PROFILE, scene, thing

import surehand as sh
from surehand.cli.main import main
from surehand.controller.controller import setup_of
from surehand.controller.scope import scope_of
from surehand.robot.poses import look_at

PARTS = "--segmenter own_perception:blobs --grounder own_perception:ByHue --grasps own_perception:from_above"
DOWN = np.diag([1.0, -1.0, -1.0])


@cache
def plain_frame():
    return sh.sim(PLAIN).capture()


def assessed(**parts):
    return sh.Controller(PROFILE, **parts).assess(plain_frame(), "the red can")


def pinch(points, gripper, rotation=DOWN, back=0.0):
    T = np.eye(4)
    T[:3, :3], T[:3, 3] = rotation, (0.5, 0.1, points[:, 2].max() - 0.025 + back)
    return [sh.Grasp(T, 0.05)]


def test_the_example_parts_deliver_from_the_command_line(monkeypatch, capsys):
    monkeypatch.chdir(EXAMPLES)
    words = ["run", "--scene", "kitchen.toml", *PARTS.split(), "--json", "--instruction"]
    assert main([*words, "put the blue thing in the bin"]) == 0
    run = json.loads(capsys.readouterr().out)
    assert (run["outcome"], run["delivered"], run["certified"]) == ("done", ["coffee"], False)
    assert main([*words, "the mug"]) == 2
    assert "ByHue knows no 'mug'" in capsys.readouterr().err


def nothing(frame, masks, words):
    return np.zeros(len(masks))


@pytest.mark.usefixtures("no_charts")
def test_eval_plays_with_the_named_parts(tmp_path):
    flags = "eval --tasks helpers:plain --gates never --seeds 0:1 --workers 1 --grounder test_own_parts:nothing --out"
    assert main([*flags.split(), str(tmp_path)]) == 0
    assert json.loads((tmp_path / "episodes.jsonl").read_text())["delivered"] == []


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"segmenter": "own.py:blobs"}, "no .py"),
        ({"segmenter": lambda rgb, depth: None}, r"function of \(frame\)"),
        ({"segmenter": lambda frame: np.zeros((2, 240, 320), bool)}, "must return"),
        ({"grounder": sh.Grasp}, "needs arguments"),
        ({"grounder": lambda frame, masks, words: None}, "returned None"),
        ({"grounder": lambda frame, masks, words: np.full(len(masks), np.nan)}, "nan"),
        ({"grounder": lambda frame, masks, words: torch.ones(len(masks), requires_grad=True)}, "detach"),
        ({"grasps": lambda points, gripper: None}, "empty for none"),
        ({"grasps": partial(pinch, back=0.1)}, "not at the flange"),
        ({"grasps": partial(pinch, rotation=np.eye(3))}, "from under the table"),
    ],
)
def test_a_usual_mistake_is_named(parts, message):
    with pytest.raises(sh.InputError, match=message):
        assessed(**parts)


def test_a_grasp_beside_the_object_is_not_used_however_well_it_scores():
    def both(points, gripper):
        return [*pinch(points, gripper, back=0.1), replace(pinch(points, gripper)[0], score=0.3)]

    assert assessed(grasps=both).plan.T_base_grasp[2, 3] < 0.1


def test_what_a_segmenter_misses_is_not_absent(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    frame = sh.sim(scene(thing("die", "red box", (0.5, 0.0), size=(0.035, 0.035, 0.035)))).capture()
    missed, marked = (
        sh.Controller(PROFILE, segmenter=segmenter).assess(frame, "the blue ball")
        for segmenter in (lambda frame: np.zeros(frame.depth.shape, int), "own_perception:blobs")
    )
    assert (marked.plan.kind, marked.decision) == ("absent", "commit")
    assert missed.decision != "commit" and "segmenter did not mark" in missed.doubt


def test_a_certificate_tells_parts_apart_by_their_settings_and_digests():
    class Net:
        def __init__(self, digest):
            self.digest = digest

        def __call__(self, points, gripper):
            return []

    sources = (partial(pinch, back=0.0), partial(pinch, back=0.01), Net("a"), Net("b"), Net("b"))
    controllers = [sh.Controller(PROFILE, grasps=source) for source in sources]
    assert len({scope_of(setup_of(each), each.robot).parts for each in controllers}) == 4


def test_a_motion_stack_of_ones_own_needs_only_a_profile():
    robot, controller = sh.sim(HIDDEN), sh.Controller(PROFILE)
    frames = [robot.capture()]
    while (seen := controller.assess(frames, "the red can")).decision == "gather" and len(frames) < 4:
        assert seen.next_call.tool == "Look"
        frames.append(robot.photograph(look_at(*map(np.array, seen.next_call.arguments.values())))[0])
    assert (seen.decision, seen.plan.kind) == ("commit", "deliver") and len(frames) > 1
    assert seen.plan.T_base_grasp[:2, 3] == pytest.approx((0.56, 0.0), abs=0.015)
    assert 0.045 < seen.plan.opening <= PROFILE.gripper.max_width
    with pytest.raises(sh.InputError, match="can only assess"):
        controller.run("the red can")


def test_assess_plans_from_the_joints_that_it_is_given():
    controller, frame, turned = sh.Controller(PROFILE), sh.sim(HIDDEN).capture(), np.array(PROFILE.home)
    turned[-1] = -2.8
    here, there = (controller.assess(frame, "the red can", joints=joints) for joints in (None, turned))
    assert here.next_call.seconds != there.next_call.seconds


@pytest.mark.parametrize(
    ("times", "state", "message"),
    [
        ((0,), {"joints": [0] * 9}, "7 angles.*without the fingers"),
        ((0,), {"joints": np.degrees(PROFILE.home)}, "radians.*outside its range"),
        ((0,), {"gripper_width": 80}, "metres"),
        ((5, 1), {}, "oldest first"),
        ((), {}, "one or more"),
    ],
)
def test_assess_names_what_is_wrong_with_its_input(times, state, message):
    with pytest.raises(sh.InputError, match=message):
        sh.Controller(PROFILE).assess([replace(plain_frame(), time=time) for time in times], "the red can", **state)
