"""`surehand export lerobot`, from the command to what a learner reads."""

import importlib.util
import io
import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
import pytest
from folders import EXAMPLES
from helpers import ARM, PLAIN, PROFILE
from PIL import Image

import surehand as sh
from surehand.cli.main import main
from surehand.controller.results.trace import Call
from surehand.export import episodes, features, lerobot, parquet_files, stats
from surehand.export.clips import Schedule
from surehand.sim_envs.world import TICK
from surehand.skills.policy.layout import chunk_of, load_layout

WRIST, STATE = "observation.images.wrist", "observation.state"
READER = Path(sys.prefix) / "lerobot"
SEED = 1_900_000
SMALL = "--workers 1 --width 32"
BRIEF = f"--tasks helpers:hidden --gate never --seeds {SEED}:{SEED + 1} {SMALL}"  # gives up at once


def export(out, flags):
    return main(["export", "lerobot", "--out", str(out), *flags.split()])


def rows(folder):
    return [row for path in sorted(folder.glob("*/*.parquet")) for row in pq.read_table(path).to_pylist()]


def column(frames, key):
    return np.array([np.array(Image.open(io.BytesIO(f[key]["bytes"]))) if "images" in key else f[key] for f in frames])


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """Two episodes, written in several batches and in a file each."""
    out = tmp_path_factory.mktemp("dataset")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(episodes, "BATCH_PIXELS", 40 * 32 * 24)
        patch.setattr(parquet_files, "MAX_FILE_MB", 0)
        patch.setattr(parquet_files, "ROW_GROUP_BYTES", 100_000)
        assert export(out, f"--tasks clear --seeds {SEED}:{SEED + 2} {SMALL}") == 0
    return out


@pytest.fixture(scope="module")
def first(dataset):
    return [frame for frame in rows(dataset / "data") if frame["episode_index"] == 0]


def test_an_episode_is_the_one_that_run_gives(dataset, first):
    robot = sh.sim("clear", SEED)
    result = sh.Controller(robot).run(robot.scene.instruction)
    listed = rows(dataset / "meta/episodes")[0]
    assert listed["tasks"] == [result.instruction]
    assert [listed[f"surehand/{key}"] for key in ("task", "seed", "version")] == ["clear", SEED, sh.__version__]
    assert len(first) == np.ceil(15 * result.clock[1])
    assert np.allclose(first[-1][STATE][:7], robot.state().joints, atol=2e-3)
    calls = [("none", 0.0), *((call.tool, np.float32(call.p_int)) for call in result.calls if call.kind != "internal")]
    assert list(dict.fromkeys((frame["tool"], frame["p_int"]) for frame in first)) == calls
    assert "success" not in first[0]


def test_the_default_layout_turns_the_actions_into_the_states(first):
    states, actions, layout = column(first, STATE), column(first, "action"), sh.PolicyLayout(steps=len(first))
    chunk = chunk_of(layout, actions, states[0, :7], ARM)
    assert np.ptp(states[:, :7], axis=0).max() > 1 and np.abs(chunk.path[:-1] - states[:, :7]).max() < 1e-5
    shuts = chunk.shut.argmax()  # the command comes before the fingers move
    assert states[shuts, 7] == states[shuts - 1, 7] < states[shuts + 2, 7]


def test_a_policy_that_repeats_the_actions_picks_the_target(first):
    states, actions = column(first, STATE)[:, :7], column(first, "action")
    shuts = actions[:, 7].argmax()
    moving = [n for n in range(shuts + 20) if n >= shuts or np.abs(actions[n, :7]).max() > 0.005]

    def policy(observation):
        gaps = np.abs(states[moving] - observation["observation/joint_position"]).sum(axis=1)
        return actions[moving[gaps[: moving.index(shuts) + 1].argmin() :]][:15]

    robot = sh.sim("clear", SEED)
    result = sh.Controller(robot, policy=policy).run(robot.scene.instruction)
    assert ("Policy", "held") in [(call.tool, call.result.status) for call in result.calls]
    assert sh.score(robot, result).success


