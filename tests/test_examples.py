import json
import subprocess
import sys
from pathlib import Path

import pytest

import surehand as sh

ROOT = Path(__file__).parent.parent
SHARED_SCENE = ROOT.parent / "shared" / "examples" / "scene.toml"


def test_own_task_gate_and_tool_run_in_parallel_workers(tmp_path):
    flags = "--tasks own_task:tower,occluded --gates threshold,own_gate:look_once --tools own_tool:LookFromBehind"
    command = [sys.executable, "-m", "surehand", "eval", *flags.split(), "--seeds", "4:5", "--workers", "2"]
    done = subprocess.run([*command, "--out", tmp_path], cwd=ROOT / "examples", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    rows = [json.loads(line) for line in (tmp_path / "episodes.jsonl").read_text().splitlines()]
    ours = [row for row in rows if row["gate"] == "threshold"]
    assert all(row["success"] for row in ours)
    assert all(row["tools"].count("PickUp") == 2 for row in ours if row["task"] == "own_task:tower")
    assert any("LookFromBehind" in row["tools"] for row in ours)
    assert all(row["tools"][0] == "Look" for row in rows if row not in ours and row["task"] == "occluded")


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
