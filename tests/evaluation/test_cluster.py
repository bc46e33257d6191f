"""Workers that die, locally and on a real Ray cluster of two nodes on loopback."""

import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from surehand.cli.main import main
from surehand.errors import InputError, SurehandError
from surehand.evaluation import cluster
from surehand.evaluation.parallel import Pool

# A user's module. Only the folder in which the command runs has it, so it must travel to the nodes.
TASK = """
import os, signal, sys
from pathlib import Path
from surehand.sim_envs.tasks import TASKS

NOTES = Path({notes!r})

def task(rng):
    ray = sys.modules.get("ray")
    if ray and ray.is_initialized() and ray.get_runtime_context().get_task_id():
        (NOTES / f"node-{{ray.get_runtime_context().get_node_id()}}").touch()
        if not (NOTES / "killed").exists():
            (NOTES / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
    return TASKS["clear"](rng)
"""
# `ray start` would put a second node on the machine's outward address. The cluster lives until its input is closed.
NODES = """
import sys
from ray.cluster_utils import Cluster

nodes = Cluster()
try:
    for _ in range(2):
        nodes.add_node(num_cpus=1, num_gpus=0, object_store_memory=10**8, include_dashboard=False)
    print("address", nodes.address, flush=True)
    sys.stdin.read()
finally:
    nodes.shutdown()
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture(scope="module")
def ray_cluster():
    """The address, and the environment in which Ray keeps to loopback."""
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as home:  # short, for socket paths
        # Without this file the head asks the clouds' metadata services where it runs, even with statistics off.
        (Path(home) / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        env = os.environ | {"HOME": home, "TMPDIR": home, "RAY_TMPDIR": home, "RAY_USAGE_STATS_ENABLED": "0"}
        env |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # on any system, this makes it bind to loopback alone
        env |= {"RAY_worker_niceness": "0"}  # at Ray's default of 15, other tests leave its workers almost no CPU time
        env |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, "-c", NODES], env=env, cwd=home, **pipes) as nodes:
            address = next(line for line in nodes.stdout if line.startswith("address ")).split()[1]
            assert address.startswith("127.0.0.1:")
            yield address, env
            nodes.communicate(timeout=120)


def surehand(folder, env, *words):
    command = [sys.executable, "-m", "surehand", *words]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=500)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.usefixtures("no_charts")
def test_ray_gives_the_same_episodes_and_the_same_gate_also_when_a_worker_is_killed(ray_cluster, tmp_path, monkeypatch):
    address, env = ray_cluster
    (tmp_path / "travelling.py").write_text(TASK.format(notes=str(tmp_path)))
    monkeypatch.chdir(tmp_path)
    train = ["train", "--tasks", "travelling:task", "--traces", "2", "--scenes", "2", "--updates", "0", "--uncertified"]
    train += ["--budget", "3"]  # each decision forks the episode, so the cost grows with the square of its length
    assert main([*train, "--workers", "1", "--out", "gate"]) == 0
    words = ["eval", "--tasks", "travelling:task", "--gates", "threshold,gate", "--seeds", "0:4", "--json"]
    assert main([*words, "--workers", "1", "--out", "local"]) == 0
    assert json.loads(surehand(tmp_path, env, *words, "--ray", address, "--out", "on-ray"))["episodes"] == 8
    assert (tmp_path / "killed").exists() and len(list(tmp_path.glob("node-*"))) == 2
    assert Path("on-ray/episodes.jsonl").read_text() == Path("local/episodes.jsonl").read_text()
    surehand(tmp_path, env, *train, "--ray", address, "--out", "gate-on-ray")
    assert Path("gate-on-ray/policy.safetensors").read_bytes() == Path("gate/policy.safetensors").read_bytes()
    assert len(list(Path(env["TMPDIR"]).glob("surehand-*"))) == 1  # that of the worker killed in mid-job


def test_a_node_with_other_code_is_refused():
    with pytest.raises(InputError, match="same Surehand on every node"):
        cluster._run(("another fingerprint", b"", ()), b"")


def test_an_address_where_nothing_answers_is_bad_input():
    with pytest.raises(InputError, match="HOST:PORT"):
        Pool(ray="localhost")
    with pytest.raises(InputError, match="No Ray cluster answers"):
        Pool(ray=f"127.0.0.1:{free_port()}")


def test_local_workers_that_die_are_replaced_but_not_for_ever(tmp_path):
    once = f"import os\nif not os.path.exists({str(tmp_path / 'x')!r}): os.mkdir({str(tmp_path / 'x')!r}); os._exit(1)"
    with Pool(2) as pool:
        assert list(pool.map(eval, ["1", f"exec({once!r}) or 2", "3"], "")) == [1, 2, 3]
        assert (tmp_path / "x").exists()
        with pytest.raises(SurehandError, match="keep dying"):
            list(pool.map(os._exit, [1], ""))
