import json
import subprocess
import sys
from pathlib import Path

import pytest

import surehand as sh
from surehand.evaluation.suite import Suite

ROOT = Path(__file__).parent.parent
SHARED_SCENE = ROOT.parent / "shared" / "examples" / "scene.toml"


def test_own_task_gate_and_tool_run_in_parallel_workers_as_in_one_process(tmp_path, monkeypatch):
    gates, tool = ["threshold", "own_gate:look_once", "never"], "own_tool:LookFromBehind"
    flags = f"--tasks own_task:tower,occluded --gates {','.join(gates)} --tools {tool} --seeds 4:5 --workers 2 --json"
    command = [sys.executable, "-m", "surehand", "eval", *flags.split(), "--out", tmp_path]
    done = subprocess.run(command, cwd=ROOT / "examples", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    rows = [json.loads(line) for line in (tmp_path / "episodes.jsonl").read_text().splitlines()]
    assert json.loads(done.stdout)["episodes"] == len(rows) == 6
    monkeypatch.syspath_prepend(ROOT / "examples")
    here = Suite.checked(["occluded"], gates, range(4, 5), "mujoco", {"tools": [tool]}).run(1)
    assert json.loads(json.dumps(here)) == rows[3:]  # the jobs' order, whichever worker ends first
    assert " --seed 4 --gate never" in (tmp_path / "report.html").read_text()
    ours = [row for row in rows if row["gate"] == "threshold"]
    assert all(row["success"] for row in ours)
    assert all(row["tools"].count("PickUp") == 2 for row in ours if row["task"] == "own_task:tower")
    assert any("LookFromBehind" in row["tools"] for row in ours)
    assert (rows[4]["task"], rows[4]["gate"], rows[4]["tools"][0]) == ("occluded", "own_gate:look_once", "Look")


@pytest.mark.parametrize("engine", ["mujoco", "pybullet"])
@pytest.mark.parametrize("path", [ROOT / "examples" / "kitchen.toml", SHARED_SCENE], ids=["kitchen", "design"])
def test_scene_files_that_no_generator_made(path, engine):
    if not path.exists():
        pytest.skip("the design's example scene is not beside this checkout")
    robot = sh.sim(path, engine=engine)
    assert sh.score(robot, sh.Controller(robot).run(robot.scene.instruction)).success


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*_ros.toml")), ids=lambda path: path.stem)
def test_the_ros_profiles_load(path):
    profile = sh.load_profile(path)
    assert (profile.name, profile.ros.url) == (path.stem.removesuffix("_ros"), "ws://127.0.0.1:9090")
