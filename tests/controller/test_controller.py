import math

import numpy as np
import pytest
from helpers import HIDDEN, MISSING, PLAIN, Wrapper, played, position, scene, started, thing, tools

import surehand as sh
from surehand.controller.gates.actions import named
from surehand.files import WEIGHTS
from surehand.perception.grounding.embedded import ClipGrounder


def test_it_commits_at_once_when_it_knows_enough():
    result, verdict = played(PLAIN)
    assert (tools(result), result.extra_calls, result.outcome) == (["PickUp", "Place"], 0, "done")
    assert verdict.success
    assert verdict.delivered == ("target",)
    assert [call.phase for call in result.calls] == ["prepare", "commit"]


def test_it_looks_when_the_target_is_hidden_and_says_why():
    result, verdict = played(HIDDEN)
    look = result.calls[0]
    assert verdict.success
    assert (look.tool, look.phase, look.assessment.weakest) == ("Look", "gather", "found")
    assert look.p_int < result.thresholds.alpha <= result.p_commit
    assert f"{look.p_int:.2f}" in look.contract.expected_change
    assert result.extra_calls == sum(call.kind == "external" for call in result.calls) - 2
    for call in result.calls:
        assert math.prod(call.assessment.factors.values()) == pytest.approx(call.p_int)
        assert (call.contract is not None and all(vars(call.contract).values())) == (call.kind == "external")


def test_it_says_absent_only_after_looking():
    result, verdict = played(MISSING)
    assert (result.outcome, verdict.success) == ("absent", True)
    assert set(tools(result)) == {"Look"}


def test_an_empty_table_needs_no_look():
    result, verdict = played(scene())
    assert (result.outcome, result.extra_calls, verdict.success) == ("absent", 0, True)


def test_never_fails_where_a_look_is_needed_and_always_looks_where_none_is():
    result, verdict = played(HIDDEN, gate="never")
    assert (result.extra_calls, verdict.success) == (0, False)
    result, verdict = played(PLAIN, gate="always")
    assert verdict.success
    assert result.extra_calls >= 2


@pytest.mark.parametrize("limits", [{"budget": 2}, {"without": ["Look"]}])
def test_with_no_way_to_find_out_it_hands_over_and_says_what_is_unknown(limits):
    result, verdict = played(HIDDEN, **limits)
    assert (result.outcome, verdict.wrong, result.p_commit) == ("gave_up", False, None)
    assert "not yet seen" in result.message


def test_giving_up_puts_the_object_back():
    def timid(observation, mask):
        return sh.Action.GIVE_UP if named(observation)["holding"] else sh.Action.COMMIT

    robot = sh.sim(PLAIN)
    result = sh.Controller(robot, timid).run(PLAIN.instruction)
    assert (result.outcome, result.extra_calls) == ("gave_up", 2)
    assert np.allclose(position(robot, "target"), (0.5, 0.1, 0), atol=0.006)


def test_no_gate_can_finish_below_alpha_final():
    result, verdict = played(HIDDEN, gate=lambda observation, mask: sh.Action.COMMIT)
    assert (result.outcome, result.extra_calls, verdict.wrong) == ("gave_up", 0, False)
    assert {call.result.status for call in result.calls} == {"refused"}


def test_a_call_that_could_change_nothing_is_refused():
    episode = started(HIDDEN)[1]
    look = {"eye": [0.6, 0.25, 0.32], "target": [0.53, 0.0, 0.03]}
    assert episode.call("Look", look).status == "seen"
    assert "No result could change" in episode.call("Look", look).message
    assert episode.call("Lok", look).status == "error"
    assert episode.ledger.extra_calls == 1


def test_the_controller_needs_nothing_but_the_protocol():
    robot = sh.sim(HIDDEN)
    wrapper = Wrapper(robot)
    assert isinstance(wrapper, sh.Robot)
    assert not hasattr(wrapper, "scene")
    result = sh.Controller(wrapper).run(HIDDEN.instruction)
    assert sh.score(robot, result).success
    unknown_robot = {"certified": False, "certificate": result.certificate}
    assert result.to_dict() == played(HIDDEN)[0].to_dict() | unknown_robot


