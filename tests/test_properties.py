"""What must hold for any input: of the parsers, of fusion, and of the loop."""

import copy
import json
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from helpers import ARM, HIDDEN, PROFILE, Wrapper
from hypothesis import given, settings
from hypothesis import strategies as st

import surehand as sh
from surehand.controller.results import trace_file
from surehand.evaluation.logs import read_log
from surehand.instruction import COLORS, Query, parse
from surehand.perception.belief.voxels import FREE, UNSEEN, Voxels, grid_for
from surehand.perception.view import observe
from surehand.robot.formats.camera_file import read_camera, write_camera
from surehand.robot.formats.mount_file import NamedMount, read_mount, write_mount
from surehand.robot.formats.pose_file import read_poses, write_poses
from surehand.robot.poses import look_at
from surehand.robot.profile import BUILT_IN
from surehand.robot.trajectory import check_limits
from surehand.sim_envs.scenes.scene_file import load_scene
from surehand.sim_envs.tasks import TASKS

EXAMPLES = Path(__file__).parent.parent / "examples"
MOUNT = PROFILE.camera.T_tool_camera


def copied(source):
    return lambda path: path.write_text(source.read_text())


FILES = {
    "scene.toml": (copied(EXAMPLES / "kitchen.toml"), load_scene),
    "arm.toml": (copied(BUILT_IN / "xarm6.toml"), sh.load_profile),
    "cell.toml": (copied(EXAMPLES / "panda_ros.toml"), sh.load_profile),
    "camera.yaml": (lambda path: write_camera(path, PROFILE.camera.lens), read_camera),
    "wrist.calib": (lambda path: write_mount(path, NamedMount(MOUNT, "tool", "camera")), read_mount),
    "poses.csv": (lambda path: write_poses(path, [(MOUNT, np.eye(4)), (np.eye(4), MOUNT)]), read_poses),
    "log.csv": (lambda path: path.write_text("score,success\n0.9,1\n0.4,0\n0.7,yes\n"), read_log),
}
SLIPS = ["", "0", "-1", "1e999", "nan", "inf", "9" * 400, "true", "null", '""', '"a"', "[]", "{}", "[[1]]", "\0", "\n"]


@pytest.mark.parametrize("name", FILES)
@settings(max_examples=40)
@given(st.randoms(use_true_random=True))
def test_a_mangled_file_is_read_or_refused_by_name(tmp_path_factory, name, random):
    (write, read), path = FILES[name], tmp_path_factory.getbasetemp() / name
    write(path)
    text = re.sub(r"(?m)#.*$", "", path.read_text())
    for _ in range(random.randint(1, 2)):
        token = random.choice(list(re.finditer(random.choice([r'"[^"\n]*"|[\w.+-]+', r"\[[^\n]*\]|.+"]), text)))
        text = text[: token.start()] + random.choice(SLIPS) + text[token.end() :]
    path.write_text(text)
    try:
        read(path)
    except sh.InputError as error:
        refusal = str(error)
    else:
        return
    assert name in refusal


@given(
    st.sampled_from(COLORS),
    st.sampled_from([None, *COLORS]),
    st.sampled_from([None, "full", "empty"]),
    st.sampled_from(["{}", "Put the {} in the bin.", "please  FETCH me a {}!"]),
)
def test_an_instruction_means_what_its_query_says(color, label, weight, sentence):
    query = Query(f"{color} can", label, weight, any=" a " in sentence)
    assert parse(sentence.format(query)) == (query,)


ANY_TEXT = st.text(st.characters(exclude_categories=["Cs"]))  # as by default, which tries to encode every character


@given(ANY_TEXT | st.lists(st.sampled_from(["put", "the", "then", "in", "bin", '"', "red", "label"])).map(" ".join))
def test_any_text_names_objects_or_is_refused(text):
    with suppress(sh.InputError):
        assert all(query.body.strip() for query in parse(text))


@cache
def views():
    robot, eyes = sh.sim(HIDDEN), [(0.25, 0.0, 0.5), (0.5, 0.3, 0.4), (0.5, -0.3, 0.4), (0.75, 0.1, 0.45)]
    return [observe(robot.photograph(look_at(eye, (0.5, 0.0, 0.05)))[0], ARM) for eye in eyes]


@settings(max_examples=10)
@given(st.lists(st.integers(0, 3), min_size=1, max_size=4))
def test_fusion_forgets_nothing_counts_nothing_twice_and_keeps_a_solid(order):
    voxels = Voxels(grid_for(PROFILE.workspace))
    for index in order:
        before = voxels.state.copy()
        voxels.fuse(views()[index])
        assert (voxels.state[before != UNSEEN] != UNSEEN).all()
    again = copy.deepcopy(voxels)
    again.fuse(views()[order[-1]])
    assert np.array_equal(again.state, voxels.state) and np.array_equal(again.depth_doubt, voxels.depth_doubt)
    inside_the_can = np.array([[0.56, 0.0, 0.025]])
    assert voxels.state.take(voxels.grid.cells(inside_the_can)) != FREE


@settings(max_examples=10)
@given(st.sampled_from(list(TASKS)), st.integers(0, 1000), st.integers(2, 6))
def test_under_a_random_gate_an_episode_keeps_its_budget_its_limits_and_its_trace(tmp_path_factory, task, seed, budget):
    rng, robot, folder = np.random.default_rng(seed), sh.sim(task, seed), tmp_path_factory.mktemp("run")

    def reckless(observation, mask):
        allowed = [action for action in np.flatnonzero(mask) if action != sh.Action.GIVE_UP]
        return rng.choice(allowed) if allowed and rng.random() < 0.9 else rng.integers(-1, len(mask) + 1)

    def follow(trajectory, max_force):
        check_limits(trajectory, PROFILE)
        return robot.follow(trajectory, max_force)

    guarded = sh.Guard(Wrapper(robot, follow=follow), armed=True)  # it refuses what would hit the table or the bin
    result = sh.Controller(guarded, reckless, budget=budget).run(robot.scene.instruction)
    assert result.outcome != "error", result.message
    assert result.extra_calls <= budget
    result.save(folder)
    kinds = [json.loads(line)["type"] for line in (folder / trace_file.TRACE).read_text().splitlines()]
    assert kinds == ["start", *["call"] * len(result.calls), "result"]
