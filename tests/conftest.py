import gc
import os
import signal
from collections import Counter

import cv2
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

# One thread for torch and for the commands that tests start. Other tests have the other cores, and on busy cores
# further threads only spin, or wait for each other for minutes.
os.environ |= dict.fromkeys(
    ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"
)
cv2.setNumThreads(1)
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with Ctrl-C ignored
gc.set_threshold(50_000)  # allocations between two collections; at the default, 700, collecting slows the parser most

# The order in which the workers take files. The rest follow, those with the most tests first.
FIRST = (
    # One worker compiles numba's functions while the other runs files that need none, and then finds them cached.
    *("test_bullet", "test_instruction", "test_goal", "test_hand_eye", "test_camera_file"),
    # Long files with few tests, which would otherwise run last and leave a worker idle.
    *("test_pretrained", "test_cluster", "test_examples", "test_mcp_stdio", "test_training", "test_options_env"),
    *("test_audit", "test_eval_report", "test_board_survey", "test_mesh_collision", "test_properties"),
    *("test_packaging", "test_ros_faults", "test_ros_fixed_cameras", "test_hunted", "test_wild"),
    *("test_watch_browser", "test_export", "test_small_policy", "test_remote_stream", "test_cli_policy", "test_watch"),
)


def pytest_collection_modifyitems(items):
    rank, sizes = {name: place for place, name in enumerate(FIRST)}, Counter(item.path for item in items)
    items.sort(key=lambda item: (rank.get(item.path.stem, len(FIRST)), -sizes[item.path], item.path))


def pytest_collection_finish():
    gc.collect()
    gc.freeze()  # the imported libraries live to the end, so no later collection need walk through them


@pytest.fixture(autouse=True)
def own_stops(tmp_path_factory, monkeypatch):
    """A stop latches in a file, which must neither reach the user's home nor disarm a later test."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))


@pytest.fixture(autouse=True)
def own_identity_maps(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))


@pytest.fixture
def no_charts(monkeypatch):
    """Leave the charts out of the reports of `eval` and `train`. Each takes as long to draw as an episode to play."""
    from surehand.evaluation import charts, eval_report

    monkeypatch.setattr(eval_report, "_charts", lambda *_, **__: iter(()))
    monkeypatch.setattr(charts, "curves", lambda *_: charts.Picture(b"", b""))


@pytest.fixture
def brief_checks(monkeypatch, tmp_path):
    """Shorten the time for which `doctor --robot` listens."""
    from surehand.bridges.ros import checkup

    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setattr(checkup, "RATE_WINDOW", 0.1)
    monkeypatch.setattr(checkup, "DRIFT_WINDOW", 0.5)
    monkeypatch.setitem(checkup.MIN_RATES, "camera", 0)  # the one rate that depends on how busy this machine is
