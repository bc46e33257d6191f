"""Several runs on one simulated robot: scenes with places and later orders, and how each run is scored."""

import json

import gymnasium as gym
import numpy as np
import pytest
from helpers import PLAIN, PROFILE, thing

import surehand as sh
from surehand.cli.main import main
from surehand.controller.gates.threshold import threshold_policy
from surehand.evaluation.suite import Suite
from surehand.sim_envs import film, scoring
from surehand.sim_envs.judging import history

FILE = """instruction = "put the red can in the kit tray"
[places."Kit Tray"]
low = [0.31, 0.38, 0]
high = [0.55, 0.58, 0.04]
[[objects]]
name = "can"
kind = "can"
color = "red"
position = [0.5, 0.1]
[[objects]]
name = "kitted"
kind = "box"
position = [0.35, 0.42]
[[objects]]
name = "ball"
kind = "ball"
color = "green"
away = true
[[orders]]
instruction = "put the green ball in the bin"
answer = "Ball"
changes = [{ object = "CAN" }, { object = "ball", position = [0.45, -0.1] }]
"""


def written(tmp_path, text=FILE):
    (tmp_path / "scene.toml").write_text(text)
    return tmp_path / "scene.toml"


def two_orders(rng):
    objects = (thing("can", "red can", (0.5, 0.1)), thing("ball", "green ball", away=True))
    later = {"instruction": "the green ball", "changes": [{"object": "ball", "position": (0.45, -0.1)}]}
    return sh.Scene(instruction="the red can", objects=objects, orders=[later])


def test_places_and_orders_are_read_written_and_built(tmp_path):
    scene = sh.load_scene(written(tmp_path))
    sh.save_scene(scene, tmp_path / "again.toml")
    assert sh.load_scene(tmp_path / "again.toml") == scene
    robot = sh.sim(tmp_path / "again.toml")
    assert list(robot.profile.containers) == ["bin", "kit tray"] and robot.truth().contents("kit tray") == ("kitted",)
    assert [set(robot.truth().shapes) for _ in robot.orders()] == [{"can", "kitted"}, {"ball", "kitted"}]


def test_the_profiles_own_place_wins(tmp_path):
    own = sh.Scene(instruction="the can", places={"kit tray": {"low": (0, 0.38, 0), "high": (0.55, 0.58, 0.05)}})
    assert sh.sim(written(tmp_path), profile=own.cell(PROFILE)).profile == own.cell(PROFILE)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('[places."Kit Tray"]', "[[places]]", r"places.*start each one with a line"),
        ("high = [0.55, 0.58, 0.04]", "", "high"),
        ("0.38, 0]", "-0.5, 0]", "places do not fit"),
        ("[0.35, 0.42]", "[0.2, 0.42]", "out of reach"),
        ("away = true", "away = true\nposition = [0.4, 0]", "`away` has no `position`"),
        ('"CAN"', '"pan"', "order 2: changes.*pan"),
        ("[0.45, -0.1]", "[0.9, 0]", "Order 2, which moves 'ball'.*out of reach"),
        ("ball in the bin", "ball under the bin", "order 2: instruction"),
    ],
)
def test_a_bad_place_or_order_is_refused(tmp_path, old, new, message):
    with pytest.raises(sh.InputError, match=message):
        sh.sim(written(tmp_path, FILE.replace(old, new)))


def test_the_person_sets_nothing_down_where_something_stands():
    swap = [{"object": "target", "position": (0.48, -0.12)}, {"object": "other", "position": (0.5, 0.1)}]
    orders = [{"instruction": "the can", "changes": changes} for changes in (swap[:1], swap)]
    robot = sh.sim(sh.Scene(instruction="the can", objects=PLAIN.objects, orders=orders))
    ys = [robot.truth().centers()["target"][1] for _ in robot.orders()]
    np.testing.assert_allclose(ys, (0.1, 0.1, -0.12), atol=0.002)


@pytest.mark.parametrize("score_between", [False, True])
def test_each_run_is_scored_on_what_it_changed(score_between):
    robot, results = sh.sim(PLAIN), []
    controller = sh.Controller(robot)
    for words in ("the red can", "the green box", "the red can"):
        results.append(controller.run(words))
        assert not score_between or sh.score(robot, results[-1]).success
    summaries = [scoring.summary(robot, result) for result in results]
    assert [(each["outcome"], each["success"]) for each in summaries] == [("done", True)] * 2 + [("absent", True)]
    assert [each["placed"] for each in summaries] == [{"target": "in the bin"}, {"other": "in the bin"}, {}]
    np.testing.assert_allclose(summaries[0]["positions"]["other"], (0.48, -0.12, 0.025), atol=0.002)
    assert PROFILE.bin.contains(np.array(summaries[1]["positions"]["other"]))


def test_the_past_is_remembered_only_so_far(monkeypatch):
    monkeypatch.setattr(history, "MAX_MOMENTS", 3)
    monkeypatch.setattr(film, "MAX_SNAPSHOTS", 20)
    robot = sh.sim(PLAIN)
    result = sh.Controller(robot).run("the red can")
    with pytest.raises(sh.InputError, match="too long ago"):
        sh.score(robot, result)
    assert len(robot._chronicle.film.since(0)) <= 20 and robot._chronicle.film.since(0)[0][0] == 0


def test_the_environment_runs_through_the_orders_and_can_go_back():
    env, policy = gym.make("Surehand/Shift-v0", task=two_orders).unwrapped, threshold_policy(0.85)
    env.reset(seed=0)
    state, futures = env.get_state(), []
    for _ in range(2):
        observation, rewards, over = env.set_state(state), [], False
        while not over:
            observation, reward, over, _, info = env.step(policy(observation, env.action_masks()))
            rewards.append(reward)
        futures.append((rewards, info["robot_seconds"]))
    assert (info["order"], info["successes"], info["is_success"]) == (2, 2, True) and futures[0] == futures[1]
    assert sum(rewards) == pytest.approx(2 - 0.02 * info["extra_calls"])


@pytest.mark.usefixtures("no_charts")
def test_eval_has_a_row_for_each_order(tmp_path, capsys):
    common = ["eval", "--seeds", "0:1", "--workers", "1", "--out", str(tmp_path), "--json", "--memory"]
    assert main([*common, "--tasks", "clear"]) == 2 and "--memory does nothing" in capsys.readouterr().err
    assert main([*common, "--tasks", "test_several_runs:two_orders"]) == 0
    rows = [json.loads(line) for line in (tmp_path / "episodes.jsonl").read_text().splitlines()]
    assert [(row["gate"], row["order"], row["success"]) for row in rows] == [
        (gate, order, True) for gate in ("threshold", "never") for order in (1, 2)
    ]
    assert "from memory" in rows[1]["certificate"] and "from memory" not in rows[2]["certificate"]
    with pytest.raises(sh.InputError, match="several orders"):
        Suite.checked(["test_several_runs:two_orders"], ["threshold"], range(1), "mujoco", {}).check_judged()