def test_an_image_is_what_the_camera_sees_from_its_frames_state(first):
    """The arm is at its fastest on the way to the object, and the objects have not moved yet."""
    states, images, robot = column(first, STATE)[:, :7], column(first, WRIST).astype(float), sh.sim("clear", SEED)
    number = int(np.abs(column(first, "action")[:45, :7]).max(axis=1).argmax())
    small = PROFILE.camera.model_copy(update={"width": 32, "height": 24, "focal_px": PROFILE.camera.focal_px / 10})
    views = [robot.photograph(ARM.camera_pose(joints), small)[0].rgb for joints in states[number - 1 : number + 2]]
    before, same, after = (np.abs(images[number] - view)[:20].max() for view in views)  # the rows above the fingers
    assert 5 < same < 30 < min(before, after)


def test_the_files_and_statistics_describe_the_frames(dataset):
    frames, listed = rows(dataset / "data"), rows(dataset / "meta/episodes")
    info, found = (json.loads((dataset / f"meta/{name}.json").read_text()) for name in ("info", "stats"))
    assert list(frames[0]) == list(info["features"]) and info["total_frames"] == len(frames)
    assert [frame["index"] for frame in frames] == list(range(len(frames)))
    assert [(row["data/file_index"], row["meta/episodes/file_index"]) for row in listed] == [(0, 0), (1, 1)]
    for row in listed:
        path = info["data_path"].format(chunk_index=row["data/chunk_index"], file_index=row["data/file_index"])
        own = pq.read_table(dataset / path).to_pylist()
        assert own == frames[row["dataset_from_index"] : row["dataset_to_index"]]
        assert np.allclose(column(own, "timestamp"), np.arange(row["length"]) / 15)
        assert np.allclose(row["stats/action/mean"], column(own, "action").mean(axis=0))
    for key, values in (("action", column(frames, "action")), (WRIST, column(frames, WRIST).reshape(-1, 3) / 255)):
        expected = {name: getattr(values, name)(axis=0) for name in ("min", "max", "mean", "std")}
        expected |= {name: np.quantile(values, share, axis=0) for name, share in stats.QUANTILES.items()}
        assert all(np.allclose(np.ravel(found[key][name]), expected[name], atol=1e-3) for name in expected)
        assert found[key]["count"] == [len(frames)]