def test_a_robot_fault_stops_the_arm_and_ends_as_an_error():
    def broken(trajectory, max_force):
        raise sh.RobotError("joint 3 overheated")

    stops = []
    result = sh.Controller(Wrapper(sh.sim(PLAIN), follow=broken, stop=lambda: stops.append(1))).run(PLAIN.instruction)
    assert (result.outcome, result.message, stops) == ("error", "joint 3 overheated", [1])
    assert result.calls[-1].result.status == "fault"


def test_ctrl_c_stops_the_arm():
    def interrupted(trajectory, max_force):
        raise KeyboardInterrupt

    stops = []
    with pytest.raises(KeyboardInterrupt):
        sh.Controller(Wrapper(sh.sim(PLAIN), follow=interrupted, stop=lambda: stops.append(1))).run(PLAIN.instruction)
    assert stops == [1]


def test_one_controller_carries_out_instructions_in_turn():
    robot = sh.sim(PLAIN)
    controller = sh.Controller(robot)
    assert [controller.run(text).outcome for text in ("red can", "green box", "red can")] == ["done", "done", "absent"]
    assert set(robot.truth().judge("done", []).delivered) == {"target", "other"}


def test_assess_moves_nothing_and_names_the_next_call():
    robot = sh.sim(HIDDEN)
    frame, before = robot.capture(), robot.state()
    seen = sh.Controller(robot).assess([frame], "the red can")
    assert robot.state().time == before.time
    assert (seen.weakest, seen.next_call.tool) == ("found", "Look")
    assert seen.next_call.gain > 0.1
    robot = sh.sim(PLAIN)
    assert sh.Controller(robot).assess(robot.capture(), "the red can").next_call is None


def test_an_unknown_word_is_an_error_that_lists_the_known_ones_before_anything_moves():
    robot = sh.sim(PLAIN)
    with pytest.raises(sh.InputError, match=r"'pink' or 'banana'.*red, green.*box, can"):
        sh.Controller(robot).run("put the pink banana in the bin")
    assert robot.state().time == 0


def test_users_own_parts_are_used():
    used = set()

    def segmenter(frame):
        used.add("segmenter")
        return (frame.rgb[..., 0] > 3 * frame.rgb[..., 1].astype(int)).astype(int)

    def grounder(frame, masks, words):
        used.add(words)
        return np.full(len(masks), 0.9999)

    def grasps(points, gripper):
        used.add("grasps")
        T = np.diag([1.0, -1.0, -1.0, 1.0])
        T[:3, 3] = (*(points.min(axis=0) + points.max(axis=0))[:2] / 2, points[:, 2].max() - 0.025)
        return [sh.Grasp(T, width=0.05)]

    made = scene(thing("target", "red can", (0.5, 0.0)), words="soda")
    assert played(made, segmenter=segmenter, grounder=grounder, grasps=grasps)[1].success
    assert used == {"segmenter", "soda", "grasps"}


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"gate": "maybe"}, "Valid gates: threshold, never, always"),
        ({"without": ["Fly"]}, "Valid tools: Look"),
        ({"tools": [print]}, "Subclass surehand.Tool"),
        ({"alpha": 90}, "probability"),
        ({"budget": 0}, "put-back"),
        ({"segmenter": lambda frame: np.zeros(3)}, "must return"),
        ({"grounder": lambda frame, masks, words: [7]}, "one probability"),
        ({"grasps": lambda points, gripper: [np.eye(4)]}, "surehand.Grasp"),
    ],
)
def test_a_bad_part_says_what_is_expected(parts, message):
    with pytest.raises(sh.InputError, match=message):
        played(PLAIN, **parts)


def test_the_models_are_loaded_before_the_robot_is_asked_anything():
    robot, grounder, loaded = sh.sim(PLAIN), ClipGrounder(WEIGHTS / "clip"), []

    def state():
        loaded.append("_model" in vars(grounder))
        return robot.state()

    sh.Controller(Wrapper(robot, state=state), grounder=grounder).run(PLAIN.instruction)
    assert loaded and all(loaded)
