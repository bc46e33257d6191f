"""The baselines, and playing gates together."""

from types import SimpleNamespace

import numpy as np
import pytest
from helpers import HIDDEN, MISSING, PLAIN, played, tools

import surehand as sh
from surehand.controller.controller import setup_of
from surehand.controller.gates import make_gate
from surehand.evaluation.branching import play_together


def test_fixed_k_takes_k_options_whatever_it_knows():
    result, verdict = played(PLAIN, gate="fixed-2")
    assert tools(result) == ["Look", "Look", "PickUp", "Place"]
    assert verdict.success


def test_an_uncovering_with_its_look_is_one_option():
    robot = sh.sim("covered", 552)
    result = sh.Controller(robot, "fixed-1").run(robot.scene.instruction)
    assert [c.tool for c in result.calls if c.kind == "external"] == ["PickUp", "Place", "Look", "PickUp", "Place"]


def test_scripted_scans_from_both_sides_even_when_all_is_plain():
    result, verdict = played(PLAIN, gate="scripted@48/2")
    left, right = (call.arguments["eye"][1] for call in result.calls if call.tool == "Look")
    assert left > 0.15 and right < -0.15 and verdict.success


@pytest.mark.parametrize(("task", "tool"), [("ambiguous", "Ask"), ("covered", "PickUp")])
def test_scripted_asks_and_uncovers_by_rule(task, tool):
    robot = sh.sim(task, 512 if task == "ambiguous" else 557)
    result = sh.Controller(robot, "scripted").run(robot.scene.instruction)
    assert tool in [call.tool for call in result.calls if call.phase == "gather"]
    assert sh.score(robot, result).success


def test_lazy_acts_on_the_first_frame_and_looks_only_when_it_must():
    assert tools(played(PLAIN, gate="lazy@2")[0]) == ["PickUp", "Place"]
    result, verdict = played(HIDDEN, gate="lazy")
    assert verdict.success and tools(result)[0] == "Look"


@pytest.mark.parametrize(("allowed", "chosen"), [(["PLACE", "COMMIT"], "COMMIT"), (["PLACE", "LOOK"], "PLACE")])
def test_lazy_puts_back_only_what_may_not_go_to_the_bin(allowed, chosen):
    mask = np.array([action.name in allowed for action in sh.Action])
    assert make_gate("lazy").new_rule()(SimpleNamespace(mask=mask)) is sh.Action[chosen]


def test_info_gain_looks_until_its_grasp_is_stable():
    assert tools(played(PLAIN, gate="info-gain@1/0")[0]) == ["PickUp", "Place"]
    assert tools(played(PLAIN, gate="info-gain@2/0")[0])[0] == "Look"
    assert tools(played(PLAIN, gate="info-gain@2/100000")[0]) == ["PickUp", "Place"]
    result, verdict = played(HIDDEN, gate="info-gain")
    assert verdict.success and tools(result)[0] == "Look"


def test_names_carry_settings_in_any_letter_case():
    gate = make_gate(" Threshold@.8/0.97 ", alpha=0.1)
    assert (gate.name, gate.thresholds.alpha, gate.thresholds.alpha_final) == ("threshold@.8/0.97", 0.8, 0.97)
    assert [make_gate(name).name for name in ("FIXED-02", "fixed-k")] == ["fixed-2", "fixed-K"]


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("threshold@high", "threshold@ALPHA"),
        ("threshold@60", "from 0 to 1"),
        ("never@1", "fixed-2"),
        ("fixed--1", "fixed-K"),
        ("scripted@48/7", "2 or 3 looks"),
        ("lazy@1/2", "one whole number"),
        ("info-gain@0.5", "whole views"),
    ],
)
def test_a_misspelt_gate_is_explained(name, hint):
    with pytest.raises(sh.InputError, match=hint):
        make_gate(name)


def stubborn(observation, mask):
    return sh.Action.ASK


@pytest.mark.parametrize(
    ("scene", "engine", "gates"),
    [
        ("slippery", "mujoco", ["threshold", "never", "scripted", stubborn]),
        ("weigh", "mujoco", ["threshold", "fixed-1", "threshold@0.99/0.99", stubborn]),
        (MISSING, "pybullet", ["threshold", "never", "fixed-1", "scripted"]),
    ],
)
def test_gates_played_together_get_what_each_gets_alone(scene, engine, gates):
    robot = sh.sim(scene, 1, engine=engine)
    together = play_together(robot, [setup_of(sh.Controller(robot, gate, budget=6)) for gate in gates])
    assert len({id(each.robot) for each in together}) > 2
    for gate, each in zip(gates, together, strict=True):
        robot = sh.sim(scene, 1, engine=engine)
        alone = sh.Controller(robot, gate, budget=6).run(robot.scene.instruction)
        assert each.verdict == sh.score(robot, alone)
        assert each.result.to_dict() | {"calls": 0} == alone.to_dict() | {"calls": 0}
        assert [(c.tool, c.arguments, c.p_int) for c in each.result.calls] == [
            (c.tool, c.arguments, c.p_int) for c in alone.calls
        ]