@pytest.mark.skipif(not (READER / "ready").exists(), reason="LeRobot's reader is absent; run .ci/install-lerobot")
def test_lerobots_own_reader_loads_it(dataset, tmp_path):
    frames, script = rows(dataset / "data"), Path(__file__).with_name("read_with_lerobot.py")
    index = len(frames) - 40
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path)}
    command = [READER / "bin/python", script, dataset, str(index), tmp_path / "read.npz"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    read, frame = np.load(tmp_path / "read.npz"), frames[index]
    assert (read["frames"], read["episodes"], read["episode_index"]) == (len(frames), 2, 1)
    assert (read["task"], read["tool"]) == (sh.sim("clear", SEED + 1).scene.instruction, frame["tool"])
    assert np.allclose(read["action"], column(frames[index : index + 3], "action"))
    assert np.allclose(read[STATE], frame[STATE]) and np.isclose(read["p_int"], frame["p_int"])
    assert np.allclose(read[WRIST].transpose(1, 2, 0), column([frame], WRIST)[0] / 255)


def test_a_pick_at_another_rate_with_a_fixed_camera(tmp_path):
    flags = f"--tasks clear --seeds {SEED}:{SEED + 1} {SMALL} --picks --fps 5 --jpeg"
    assert export(tmp_path, f"{flags} --profile {EXAMPLES / 'panda_fixed_camera.toml'}") == 0
    frames, layout = rows(tmp_path / "data"), load_layout(tmp_path / "meta/policy_layout.toml")
    states, actions, across = (column(frames, key) for key in (STATE, "action", "observation.images.across"))
    path = chunk_of(layout.model_copy(update={"steps": len(frames)}), actions, states[0, :7], ARM).path
    assert layout.rate == 5 and np.abs(path[:-1] - states[:, :7]).max() < 1e-5
    heights = [ARM.tool_pose(joints)[2, 3] for joints in path]
    assert {frame["tool"] for frame in frames} == {"PickUp"} and actions[-1, 7] and heights[-1] > min(heights) + 0.05
    assert across.shape[1:] == (24, 32, 3) and np.abs(across[0] - across[-1].astype(int)).max() > 50


def test_only_a_delivered_pick_succeeds():
    made = [
        ("Reflect", "check", "done"), ("PickUp", "gather", "held"), ("Place", "gather", "placed"),
        ("PickUp", "prepare", "slipped"), ("PickUp", "prepare", "held"), ("Place", "commit", "dropped"),
        ("PickUp", "gather", "held"), ("Place", "commit", "delivered"),
    ]  # fmt: skip
    calls = [
        Call(
            tool,
            "internal" if phase == "check" else "physical",
            phase,
            {},
            n + 0.1,
            None,
            None,
            sh.ToolResult(status, ""),
        )
        for n, (tool, phase, status) in enumerate(made)
    ]
    schedule = Schedule(SimpleNamespace(calls=calls, clock=(10.0, 20.0)))
    goals = {call: f"step {n}" for n, call in enumerate(calls)}
    clips = [
        (round(clip.start, 3), round(clip.end, 3), clip.success, clip.words) for clip in schedule.picks(True, goals)
    ]
    assert clips == [(13, 14, False, "step 3"), (14, 15, False, "step 4"), (16, 17, True, "step 6")]
    assert not any(clip.success for clip in schedule.picks(False, goals))


@pytest.mark.parametrize("engine", ["mujoco", "pybullet"])
def test_a_tape_is_read_between_ticks(engine):
    robot = sh.sim(PLAIN, engine=engine)
    tape = robot.tape()
    robot.grip(0.06, 20)
    early, middle, late = (tape.at(ticks * TICK) for ticks in (10, 10.25, 11))
    values = [getattr(instant.snapshot, "joints", instant.snapshot) for instant in (early, middle, late)]
    assert np.ptp(values, axis=0).max() > 1e-4 and np.allclose(values[1], 0.75 * values[0] + 0.25 * values[2])
    assert (tape.at(0).commanded_gap, middle.commanded_gap, tape.at(99).gap) == (
        0.08,
        0.06,
        robot.state().gripper_width,
    )
    assert tape.picture(middle, PROFILE.camera, (24, 32), np.random.default_rng(0)).std() > 10


def test_failures_are_kept_on_request_and_nothing_earlier_is_lost(tmp_path, capsys, monkeypatch):
    assert export(tmp_path, f"{BRIEF} --keep-failures --json") == 0
    assert json.loads(capsys.readouterr().out)["successes"] == 0
    assert {frame["success"] for frame in rows(tmp_path / "data")} == {False}
    earlier = contents(tmp_path)
    assert export(tmp_path, BRIEF) == 2 and "add --overwrite" in capsys.readouterr().err
    assert export(tmp_path, f"{BRIEF} --overwrite") == 2 and "--keep-failures" in capsys.readouterr().err
    with monkeypatch.context() as patch:
        patch.setattr(lerobot.DatasetWriter, "finish", lambda self: signal.raise_signal(signal.SIGINT))
        assert export(tmp_path, f"{BRIEF} --keep-failures --overwrite") == 130
    assert contents(tmp_path) == earlier
    motion = features.Features.motion  # as of an arm that is faster than an action of -1
    monkeypatch.setattr(features.Features, "motion", lambda *given: {k: v - 2 for k, v in motion(*given).items()})
    assert export(tmp_path, f"{BRIEF} --keep-failures --overwrite") == 0 and "clipped" in capsys.readouterr().err
    assert contents(tmp_path).keys() == earlier.keys() and contents(tmp_path) != earlier


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ("--tasks team-clear", "several arms"),
        ("--fps 0", "from 1 to 125"),
        ("--width 2", "from 16"),
        (f"--seeds {2**63}:{2**63 + 1}", "smaller --seeds"),
        ("--overwrite", "no export of Surehand's"),
    ],
)
def test_bad_input_is_refused(flags, advice, tmp_path, capsys):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/mine").write_text("kept")
    assert export(tmp_path, flags) == 2 and advice in capsys.readouterr().err
    assert contents(tmp_path) == {Path("data/mine"): b"kept"}


def test_the_missing_extra_is_named(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert export(tmp_path, "") == 2 and ".[export]" in capsys.readouterr().err
